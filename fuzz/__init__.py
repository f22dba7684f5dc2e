"""The fuzzers. `python -m fuzz --help` lists them, and docs/fuzzing.md describes them."""

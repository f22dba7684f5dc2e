"""Rewrites docs/break-reasons.md from the table that is compiled into the installed vartrack."""

from pathlib import Path

from vartrack import _C

PAGE = Path(__file__).resolve().parent.parent / "docs/break-reasons.md"
_INTRODUCTION = """\
# Break reasons

<!-- Written by tools/break_reasons.py from support/break_reasons.cpp. -->

A graph break costs speed and leaves results as they are. Its id appears in logs, explanations and reports, and as
`error.graph_break.id` on `vartrack.Unsupported`.

| Id | Why | What to do |
|---|---|---|
"""


def render() -> str:
    rows = (f"| `{name}` | {why} | {hint} |\n" for name, why, hint in _C.break_reasons())
    return _INTRODUCTION + "".join(rows).replace("__", r"\_\_")


if __name__ == "__main__":
    PAGE.write_text(render())

"""The `vartrack` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import vartrack
from vartrack import _demo, _run
from vartrack._disk import command as cache_command
from vartrack._errors import CommandError


def _replay(options: argparse.Namespace) -> int:
    from vartrack._traces import command

    return command.run(options.trace, options.shrink)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vartrack", description="A drop-in for torch.compile, traced in C++.")
    parser.add_argument("--version", action="version", version=f"vartrack {vartrack.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    run = commands.add_parser("run", help="run a script with torch.compile replaced by vartrack")
    run.add_argument("--report", type=Path, metavar="FILE", help="write what was compiled, and why, as one HTML page")
    run.add_argument("script", nargs=argparse.PARSER, help="a script and its arguments, as they are given to python")
    run.set_defaults(action=lambda options: _run.run(options.script, options.report, in_place=options.is_command))

    replay = commands.add_parser(
        "replay",
        help="check a trace from vartrack.record() against CPython",
        description="Imports and calls what the trace names, so replay only a trace that you would run as a script.",
    )
    replay.add_argument("trace", type=Path, metavar="FILE")
    replay.add_argument("--shrink", type=Path, metavar="OUT", help="write a small trace that has the first mismatch")
    replay.set_defaults(action=_replay)

    cache = commands.add_parser("cache", help="show where compiled graphs are kept, and which")
    cache.add_argument("--clear", action="store_true", help="remove them all")
    cache.set_defaults(action=lambda options: cache_command.run(options.clear))

    demo = commands.add_parser("demo", help="compile a GPT-2, check it against eager and compare with torch.compile")
    demo.add_argument("--model", metavar="NAME", help="use this pretrained Hugging Face text model, or folder")
    demo.add_argument(
        "--backend", metavar="NAME", default="inductor", help="for the whole wait; %(default)s by default"
    )
    demo.set_defaults(action=lambda options: _demo.run(options.model, options.backend))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments, argparse.Namespace(is_command=arguments is None))
    try:
        return int(options.action(options))
    except CommandError as error:
        print(f"vartrack: error: {error}", file=sys.stderr)
        return 2

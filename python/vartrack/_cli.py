"""The `vartrack` command."""

import argparse
import contextlib
import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

import vartrack
from vartrack import _demo, _report
from vartrack._errors import CommandError


@contextlib.contextmanager
def _reporting(path: Path, script: Path, title: str) -> Iterator[None]:
    """Writes the report even if the script fails, and opens the file first so that a bad path costs no run."""
    if path.suffix == ".py" or (path.exists() and path.samefile(script)):
        raise CommandError(f"--report would overwrite the source file {path}; give it a name such as out.html")
    try:
        page = path.open("w", encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from error
    with page, vartrack.watch() as explanation:
        try:
            yield
        finally:
            page.write(_report.render(explanation, title))
            print(f"vartrack: {vartrack.stats()}; report in {path}", file=sys.stderr)


def _print_script_error(error: Exception, script: Path) -> None:
    """Prints the traceback from the script's first frame on, as Python itself would."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != str(script):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def _run(options: argparse.Namespace) -> int:
    if not options.script.is_file():
        raise CommandError(f"no such script: {options.script}")
    script = options.script.absolute()
    command_line = [str(options.script), *options.arguments]
    with _reporting(options.report, script, " ".join(command_line)) if options.report else contextlib.nullcontext():
        vartrack.install()
        sys.argv, sys.path[0] = command_line, str(script.resolve().parent)
        try:
            runpy.run_path(str(script), run_name="__main__")
        except Exception as error:
            _print_script_error(error, script)
            return 1
    return 0


def _replay(options: argparse.Namespace) -> int:
    from vartrack._traces import command

    return command.run(options.trace, options.shrink)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vartrack", description="A drop-in for torch.compile, traced in C++.")
    parser.add_argument("--version", action="version", version=f"vartrack {vartrack.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    run = commands.add_parser("run", help="run a script with torch.compile replaced by vartrack")
    run.add_argument("--report", type=Path, metavar="FILE", help="write what was compiled, and why, as one HTML page")
    run.add_argument("script", type=Path, help="a Python file, run as __main__")
    run.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...", help="passed on to the script")
    run.set_defaults(action=_run)

    replay = commands.add_parser(
        "replay",
        help="check a trace from vartrack.record() against CPython",
        description="Imports and calls what the trace names, so replay only a trace that you would run as a script.",
    )
    replay.add_argument("trace", type=Path, metavar="FILE")
    replay.add_argument("--shrink", type=Path, metavar="OUT", help="write a small trace that has the first mismatch")
    replay.set_defaults(action=_replay)

    demo = commands.add_parser("demo", help="compile a GPT-2, check it against eager and compare with Dynamo")
    demo.add_argument("--model", metavar="NAME", help="use this pretrained Hugging Face text model, or folder")
    demo.add_argument("--backend", metavar="NAME", help="also check the result under this backend, such as inductor")
    demo.set_defaults(action=lambda options: _demo.run(options.model, options.backend))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return int(options.action(options))
    except CommandError as error:
        print(f"vartrack: error: {error}", file=sys.stderr)
        return 2

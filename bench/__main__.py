"""Measure vartrack beside Dynamo. A ratio is Dynamo's cost over vartrack's."""

import argparse
import fnmatch
import logging
import sys
import warnings
from pathlib import Path

from bench import parts, results
from bench.measurements import Figures
from bench.rows import HEADINGS, Row

ROOT = Path(__file__).resolve().parent.parent


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts.PARTS)}; all by default")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the subjects whose name holds this text")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="NAME", help="only these subjects; * is any text")
    parser.add_argument("--samples", type=int, default=3, metavar="N", help="of each figure; %(default)s by default")
    parser.add_argument("--json", type=Path, metavar="FILE", default=ROOT / "build/bench.json", help="%(default)s")
    parser.add_argument("--publish", action="store_true", help="put the results in docs/performance.md and README.md")
    options = parser.parse_args()
    if unknown := sorted(set(options.parts) - parts.PARTS.keys()):
        parser.error(f"no such part: {', '.join(unknown)}")
    if options.samples < 1:
        parser.error("--samples must be at least 1")
    return options


def _attempt(experiment: parts.Experiment, compiler: str) -> Figures:
    try:
        return experiment.run(compiler)
    except Exception as error:
        print(f"{experiment.name} failed under {compiler}: {str(error)[:200] or repr(error)}", file=sys.stderr)
        return {}


def _rows(part: str, experiment: parts.Experiment, count: int) -> list[Row]:
    """The compilers take turns, so that a slow spell of the machine hits both."""
    turns = [[_attempt(experiment, compiler) for compiler in parts.COMPILERS] for _ in range(count)]
    ours, theirs = (list(side) if all(side) else [] for side in zip(*turns, strict=True))
    return [
        Row(part, experiment.name, figure, [each[figure] for each in ours], [each[figure] for each in theirs])
        for figure in (ours or theirs or [{"any": 0.0}])[0]
    ]


def main() -> int:
    options = _parse_arguments()
    chosen = [
        (part, experiment)
        for part in options.parts or parts.PARTS
        for experiment in parts.PARTS[part]()
        if options.k in experiment.name and any(fnmatch.fnmatchcase(experiment.name, each) for each in options.only)
    ]
    if not chosen:
        sys.exit(f"no subject's name holds {options.k!r} and is among {options.only}")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    parts.prepare_to_fork()

    print(results.machine(), " " * 8 + results.text_line(HEADINGS), sep="\n\n", flush=True)
    rows: list[Row] = []
    options.json.parent.mkdir(parents=True, exist_ok=True)
    for number, (part, experiment) in enumerate(chosen, start=1):
        for row in _rows(part, experiment, options.samples):
            rows.append(row)
            print(f"{f'{number}/{len(chosen)}':8}{results.text_line(row.cells())}", flush=True)
        results.save(rows, options.json)

    print("", *results.summary(rows), f"Written to {options.json}.", sep="\n")
    if options.publish:
        results.publish(rows, ROOT)
    return int(any(not row.vartrack for row in rows))


if __name__ == "__main__":
    sys.exit(main())

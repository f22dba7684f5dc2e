"""Measure vartrack beside Dynamo. A ratio is Dynamo's cost over vartrack's."""

import argparse
import json
import logging
import sys
import warnings
from pathlib import Path

from bench import parts, results
from bench.measurements import Figures
from bench.results import Row

ROOT = Path(__file__).resolve().parent.parent


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts.PARTS)}; all by default")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the subjects whose name holds this text")
    parser.add_argument("--json", type=Path, metavar="FILE", default=ROOT / "build/bench.json", help="%(default)s")
    parser.add_argument("--publish", action="store_true", help="put the results in docs/performance.md")
    options = parser.parse_args()
    if unknown := sorted(set(options.parts) - parts.PARTS.keys()):
        parser.error(f"no such part: {', '.join(unknown)}")
    return options


def _attempt(experiment: parts.Experiment, compiler: str) -> Figures:
    try:
        return experiment.run(compiler)
    except Exception as error:
        print(f"{experiment.name} failed under {compiler}: {str(error)[:200] or repr(error)}", file=sys.stderr)
        return {}


def main() -> int:
    options = _parse_arguments()
    chosen = [
        (part, experiment)
        for part in options.parts or parts.PARTS
        for experiment in parts.PARTS[part]()
        if options.k in experiment.name
    ]
    if not chosen:
        sys.exit(f"no subject's name holds {options.k!r}")
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    parts.prepare_to_fork()

    print(results.machine(), " " * 8 + results.text_line(results.HEADINGS), sep="\n\n", flush=True)
    rows: list[Row] = []
    options.json.parent.mkdir(parents=True, exist_ok=True)
    for number, (part, experiment) in enumerate(chosen, start=1):
        ours, theirs = (_attempt(experiment, compiler) for compiler in parts.COMPILERS)
        for figure in ours or theirs or ["any"]:
            rows.append(Row(part, experiment.name, figure, ours.get(figure), theirs.get(figure)))
            print(f"{f'{number}/{len(chosen)}':8}{results.text_line(rows[-1].cells())}", flush=True)
        document = {"machine": results.machine(), "rows": [row._asdict() | {"ratio": row.ratio} for row in rows]}
        options.json.write_text(json.dumps(document, indent=1) + "\n")

    print("", *results.summary(rows), f"Written to {options.json}.", sep="\n")
    if options.publish:
        results.publish(rows, ROOT / "docs/performance.md")
    return int(any(row.vartrack is None for row in rows))


if __name__ == "__main__":
    sys.exit(main())

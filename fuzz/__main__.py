"""Runs fuzzers for a time, and fails if they find anything."""

import argparse
import random
import sys
from pathlib import Path

from fuzz import faults, jobs


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument(
        "target",
        nargs="?",
        default="all",
        choices=["all", *jobs.FUZZERS, "faults"],
        help="one fuzzer; all, which share the time; or faults, which counts the injected faults that they catch",
    )
    parser.add_argument("--seconds", type=float, default=60, help="in all or, with faults, the most for each")
    parser.add_argument("--seed", type=int, default=random.randrange(1, 2**30), help="random by default")
    parser.add_argument("--output", type=Path, default=Path("build-fuzz"), help="where failing inputs are written")
    parser.add_argument("--fault", action="append", choices=faults.FAULTS, metavar="KIND", help="inject only this")
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if not options.seconds > 0:
        parser.error("--seconds must be positive")
    if options.fault and options.target != "faults":
        parser.error("--fault goes with the target faults")
    options.output.mkdir(parents=True, exist_ok=True)
    if options.target == "faults":
        job = jobs.Job(options.seconds, options.seed, options.output)
        return 0 if faults.all_are_caught(options.fault or faults.FAULTS, job) else 1

    fuzzers = list(jobs.FUZZERS) if options.target == "all" else [options.target]
    failed = False
    for fuzzer in fuzzers:
        job = jobs.Job(options.seconds / len(fuzzers), options.seed, options.output)
        print(f"{fuzzer}: seed {job.seed}, {job.seconds:g} seconds", flush=True)
        report = jobs.run(fuzzer, job)
        for failure in report.failures:
            print(f"{fuzzer}: {failure}")
        print(f"{fuzzer}: {report.executions:,} executions, {len(report.failures)} failures", flush=True)
        failed |= bool(report.failures) or report.executions == 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

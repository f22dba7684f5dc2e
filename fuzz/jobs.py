"""What the driver asks of a fuzzer, and what it gets back."""

import importlib
from dataclasses import dataclass, field
from pathlib import Path

# Each module has `fuzz(job: Job) -> Report`, and is imported only when it runs.
FUZZERS = {
    "programs": "fuzz.programs",
    "traces": "fuzz.traces",
    "parser": "fuzz.parser",
}


@dataclass(frozen=True)
class Job:
    seconds: float
    seed: int
    output: Path  # An existing folder, for the inputs that fail.
    fault: str = ""  # A kind of guard or effect to leave out. The first failure then ends the job, and is not kept.


@dataclass
class Report:
    executions: int = 0
    failures: list[str] = field(default_factory=list)  # Each says what went wrong, and how to see it again.


def run(fuzzer: str, job: Job) -> Report:
    report: Report = importlib.import_module(FUZZERS[fuzzer]).fuzz(job)
    return report

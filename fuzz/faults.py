"""Shows that the fuzzers can fail: leaves out each kind of guard and of effect in turn."""

import dataclasses
from collections.abc import Sequence

from fuzz import jobs

# The names of C++ classes; see support/faults.h.
_FACTS = "Present Absent NotNone HasType Is IsNot Equals HasLength HasKeys Distinct"
_PREDICATES = "TensorCheck ModeCheck StorageCheck InRange Satisfies StaysUnrelated"
_EFFECTS = "SetItem Append SetMember Invoke WriteBack"
# By first argument: that of setting an exception's __suppress_context__ is a builtin descriptor.
_CALLS = "List Dict Deque UserDefinedClass UserDefinedObject Builtin Tensor"
_WRITE_BACKS = "SetVariable ByteArrayVariable GeneratorVariable SourcedIterator"
FAULTS = (
    *f"{_FACTS} {_PREDICATES} {_EFFECTS}".split(),
    *(f"Invoke/{subject}Variable" for subject in _CALLS.split()),
    *(f"WriteBack/{subject}" for subject in _WRITE_BACKS.split()),
)
# The fuzzers that trace.
CATCHERS = ("programs", "traces")


def all_are_caught(faults: Sequence[str], job: jobs.Job) -> bool:
    """Prints, for each fault and fuzzer, the execution that caught it."""
    print(f"{'fault':36}" + "".join(f"{fuzzer:>24}" for fuzzer in CATCHERS), flush=True)
    caught = 0
    for fault in faults:
        reports = [jobs.run(fuzzer, dataclasses.replace(job, fault=fault)) for fuzzer in CATCHERS]
        cells = [f"{'caught at' if report.failures else 'missed in'} {report.executions:,}" for report in reports]
        print(f"{fault:36}" + "".join(f"{cell:>24}" for cell in cells), flush=True)
        caught += any(report.failures for report in reports)
    print(f"faults: {caught} of {len(faults)} caught, with seed {job.seed}")
    return caught == len(faults)

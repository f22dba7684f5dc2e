"""One figure of the benchmark, with every sample of it."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from vartrack._measure import duration

HEADINGS = "part", "subject", "figure", "vartrack", "Dynamo", "ratio", "samples"
# The figures that a user's own clock shows, and what the README calls them.
WAITS = {"cold wait": "First result, cold", "warm wait": "First result, next process", "later round": "A later call"}


class Row(NamedTuple):
    """Samples are seconds, bytes for a peak, or a factor or a share. There are none where a run failed."""

    part: str
    subject: str
    figure: str
    vartrack: Sequence[float]
    dynamo: Sequence[float]

    @property
    def ratio(self) -> float | None:
        """Dynamo's median cost over ours, where that means something."""
        if not self.vartrack or not self.dynamo or self.figure.endswith("growth"):
            return None
        ours, theirs = statistics.median(self.vartrack), statistics.median(self.dynamo)
        return theirs / ours if ours > 0 and theirs > 0 else None

    def _format(self, value: float) -> str:
        if self.figure.endswith("share"):
            return f"{value:.2%}"
        if self.figure.endswith(("growth", "eager's")):
            return f"{value:.1f}x"
        return f"{value / 2**20:.1f} MiB" if self.figure.startswith("peak") else duration(value)

    def spread(self, samples: Sequence[float]) -> str:
        """The median, and the least and the greatest if they differ."""
        if not samples:
            return "" if self.figure.endswith("share") and self.vartrack else "failed"
        median, least, most = (self._format(pick(samples)) for pick in (statistics.median, min, max))
        if least == most:
            return median
        unit = " " + median.partition(" ")[2]
        if least.endswith(unit) and most.endswith(unit):
            least, most = least.removesuffix(unit), most.removesuffix(unit)
        return f"{median} ({least} to {most})"

    def cells(self) -> tuple[str, ...]:
        ratio = f"{self.ratio:.{2 if self.ratio < 2 else 1}f}x" if self.ratio else ""
        return *self[:3], self.spread(self.vartrack), self.spread(self.dynamo), ratio, str(len(self.vartrack))

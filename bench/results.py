"""The benchmark's results, as text, as Markdown and as a chart."""

import math
import os
import platform
import re
import statistics
from pathlib import Path
from typing import NamedTuple

import torch

import vartrack
from vartrack._measure import duration

HEADINGS = "part", "subject", "figure", "vartrack", "Dynamo", "ratio"
_CHARTED = {"capture": "#1a9c62", "call": "#6d6fd8"}
_PUBLISHED = re.compile(r"(?<=<!-- figures -->\n).*?(?=<!-- /figures -->)", re.DOTALL)


class Row(NamedTuple):
    """One figure for both compilers: seconds, bytes for a peak, or a factor or a share. None where a run failed."""

    part: str
    subject: str
    figure: str
    vartrack: float | None
    dynamo: float | None

    @property
    def ratio(self) -> float | None:
        """Dynamo's cost over ours, where that means something."""
        if not self.vartrack or not self.dynamo or self.vartrack < 0 or self.figure.endswith("growth"):
            return None
        return self.dynamo / self.vartrack

    def _format(self, value: float | None) -> str:
        if value is None:
            return "failed"
        if self.figure.endswith(("growth", "eager's")):
            return f"{value:.1f}x"
        return f"{value / 2**20:.1f} MiB" if self.figure.startswith("peak") else duration(value)

    def cells(self) -> tuple[str, ...]:
        if self.figure.endswith("share") and self.vartrack is not None:
            return *self[:3], f"{self.vartrack:.2%}", "", ""
        ratio = f"{self.ratio:.{2 if self.ratio < 2 else 1}f}x" if self.ratio else ""
        return *self[:3], self._format(self.vartrack), self._format(self.dynamo), ratio


def text_line(cells: tuple[str, ...]) -> str:
    return "{:10}{:22}{:17}{:>11}{:>11}{:>9}".format(*cells).rstrip()


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    return (
        f"vartrack {vartrack.__version__}, torch {torch.__version__}, Python {platform.python_version()}; "
        f"{names[0]}, {len(os.sched_getaffinity(0))} cores, one thread"
    )


def summary(rows: list[Row]) -> list[str]:
    lines = []
    for figure in _CHARTED:
        if ratios := [row.ratio for row in rows if row.figure == figure and row.ratio]:
            lines.append(
                f"{figure.capitalize()}: {statistics.geometric_mean(ratios):.1f} times Dynamo's speed "
                f"(geometric mean of {len(ratios)} workloads; the least is {min(ratios):.1f})."
            )
    return lines


def chart(rows: list[Row]) -> str:
    """One panel of bars for capture and one for calls, each on a linear scale from zero."""
    subjects = list(dict.fromkeys(row.subject for row in rows if row.figure in _CHARTED))
    left, panel, step, top = 150, 310, 22, 34
    shapes = [
        f'<text x="{left - 8}" y="{top + step * n + 12}" text-anchor="end">{name}</text>'
        for n, name in enumerate(subjects)
    ]
    for column, (figure, colour) in enumerate(_CHARTED.items()):
        ratios = {row.subject: row.ratio for row in rows if row.figure == figure and row.ratio}
        x, scale = left + column * panel, (panel - 60) / math.ceil(max(ratios.values(), default=1))
        shapes.append(f'<text x="{x}" y="20" font-weight="bold">{figure.capitalize()}: times Dynamo\'s speed</text>')
        for subject, ratio in ratios.items():
            y = top + step * subjects.index(subject)
            shapes.append(f'<rect x="{x}" y="{y}" width="{ratio * scale:.1f}" height="16" fill="{colour}"/>')
            shapes.append(f'<text x="{x + ratio * scale + 5:.1f}" y="{y + 12}">{ratio:.1f}</text>')
    size = f'width="{left + 2 * panel}" height="{top + step * len(subjects) + 8}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def publish(rows: list[Row], page: Path) -> None:
    """Rewrite the figures of the performance page, and the chart beside it."""
    table = [HEADINGS, ("---",) * 3 + ("--:",) * 3, *(row.cells() for row in rows)]
    paragraphs = [
        f"Measured with {machine()}.",
        " ".join(summary(rows)),
        "![Capture and call speed relative to Dynamo, for each workload](performance.svg)",
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
    ]
    page.write_text(_PUBLISHED.sub(lambda _: "\n\n".join(paragraphs) + "\n", page.read_text()))
    page.with_suffix(".svg").write_text(chart(rows))

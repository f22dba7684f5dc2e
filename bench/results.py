"""The benchmark's results, as text, as JSON, and in the documentation."""

import json
import os
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

import vartrack
from bench import charts
from bench.rows import HEADINGS, WAITS, Row


def text_line(cells: tuple[str, ...]) -> str:
    return "{:10}{:22}{:17}{:>28}{:>28}{:>9}".format(*cells).rstrip()


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    return (
        f"vartrack {vartrack.__version__}, torch {torch.__version__}, Python {platform.python_version()}; "
        f"{names[0]}, {len(os.sched_getaffinity(0))} cores, one thread"
    )


def summary(rows: list[Row]) -> list[str]:
    lines = []
    for figure in charts.RATIOS:
        if ratios := [row.ratio for row in rows if row.figure == figure and row.ratio]:
            lines.append(
                f"{figure.capitalize()}: {statistics.geometric_mean(ratios):.1f} times Dynamo's speed "
                f"(geometric mean of {len(ratios)} workloads; the least is {min(ratios):.1f})."
            )
    return lines


def save(rows: list[Row], file: Path) -> None:
    lines = ",\n".join(f"  {json.dumps(row._asdict())}" for row in rows)
    file.write_text(f'{{"machine": {json.dumps(machine())}, "rows": [\n{lines}\n]}}\n')


def _merged(rows: list[Row], file: Path) -> list[Row]:
    """With the figures that this run left out, if they were measured on the same kind of machine."""
    earlier = json.loads(file.read_text()) if file.exists() else None
    kept = [Row(**row) for row in earlier["rows"]] if earlier and earlier["machine"] == machine() else []
    merged = list({row[:3]: row for row in (*kept, *rows)}.values())
    parts = [row.part for row in merged]
    return sorted(merged, key=lambda row: parts.index(row.part))


def _table(headings: Sequence[str], labels: int, lines: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * labels + ["--:"] * (len(headings) - labels)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *lines))


def _fill(page: Path, mark: str, paragraphs: list[str]) -> None:
    between = re.compile(rf"(?<=<!-- {mark} -->\n).*?(?=<!-- /{mark} -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: "\n\n".join(paragraphs) + "\n", page.read_text()))


def _waits_by_subject(rows: list[Row]) -> dict[str, list[Row]]:
    """Of the subjects that have several samples of each."""
    found = {(row.subject, row.figure): row for row in rows if min(len(row.vartrack), len(row.dynamo)) > 1}
    subjects = [subject for subject, _ in found if all((subject, figure) in found for figure in WAITS)]
    return {subject: [found[subject, figure] for figure in WAITS] for subject in subjects}


def publish(rows: list[Row], root: Path) -> None:
    """Rewrite the figures of the performance page and of the README, their charts, and the samples behind them."""
    page = root / "docs/performance.md"
    rows = _merged(rows, page.with_suffix(".json"))
    save(rows, page.with_suffix(".json"))
    picture = "![Capture and call speed relative to Dynamo, for each workload](performance.svg)"
    table = _table(HEADINGS, 3, (row.cells() for row in rows))
    _fill(page, "figures", [f"Measured with {machine()}.", " ".join(summary(rows)), picture, table])
    page.with_suffix(".svg").write_text(charts.ratios(rows))
    if subjects := _waits_by_subject(rows):
        page.with_name("waits.svg").write_text(charts.waits(subjects))
        lines = [(row.subject, WAITS[row.figure], *row.cells()[3:6]) for each in subjects.values() for row in each]
        picture = "![The cold wait, the warm wait and a later call, beside torch.compile's](docs/waits.svg)"
        _fill(
            root / "README.md", "waits", [picture, _table(("", "", "vartrack", "`torch.compile`", "ratio"), 2, lines)]
        )

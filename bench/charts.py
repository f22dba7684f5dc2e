"""The benchmark's two charts, as SVG. Every bar is on a linear scale from zero."""

import math
import statistics

from bench.rows import WAITS, Row
from vartrack._measure import duration

RATIOS = {"capture": "#1a9c62", "call": "#6d6fd8"}
_SIDES = {"vartrack": "#1a9c62", "torch.compile": "#a3a9b3"}


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{words}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="16" fill="{colour}"/>'


def _picture(width: int, height: int, shapes: list[str]) -> str:
    size = f'width="{width}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def ratios(rows: list[Row]) -> str:
    """One panel for capture and one for calls."""
    subjects = list(dict.fromkeys(row.subject for row in rows if row.figure in RATIOS))
    left, panel, step, top = 150, 310, 22, 34
    shapes = [_text(left - 8, top + step * n + 12, name, 'text-anchor="end"') for n, name in enumerate(subjects)]
    for column, (figure, colour) in enumerate(RATIOS.items()):
        found = {row.subject: row.ratio for row in rows if row.figure == figure and row.ratio}
        x, scale = left + column * panel, (panel - 60) / math.ceil(max(found.values(), default=1))
        shapes.append(_text(x, 20, f"{figure.capitalize()}: times Dynamo's speed", 'font-weight="bold"'))
        for subject, ratio in found.items():
            y = top + step * subjects.index(subject)
            shapes += [_bar(x, y, ratio * scale, colour), _text(x + ratio * scale + 5, y + 12, f"{ratio:.1f}")]
    return _picture(left + 2 * panel, top + step * len(subjects) + 8, shapes)


def _pair(x: int, y: int, width: int, row: Row) -> list[str]:
    shapes, scale = [], width / max(*row.vartrack, *row.dynamo)
    for top, samples, colour in zip((y, y + 19), (row.vartrack, row.dynamo), _SIDES.values(), strict=True):
        median, least, most = statistics.median(samples), x + min(samples) * scale, x + max(samples) * scale
        spread = f'<path d="M{least:.1f} {top + 4}v8m0 -4H{most:.1f}m0 -4v8" stroke="#222" fill="none"/>'
        shapes += [_bar(x, top, median * scale, colour), spread, _text(most + 6, top + 12, duration(median))]
    return shapes


def waits(subjects: dict[str, list[Row]]) -> str:
    """A pair of bars for each subject and each of `WAITS`."""
    left, panel, step, top = 120, 230, 52, 34
    shapes = [_text(left + n * panel, 20, title, 'font-weight="bold"') for n, title in enumerate(WAITS.values())]
    for line, (subject, rows) in enumerate(subjects.items()):
        shapes.append(_text(left - 10, top + line * step + 22, subject, 'text-anchor="end"'))
        for column, row in enumerate(rows):
            shapes += _pair(left + column * panel, top + line * step, panel - 80, row)
    bottom = top + step * len(subjects)
    for place, (name, colour) in enumerate(_SIDES.items()):
        shapes += [_bar(left + 90 * place, bottom, 16, colour), _text(left + 90 * place + 21, bottom + 12, name)]
    note = "Medians, with the range of the samples. Each pair has its own scale."
    shapes.append(_text(left + panel, bottom + 12, note, 'fill="#555"'))
    return _picture(left + len(WAITS) * panel, bottom + 26, shapes)

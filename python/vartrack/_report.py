"""Renders an `Explanation` as one HTML page with no scripts and no outside resources.

Invariant: only `_Markup` reaches the page as it is. Every other string passes through `_tag`, which escapes it.
"""

import collections
import html
import importlib.resources
import itertools
import linecache
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from vartrack._explain import Explanation, Region
from vartrack._measure import duration

_CONTEXT_LINES = 3
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""

_Numbered = list[tuple[int, Region]]


class _Markup(str):
    """Text that is already HTML."""


def _tag(name: str, *children: object, **attributes: str) -> _Markup:
    pairs = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    body = "".join(child if isinstance(child, _Markup) else html.escape(str(child)) for child in children)
    return _Markup(f"<{name}{pairs}>{body}</{name}>")


def _details(summary: object, *children: object, expanded: bool = False, **attributes: str) -> _Markup:
    return _tag("details", _tag("summary", summary), *children, **attributes, **({"open": ""} if expanded else {}))


def _label(number: int, region: Region) -> str:
    return f"{number}. {region.start.name}, {Path(region.start.filename).name}:{region.start.lineno}"


def _summary(explanation: Explanation) -> _Markup:
    regions = explanation.regions
    figures = {
        "graphs": explanation.graph_count,
        "operations": explanation.op_count,
        "graph breaks": explanation.graph_break_count,
        "recompilations": sum(bool(region.recompile_reasons) for region in regions),
        "capture": duration(sum(region.capture_seconds for region in regions)),
        "backend": duration(sum(region.backend_seconds for region in regions)),
    }
    if blocks := explanation.blocks:
        figures["blocks from the disk cache"] = f"{sum(block.cache == 'hit' for block in blocks)} of {len(blocks)}"
    return _tag("ul", *(_tag("li", _tag("b", value), name) for name, value in figures.items()), class_="figures")


def _timeline(regions: _Numbered) -> Iterator[_Markup]:
    origin = min(region.started for _, region in regions)
    span = max(region.started + region.capture_seconds + region.backend_seconds for _, region in regions) - origin

    def bar(kind: str, seconds: float) -> _Markup:
        return _tag("i", class_=kind, style=f"width:{100 * seconds / (span or 1):.2f}%")

    legend = _tag("span", _tag("i", class_="capture"), " capture ", _tag("i", class_="backend"), " backend")
    yield _tag("p", legend, f", over {duration(span)} from the first compilation", class_="legend")
    for number, region in regions:
        bars = (
            bar("idle", region.started - origin),
            bar("capture", region.capture_seconds),
            bar("backend", region.backend_seconds),
        )
        yield _tag(
            "div",
            _tag("a", _label(number, region), href=f"#region-{number}"),
            _tag("span", *bars, class_="track"),
            _tag("span", f"{duration(region.capture_seconds)} + {duration(region.backend_seconds)}"),
            class_="step",
        )


class _SourceFile:
    """The lines of one file that were traced, and the notes to show under some of them."""

    def __init__(self) -> None:
        self.captured: set[int] = set()
        self.notes: dict[int, dict[str, _Markup]] = collections.defaultdict(dict)
        self.kinds: dict[int, str] = {}

    def note(self, line: int, kind: str, text: str, number: int) -> None:
        self.kinds[line] = kind
        self.notes[line].setdefault(text, _tag("a", text, href=f"#region-{number}", class_=f"note {kind}"))

    def rows(self, lines: list[str]) -> Iterator[_Markup]:
        marked = self.captured | self.notes.keys()
        near = {line + step for line in marked for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
        shown = sorted(line for line in near if 0 < line <= len(lines))
        for previous, line in itertools.pairwise([0, *shown]):
            if line > previous + 1:
                yield _tag("div", _tag("span", "\N{VERTICAL ELLIPSIS}"), class_="line")
            kind = self.kinds.get(line, "captured" if line in self.captured else "")
            yield _tag("div", _tag("span", line), lines[line - 1].rstrip(), class_=f"line {kind}")
            yield from self.notes.get(line, {}).values()


def _source_files(regions: _Numbered) -> dict[str, _SourceFile]:
    files: dict[str, _SourceFile] = collections.defaultdict(_SourceFile)
    for number, region in regions:
        for name, line in sorted(region.lines):
            files[name].captured.add(line)
        for failure in region.recompile_reasons:
            if frame := failure.frame:
                text = f"Recompiled: expected {failure.fact}, found {failure.found}"
                files[frame.filename].note(frame.lineno, "recompile", text, number)
        if reason := region.graph_break:
            for frame in reason.user_stack:
                text = f"Graph break [{reason.id}] {reason.reason} {reason.hint}"
                inner = frame is reason.user_stack[-1]
                files[frame.filename].note(frame.lineno, "break", text if inner else "Breaks inside this call", number)
    return files


def _sources(regions: _Numbered) -> Iterator[_Markup]:
    libraries = []
    for name, file in _source_files(regions).items():
        if lines := linecache.getlines(name):
            listing = _tag("div", *file.rows(lines), class_="source")
            if name.startswith(_LIBRARY_FOLDERS):
                libraries.append(_details(name, listing))
            else:
                yield _details(name.removeprefix(f"{Path.cwd()}/"), listing, expanded=True)
    if libraries:
        yield _details(f"Library files ({len(libraries)})", *libraries)


def _region(number: int, region: Region) -> _Markup:
    def listing(title: str, items: Iterable[object], expanded: bool = False) -> str:
        text = "\n".join(map(str, items))
        return _details(title, _tag("pre", text), expanded=expanded) if text else ""

    return _tag(
        "section",
        _tag("h3", _label(number, region)),
        listing("Why it was compiled again", region.recompile_reasons, expanded=True),
        listing(f"Blocks ({len(region.blocks)})", region.blocks, expanded=True),
        listing(f"Graph ({len(region.ops)} operations)", [region.code]),
        listing(f"Guards ({len(region.guards)})", region.guards),
        listing(f"Side effects ({len(region.side_effects)})", region.side_effects),
        listing("Why it ends", [region.graph_break or ""], expanded=True),
        id=f"region-{number}",
    )


def _body(explanation: Explanation) -> Iterator[_Markup]:
    regions = list(enumerate(explanation.regions, start=1))
    if not regions:
        yield _tag("p", "Nothing was compiled: the script never called the result of torch.compile.")
        return
    yield _summary(explanation)
    yield _tag("h2", "Timeline")
    yield _tag("div", *_timeline(regions), class_="timeline")
    yield _tag("h2", "Source")
    keys = (_tag("span", kind, class_=f"key {kind}") for kind in ("captured", "break", "recompile"))
    yield _tag("p", *keys, class_="legend")
    yield from _sources(regions)
    yield _tag("h2", "Regions")
    yield from itertools.starmap(_region, regions)


def render(explanation: Explanation, title: str) -> str:
    style = _Markup(importlib.resources.files("vartrack").joinpath("report.css").read_text())
    heading = _tag("h1", "vartrack report ", _tag("code", title))
    return (
        _HEAD + _tag("title", f"vartrack: {title}") + _tag("style", style) + _tag("main", heading, *_body(explanation))
    )

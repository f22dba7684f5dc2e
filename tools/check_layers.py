"""Fails if a C++ file includes a header from a layer that comes after its own."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = (
    "support",
    "sources",
    "graph",
    "guards",
    "side_effects",
    "variables",
    "interpreter",
    "recording",
    "frontend",
    "python",
)
_INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')


def violations(root: Path) -> Iterator[str]:
    for rank, layer in enumerate(LAYERS):
        for file in sorted(path for suffix in ("h", "c", "cpp") for path in (root / layer).rglob(f"*.{suffix}")):
            for number, line in enumerate(file.read_text().splitlines(), start=1):
                if (found := _INCLUDE.match(line)) and found[1].partition("/")[0] not in LAYERS[: rank + 1]:
                    yield f"{file.relative_to(root)}:{number}: {layer}/ may not include {found[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).resolve().parent.parent)) or None)

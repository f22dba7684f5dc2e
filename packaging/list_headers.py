"""Prints the headers under the folders given, relative to the project's root, for `meson install`."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

for folder in sys.argv[1:]:
    for header in sorted((ROOT / folder).rglob("*.h")):
        print(header.relative_to(ROOT))

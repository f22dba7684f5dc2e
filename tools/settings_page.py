"""Rewrites the tables of docs/settings.md from those that the installed vartrack goes by."""

import re
from pathlib import Path

from vartrack._torch import settings

PAGE = Path(__file__).resolve().parent.parent / "docs/settings.md"
_TABLES = {
    "obeyed": (settings.OBEYED, "What it does here"),
    "refused": (settings.REFUSED, "What to do"),
    "needless": (settings.NEEDLESS, "Why"),
}


def _line(row: settings.Row) -> str:
    names = ", ".join(f"`{name}`" for name in row.names.split())
    names += f" (`${row.variable}`)" if row.variable else ""
    names += f", other than {', '.join(f'`{value!r}`' for value in row.accepted)}" if row.accepted else ""
    return f"| {names} | {row.text} |\n"


def _tables(verdict: str) -> str:
    table, heading = _TABLES[verdict]
    return "\n".join(
        f"| In `{module}` | {heading} |\n|---|---|\n{''.join(map(_line, rows))}" for module, rows in table.items()
    )


def render() -> str:
    written = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)
    return written.sub(lambda found: found[1] + _tables(found[2]) + found[3], PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(render())

"""Write the prelude's Python modules into a C++ file, so that the library needs no files at run time."""

import sys
from pathlib import Path

TEMPLATE = """#include "variables/prelude.h"

namespace vartrack {{

llvm::ArrayRef<PreludeSource> preludeSources() {{
  static const std::vector<PreludeSource> sources = {{
{rows}
  }};
  return sources;
}}

}} // namespace vartrack
"""


def main(output: str, *inputs: str) -> None:
    modules = [Path(name) for name in inputs]
    rows = [f'{{"{path.stem}", R"prelude({path.read_text(encoding="utf-8")})prelude"}},' for path in modules]
    Path(output).write_text(TEMPLATE.format(rows="\n".join(rows)), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])

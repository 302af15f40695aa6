"""Fails if a file in csrc/cpu includes one that is not in its own folder or on a later line."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    {"."},
    {"product", "totals", "window"},
    {"gather", "reduce"},
    {"scatter"},
    {"order"},
    {"policy"},
    {"base"},
]
DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}


def violations(root: Path) -> Iterator[str]:
    for file in sorted(root.rglob("*.*")):
        own = str(file.parent.relative_to(root))
        for included in re.findall(r'#include "csrc/cpu/(.*)"', file.read_text()):
            other = str(Path(included).parent)
            if other != own and DEPTHS[other] <= DEPTHS[own]:
                yield f"{file}: {own}/ may not include {included}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)

"""The README and the pages under docs/."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose_of(page):
    return _FENCED.sub("", read_page(page))


def examples_of(page):
    """Each Python block, as (the number of lines before it, its source)."""
    text = read_page(page)
    return [
        (text.count("\n", 0, block.start(2)), block[2])
        for block in _FENCED.finditer(text)
        if block[1] == "python"
    ]

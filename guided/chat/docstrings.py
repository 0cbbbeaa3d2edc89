"""Reads a function's docstring, in Google's, NumPy's or Sphinx's style."""

from __future__ import annotations

import re

_PARAMETERS = ("Args", "Arguments", "Parameters", "Keyword Args", "Keyword Arguments")
_OTHERS = ("Returns", "Yields", "Raises", "Example", "Examples")
_HEADING = re.compile(
    rf"^ *({'|'.join(_PARAMETERS + _OTHERS)})(?:: *$| *\n *-{{3,}} *$)"
    r"|^ *(?=:(?:param|return|raise))",
    re.MULTILINE,
)
_SPHINX = re.compile(r":param (?:[^:]* )?(\w+):(.*)", re.DOTALL)
_GOOGLE = re.compile(r"(\w+)(?: *\(.*?\))?:(.*)", re.DOTALL)
_NUMPY = re.compile(r"(\w+)[^\n]*(.*)", re.DOTALL)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """What it says of the function, and of each parameter."""
    headings = list(_HEADING.finditer(text))
    ends = [*(each.start() for each in headings), len(text)]
    notes = {}
    for heading, end in zip(headings, ends[1:], strict=True):
        if heading[1] not in _OTHERS:
            style = _SPHINX if not heading[1] else _NUMPY if "---" in heading[0] else _GOOGLE
            entries = filter(None, map(style.match, _entries(text[heading.end() : end])))
            notes.update({entry[1]: " ".join(entry[2].split()) for entry in entries})
    return text[: ends[0]].strip(), {name: note for name, note in notes.items() if note}


def _entries(section: str) -> list[str]:
    """Each line that is as far left as the first, with the deeper lines after it."""
    lines = section.strip("\n")
    indent = len(lines) - len(lines.lstrip(" "))
    return [each.strip() for each in re.split(rf"\n(?= {{0,{indent}}}\S)", lines)]

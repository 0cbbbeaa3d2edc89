"""Reads a function's docstring, in Google's, NumPy's or Sphinx's style."""

from __future__ import annotations

import re
import textwrap

_PARAMETERS = r"(?:(?:keyword|other) )?(?:args|arguments|params|parameters)|kwargs|attributes"
# The model chooses a tool and fills in its parameters, and needs none of these for that.
_UNSHOWN = r"returns?|yields?|raises?|examples?"
_FIELD = r"[:@](?:param|parameter|arg|argument|key|keyword|kwarg|[ic]?var)"

_BLOCK_START = re.compile(r"\n(?=\S)")
_HEADING = re.compile(rf"(?:({_PARAMETERS})|{_UNSHOWN}):? *(?:\n|$)", re.IGNORECASE)
_RULE = re.compile(r"-{3,}\s*")
_SPHINX = re.compile(rf"{_FIELD} (?:[^:]* )?[\\*]*(\w+):(.*)", re.DOTALL)
_SPHINX_OTHER = re.compile(rf"[:@](?:{_UNSHOWN}|\w*type)\b[^:]*:")
_GOOGLE = re.compile(r"(?:[-*] )?[*`]*(\w+)[*`]*(?: *\(.*?\))?(?: *:| +-+ )(.*)", re.DOTALL)
_NUMPY = re.compile(r"(\**\w+(?:, *\**\w+)*) *(?::[^\n]*)?(\n.*|$)", re.DOTALL)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """What it says of the function, and of each parameter. `text` is as `inspect` cleans it."""
    blocks = _blocks(text)
    kept: list[str] = []
    notes: dict[str, str] = {}

    def read_entry(block: str, style: re.Pattern[str]) -> None:
        if entry := style.match(block):
            notes.update(dict.fromkeys(re.findall(r"\w+", entry[1]), " ".join(entry[2].split())))
        else:
            kept.append(block)

    style: re.Pattern[str] | None = _SPHINX  # of blocks at the margin; None where they are unshown
    for block, following in zip(blocks, [*blocks[1:], ""], strict=True):
        heading = _HEADING.match(block)
        if _RULE.fullmatch(following):
            style = _SPHINX if not heading else _NUMPY if heading[1] else None
            kept += [] if heading else [f"{block}:"]
        elif heading and (body := block[heading.end() :]).strip():
            style = _SPHINX
            for each in _blocks(textwrap.dedent(body)) if heading[1] else ():
                read_entry(each, _GOOGLE)
        elif heading:  # Its entries are not indented, as when it is the docstring's first line.
            style = _GOOGLE if heading[1] else _SPHINX
        elif style and not _RULE.fullmatch(block) and not _SPHINX_OTHER.match(block):
            read_entry(block, style)
            if style is _GOOGLE and block.endswith("\n"):
                style = _SPHINX
    return "\n".join(kept).strip(), {name: note for name, note in notes.items() if note}


def _blocks(text: str) -> list[str]:
    """Each line at the margin, with the blank and deeper lines after it."""
    return _BLOCK_START.split(text.strip("\n"))

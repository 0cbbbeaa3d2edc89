"""Writes cells and rows so that a spreadsheet shows them as they are."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import Decimal

from guided.cli.exact_json import dumped

# Some spreadsheets trim a cell first, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|[\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20]")
# After a plus, eight digits or more are a telephone number, which would lose its sign.
_NUMBER = re.compile(r" *(?:-|\+(?![0-9]{8}))\.?[0-9]+(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?%? *")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')


def cell_of(value: object) -> str:
    """A string as it is, null as nothing, and all else as JSON. A formula gets an apostrophe."""
    text = value if isinstance(value, str) else "" if value is None else dumped(value)
    return f"'{text}" if _is_formula(text) else text


def without_apostrophe(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def rounded(share: float) -> Decimal:
    """Always with four places, since a spreadsheet may take a point before three for thousands."""
    return Decimal(f"{share:.4f}")


def row_of(values: Iterable[object], separator: str) -> str:
    """A CSV has every cell in quotes, or a spreadsheet may guess that another sign parts them."""
    cells = (cell_of(each) for each in values)
    row = separator.join(
        _quoted(cell) if separator == "," or _NEEDS_QUOTES.search(cell) else cell for cell in cells
    )
    return row.encode(errors="backslashreplace").decode()  # A lone surrogate has no UTF-8.


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'

"""Finds a table's separator and header, and reads its rows."""

from __future__ import annotations

import contextlib
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from guided.cli.files import place_in, read_list, separator_of
from guided.cli.terminal import write_status
from guided.errors import GuidedError, brief
from guided.util.text import BYTE_ORDER_MARK, LINE_BREAK

SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_NO_SEPARATOR = "\uffff"
_ROWS_SEARCHED = 40
_NAMES_SHOWN = 30

# From the names of the columns, the one that the caller needs, or None.
Finder = Callable[[Sequence[str]], str | None]


class Row(NamedTuple):
    number: int
    cells: dict[str, str]
    fault: str | None


class Table(NamedTuple):
    names: list[str]
    column: str  # the one that was looked for
    rows: list[Row]


class _Header(NamedTuple):
    width: int  # in cells that are filled
    number: int
    separator: str
    cells: list[str]


def read_table(path: str, find: Finder, lack: str) -> Table:
    """The header is the row in which `find` succeeds. `lack` is what to say if there is none."""
    text = read_list(path)
    separators = f"{separator_of(path)}{SEPARATORS}"
    if stated := _SEPARATOR_LINE.match(text):
        text, separators = text[stated.end() :], stated[1]
    header = _find_header(path, text, separators, find, lack)
    rows = _split(path, text, header)
    if above := [str(n) for n, cells in enumerate(rows[: header.number - 1], 1) if _width(cells)]:
        write_status(
            f"guided: note: {path} has its header in row {header.number}, "
            f"so nothing is read from row {', '.join(above)}\n"
        )
    # Files that were joined have a header at each joint.
    joint = _names(header.cells) if header.width > 1 else None
    body = {
        number: cells
        for number, cells in enumerate(rows[header.number :], header.number + 1)
        if _width(cells) and _names(cells) != joint
    }
    names = name_columns(header.cells, list(body.values()))
    column = find(_names(header.cells))
    assert column is not None
    if _names(header.cells).count(column) > 1:
        raise GuidedError(f"{path} has two columns named {column!r}: rename one")
    return Table(
        list(names.values()), column, [_row(*each, names, header) for each in body.items()]
    )


def split_rows(text: str, separator: str, **options: Any) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)  # A cell may hold a whole document.
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, **options)


def find_name(names: Iterable[str], *wanted: str) -> str | None:
    """The first that is there, spelt exactly or else with other capitals and gaps."""
    names = list(names)
    for each in wanted:
        if each in names:
            return each
        if alike := [name for name in names if _folded(name) == _folded(each)]:
            return alike[0]
    return None


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(map(brief, names[:_NAMES_SHOWN]))
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else "")


def tidied(cell: str) -> str:
    """Without what depends on the program that saved it."""
    plain = LINE_BREAK.sub("\n", cell).replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", plain).strip()


@lru_cache(1024)
def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", tidied(name)).casefold()


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.lstrip(BYTE_ORDER_MARK).strip() for cell in cells]


def _width(cells: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _find_header(path: str, text: str, separators: str, find: Finder, lack: str) -> _Header:
    found, others, lone = list[_Header](), list[_Header](), list[_Header]()
    for separator in dict.fromkeys(separators):
        top: list[list[str]] = []
        with contextlib.suppress(csv.Error):  # It is reported once the separator is known.
            top.extend(islice(split_rows(text, separator, skipinitialspace=True), _ROWS_SEARCHED))
        rows = [_Header(_width(each), n, separator, each) for n, each in enumerate(top, 1)]
        rows = [row for row in rows if row.width and _are_titles(rows[: row.number - 1], row)]
        found += [row for row in rows if find(_names(row.cells)) is not None]
        lone += [row for row in rows if not _heads_columns(row, top)]
        others += rows if len(rows) < 2 or _is_like_the_next(rows[-1], top) else rows[:1]
    if not others or not text.strip(f"{separators} \r\n"):
        raise GuidedError(f"{path} is empty")
    # Under a header, a text such as "call, text, or write" is no second one.
    first = min((row.number for row in found), default=0)
    found = [row for row in found if row.number == first or row not in lone]
    header = max(found or others, key=lambda each: each.width)
    if not found:
        names = listing([name for name in _names(header.cells) if name])
        raise GuidedError(f"{path} has the columns {names} (in row {header.number}), and {lack}")
    if len(header.cells) == 1 and len(separators) > 1:
        # Then nothing says which sign needs quotes, and a spreadsheet quotes only its own.
        return header._replace(separator=_NO_SEPARATOR)
    return header


def _is_like_the_next(row: _Header, top: Sequence[Sequence[str]]) -> bool:
    return all(len(each) == len(row.cells) for each in top[row.number :][:2] if each)


def _heads_columns(row: _Header, top: Sequence[Sequence[str]]) -> bool:
    below = [len(each) > 1 for each in top[row.number :] if _width(each)]
    return 2 * sum(below) > len(below)


def _are_titles(above: Sequence[_Header], header: _Header) -> bool:
    """Or else the row is data that happens to hold a column's name."""
    last_blank = max((row.number for row in above if not row.width), default=0)
    return all(
        row.width * 2 <= header.width
        or (row.number < last_blank and row.width < max(header.width, 2))
        or row.cells[0].startswith("# ")
        for row in above
    )


def _split(path: str, text: str, header: _Header) -> list[list[str]]:
    rows: list[list[str]] = []
    plain = next(islice(split_rows(text, header.separator), header.number - 1, None), [])
    is_spaced = any(cell.startswith(" ") for cell in plain[1:])
    lines = _unquoted(text, header, plain)
    try:
        rows.extend(split_rows(text, header.separator, strict=True, skipinitialspace=is_spaced))
    except csv.Error as error:
        if not lines:
            raise misquoted(place_in(path, len(rows) + 1), error) from None
        return lines
    # Two stray quotes would make one cell of all the rows between them.
    cells = (cell for row in rows[header.number :] for cell in row)
    return lines if lines and plain[1:] and any(map(LINE_BREAK.search, cells)) else rows


def _unquoted(text: str, header: _Header, names: list[str]) -> list[list[str]]:
    """Many programs write tabs with no quoting at all. Empty unless each line is a whole row."""
    if header.separator != "\t":
        return []
    lines = [line.split("\t") for line in LINE_BREAK.split(text)]
    body = [each for each in lines[header.number - 1 :] if _width(each)]
    return lines if body[:1] == [names] and all(len(each) == len(names) for each in body) else []


def misquoted(place: str, error: csv.Error) -> GuidedError:
    if "NUL" in str(error):  # Before Python 3.11
        return GuidedError(f"{place} has a NUL character: remove it")
    return GuidedError(
        f"{place} has a cell that begins with a quote and does not end with one: "
        'put the whole cell in quotes, and write each quote in it as ""'
    )


def name_columns(header: Sequence[str], body: Sequence[Sequence[str]]) -> dict[int, str]:
    """By their places. One with neither a name nor a value is left out."""
    given, names, taken = _names(header), dict[int, str](), set[str]()
    for at, name in enumerate(given):
        if name or any(_width(cells[at : at + 1]) for cells in body):
            while not name or name in taken or (name != given[at] and name in given):
                name = f"{name} (column {at + 1})" if name else f"column {at + 1}"
            names[at] = name
            taken.add(name)
    return names


def _row(number: int, cells: list[str], names: dict[int, str], header: _Header) -> Row:
    fault, size = None, len(header.cells)
    if _width(cells[size:]):
        fault = (
            f"it has {len(cells)} cells, and the header {size}: "
            f"put quotes around a cell that holds {header.separator!r}"
        )
        last = max(names)
        cells = [*cells[:last], header.separator.join(cells[last:])]
    cells = cells + [""] * (size - len(cells))
    return Row(number, {name: cells[at] for at, name in names.items()}, fault)

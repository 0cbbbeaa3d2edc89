"""Records as a table's rows, which is a stored format: docs/command-line.md describes it.

A row has the input's columns, any that the user has added, the result's, `error` and `stamp`.
The stamp holds all that a resume needs, so no other cell is ever parsed.
"""

from __future__ import annotations

import codecs
import contextlib
import csv
import re
from collections.abc import Iterable, Iterator, Sequence

from guided.cli.data_set.lines import Line
from guided.cli.data_set.records import ADDED, Format, Layout, Record, check_record, ids_in
from guided.cli.data_set.task import Task
from guided.cli.files import read_file
from guided.cli.tables.cells import cell_of, row_of, without_apostrophe
from guided.cli.tables.reading import SEPARATORS, misquoted, name_columns, split_rows
from guided.errors import GuidedError
from guided.util.text import BYTE_ORDER_MARK

_PREFIX = "guided_"
# The task is last and has one length, so a stamp that was cut short never passes for a whole one.
_STAMP_FIELDS = ("line", "version", "pressed_at", "max_tokens", "draw", "key", "task")
_NUMBERS = _STAMP_FIELDS[:4]
_WHOLE = re.compile(r"[0-9]{1,18}")
_LAST_FIELD = r" task=\w{8}(?:\.\w{8}){3}"
_FAILED = "failed"


class _Cells(list[str]):
    """An output as it was stored, with any corrections that the user has made."""


class TableFormat(Format):
    # Without the mark, Excel takes the file to be in the machine's legacy encoding.
    mark, line_break = BYTE_ORDER_MARK, "\r\n"

    def __init__(self, task: Task, lines: Sequence[Line], separator: str) -> None:
        self._task, self._separator = task, separator
        self._inputs = [*dict.fromkeys(name for line in lines for name in line.columns)]
        header = [*map(cell_of, self._inputs)]
        stored = name_columns(header, [["-"] * len(header)]).values()
        self._stored_names = dict(zip(self._inputs, stored, strict=True))
        self._own = [*task.columns, "error", "stamp"]

    def lay_out(self, records: Sequence[Record]) -> Layout:
        added = (name for each in records for name in each.get(ADDED, ()) if isinstance(name, str))
        names = [*dict.fromkeys([*self._inputs, *added])]

        def write(record: Record) -> str:
            given = record.get("input", {}) | record.get(ADDED, {})
            cells = [*map(given.get, names)]
            if "output" not in record:
                cells += map(given.get, range(len(self._task.columns)))
            else:
                output = record["output"]
                cells += output if isinstance(output, _Cells) else self._task.cells(output)
            return row_of([*cells, record.get("error"), _stamp(record)], self._separator)

        return Layout((row_of([*names, *_apart(self._own, names)], self._separator),), write)

    def read(self, path: str) -> Iterator[Record]:
        try:
            # This one leaves out a last character that was cut in two.
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(read_file(path))
        except UnicodeDecodeError:
            raise GuidedError(
                f"{path} is not UTF-8: save it so, or choose another --output"
            ) from None
        if self.lay_out([]).head[0].startswith(text):
            return
        header, *rows = self._split(path, text)
        header += [""] * (max(map(len, rows), default=0) - len(header))
        places, names = _find(self._own, header), name_columns(header, rows)
        is_open = not text.endswith(("\r", "\n"))
        for number, row in enumerate(rows, 2):
            is_torn = is_open and number == len(rows) + 1
            if is_torn and not re.search(_LAST_FIELD, _cell(row, places[-1])):
                break
            if any(map(str.strip, row)):
                yield self._record(f"{path}, row {number}", names, row, places)

    def _split(self, path: str, text: str) -> list[list[str]]:
        """A spreadsheet may have saved it with another separator."""
        for separator in dict.fromkeys(self._separator + SEPARATORS):
            with contextlib.suppress(csv.Error):
                if _find(["stamp"], next(split_rows(text, separator))) != [None]:
                    break
        else:
            raise GuidedError(f"{path} is not a table of results: choose another --output")
        rows: list[list[str]] = []
        try:
            rows.extend(split_rows(text, separator, strict=True))
        except csv.Error as error:
            if not (rows and _ends_in_an_open_cell(text, separator, len(rows))):
                raise misquoted(f"{path}, row {len(rows) + 1}", error) from None
            rows.append([])
        return rows

    def _record(
        self, place: str, names: dict[int, str], row: list[str], places: list[int | None]
    ) -> Record:
        *results, error, stamp = (_cell(row, at) for at in places)
        record: Record = {}
        for name, _, value in (each.partition("=") for each in stamp.split()):
            record[name] = int(value) if name in _NUMBERS and _WHOLE.fullmatch(value) else value
        has_failed = record.pop(_FAILED, None) is not None
        # The user may have answered a failed row.
        if "key" not in record or (has_failed and not any(results)):
            check_record(record := record | {"error": error}, place)
        else:
            check_record(record := record | {"output": _Cells(results)}, place)
            if None in places and record.get("task", "").startswith(".".join(self._task.digests)):
                name = self._own[places.index(None)]
                raise GuidedError(
                    f"{place} has no column {name!r}: put it back, or choose another --output"
                )
        others = {name: _cell(row, at) for at, name in names.items() if at not in places}
        given = {name: others.pop(stored, "") for name, stored in self._stored_names.items()}
        typed = [*others.items(), *(enumerate(results) if "error" in record else ())]
        added = {name: cell for name, cell in typed if cell}
        return record | ids_in(given) | {"input": given, ADDED: added}


def _stamp(record: Record) -> str:
    fields = [f"{name}={record[name]}" for name in _STAMP_FIELDS if name in record]
    return " ".join([_FAILED] * ("error" in record) + fields)


def _ends_in_an_open_cell(text: str, separator: str, whole_rows: int) -> bool:
    """As after a run that was killed. A stray quote differs: it has whole rows after it."""
    with contextlib.suppress(csv.Error):
        rows = list(split_rows(text + '"', separator, strict=True))
        return len(rows) == whole_rows + 1 and not re.search(rf"{_LAST_FIELD}[\r\n]", rows[-1][-1])
    return False


def _cell(row: Sequence[str], at: int | None) -> str:
    return row[at] if at is not None and at < len(row) else ""


def _depth(name: str, among: str) -> int:
    """How many prefixes make `among` of `name`, or -1."""
    lead, same, rest = among.casefold().rpartition(name.casefold())
    return lead.count(_PREFIX) if same and not rest and not lead.replace(_PREFIX, "") else -1


def _apart(names: Iterable[str], taken: Sequence[str]) -> list[str]:
    """Each gets one more prefix than any column before it of that name, so `_find` can tell it."""
    header = list(taken)
    for name in names:
        depth = max((_depth(name, each) for each in header), default=-1)
        header.append(_PREFIX * (depth + 1) + name)
    return header[len(taken) :]


def _find(names: Sequence[str], header: Sequence[str]) -> list[int | None]:
    """The places of the columns that `_apart` named."""
    left, places = dict(enumerate(map(without_apostrophe, header))), list[int | None]()
    for name in reversed(names):
        depth, at = max(((_depth(name, each), at) for at, each in left.items()), default=(-1, 0))
        places.append(at if depth >= 0 else None)
        if depth >= 0:
            del left[at]
    return places[::-1]

"""Reads the input of a data set, in JSON Lines or a table."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import guided
from guided.cli import files
from guided.cli.data_set.batch_requests import is_request, read_request
from guided.cli.data_set.records import ID_NAMES, Record, digest, ids_in
from guided.cli.exact_json import dumped
from guided.cli.tables.cells import without_apostrophe
from guided.cli.tables.reading import Row, find_name, listing, read_table, tidied
from guided.errors import GuidedError, brief

_PROMPT_KEYS = ("prompt", "messages")
_ROLES = ("system", "developer", "user", "assistant", "tool")
# Beside a prompt, any other key is the user's own data. These look like a part of the request.
_LIKE_SETTINGS = ("system", "tools", "response_format", "temperature", "max_tokens")


class Source(NamedTuple):
    """An input, and where its lines have their texts."""

    path: str
    column: str | None  # as the user named it
    defaults: tuple[str, ...]
    constraint: guided.Constraint | None  # for a batch file's requests, if they are taken
    takes_chats: bool


@dataclass
class Line:
    """It has a prompt, or else a fault."""

    number: int
    ids: Record = field(default_factory=dict)
    columns: Record = field(default_factory=dict)  # the user's own, which its result keeps
    prompt: Any = None
    fault: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # a request's, by their flags' names
    unread: tuple[str, ...] = ()
    draw: str = ""  # tells it from all other lines, wherever it stands

    @property
    def place(self) -> Record:
        return {"line": self.number, **self.ids}

    @property
    def fields(self) -> Record:
        """Those with which its record begins."""
        return self.place | ({"input": self.columns} if self.columns else {})


# Fills a line in, and gives a digest of its prompt and id. Without an id, it is of the whole line.
_Filler = Callable[[Line], str]


def read_lines(source: Source, is_for_table: bool) -> list[Line]:
    read = _from_table if files.separator_of(source.path) else _from_json_lines
    lines = []
    copies: Counter[str] = Counter()
    for number, fill in read(source, is_for_table):
        lines.append(line := Line(number))
        try:
            identity = fill(line)
        except GuidedError as error:
            line.fault = str(error)
        except RecursionError:
            line.fault = "it is nested too deeply"
        else:
            line.draw = digest([identity, copies[identity]])
            copies[identity] += 1
    if not lines:
        raise GuidedError(f"{source.path} has no {source.defaults[0]}s")
    return lines


def _from_table(source: Source, is_for_table: bool) -> Iterator[tuple[int, _Filler]]:
    def find(names: Sequence[str]) -> str | None:
        if source.column is not None:
            return find_name(names, source.column)
        others = [name for name in names if name and not find_name(ID_NAMES, name)]
        is_alone = len(others) == 1 and find_name(names, *ID_NAMES)
        return find_name(names, *defaults) or (others[0] if is_alone else None)

    def fill(row: Row, line: Line) -> str:
        line.ids, line.columns = ids_in(row.cells), row.cells
        if row.fault is not None:
            raise GuidedError(row.fault)
        if not (prompt := tidied(unguarded(row.cells[table.column]))):
            raise GuidedError(f"its cell under {table.column!r} is empty")
        line.prompt, columns = prompt, row.cells | {table.column: prompt}
        if not is_for_table:  # There, spans count in the text as the model read it.
            line.columns = columns
        return digest([line.ids, prompt] if line.ids else columns, sort_keys=True)

    defaults = [*dict.fromkeys(each for each in (*source.defaults, "text") if each != "messages")]
    wanted = " or ".join(map(repr, defaults if source.column is None else [source.column]))
    lack = f"none is named {wanted}: give the name of the text's column with --column"
    table = read_table(source.path, find, lack)
    # One command's results may be another's input.
    unguarded = without_apostrophe if "stamp" in table.names else str
    return ((row.number, partial(fill, row)) for row in table.rows)


def _from_json_lines(source: Source, is_for_table: bool) -> Iterator[tuple[int, _Filler]]:
    texts = files.filled_lines(files.read_text(source.path))
    files.check_not_one_document(source.path, texts)
    if len(texts) > 1 and not any(text.startswith(("{", "[", '"')) for text in texts.values()):
        raise GuidedError(
            f"{source.path} is not JSON Lines, and only a name that ends in .csv or .tsv is a table"
        )
    return ((number, partial(_fill, source, is_for_table, text)) for number, text in texts.items())


def _fill(source: Source, is_for_table: bool, text: str, line: Line) -> str:
    exact, key = files.parse_line(text), source.column
    dumped(exact)  # What cannot be written fails here.
    if isinstance(exact, dict):
        line.ids, line.columns = {name: exact[name] for name in ID_NAMES if name in exact}, exact
    elif is_for_table:
        line.columns = {key or source.defaults[0]: exact}
    try:
        json.dumps(given := json.loads(text), allow_nan=False)
    except ValueError:
        raise GuidedError("it has a number that is too large") from None
    if not isinstance(given, dict):
        line.prompt = given
    elif key is None and source.constraint is not None and is_request(given):
        line.columns = line.ids if is_for_table else {}
        line.prompt, line.settings = read_request(given, source.constraint)
    else:
        line.prompt = _find_prompt(given, [key] if key else source.defaults)
        line.unread = tuple(name for name in _LIKE_SETTINGS if name != key and given.get(name))
    if not (source.takes_chats or isinstance(line.prompt, str)):
        raise GuidedError(f"its text is a string, not {brief(line.prompt)}")
    _check_prompt(line.prompt)
    return digest([line.ids, line.prompt] if line.ids else given, sort_keys=True)


def _find_prompt(given: Mapping[str, Any], wanted: Sequence[str]) -> Any:
    keys = [key for each in wanted if (key := find_name(given, each)) is not None]
    keys = [each for each in keys if given[each] is not None] or keys[:1]
    if not keys or tuple(keys) == _PROMPT_KEYS:
        raise GuidedError(
            f"it needs {'one of ' * (len(wanted) > 1)}{listing(wanted)} among "
            f"{listing(list(given)) or 'its keys'}: name the key with --column (or --prompt-key)"
        )
    return given[keys[0]]


def _check_prompt(prompt: Any) -> None:
    if isinstance(prompt, str) and prompt.strip():
        return
    messages = prompt if isinstance(prompt, list) else []
    if not messages or not all(isinstance(each, dict) and "role" in each for each in messages):
        raise GuidedError(f"a prompt is some text or a list of messages, not {brief(prompt)}")
    # A template would write any other role as it is, and the model not know it.
    if odd := [each["role"] for each in messages if each["role"] not in _ROLES]:
        raise GuidedError(f"a role is one of {', '.join(_ROLES)}, not {brief(odd[0])}")

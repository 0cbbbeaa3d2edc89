"""Lays the values of a schema out in columns, and puts cells together again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import guided
from guided.chat.descriptions import view_of
from guided.chat.schema_views import View
from guided.errors import GuidedError, brief
from guided.schema.pointers import pointer
from guided.util.json_text import parse_json

WHOLE = "output"
_DEEPEST = 3
# With any of these, an object may have keys that no `properties` names.
_OPENERS = (
    *("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames"),
    *("minProperties", "dependentRequired", "dependentSchemas", "dependencies"),
    *("if", "not", "const", "enum"),
)
_KINDS = {str: "string", type(None): "null", dict: "object"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SPELLINGS = {
    "boolean": "true or false",
    "integer": "a whole number such as -1200",
    "number": "a number such as -1200.5",
}


class Column(NamedTuple):
    keys: tuple[str, ...] = ()
    kinds: frozenset[str] = frozenset({"string"})  # the types of JSON that it may hold
    required: tuple[bool, ...] = ()  # for each key
    taken: frozenset[str] = frozenset()  # those of its keys that have columns of their own
    is_date: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.keys) or WHOLE

    def value_in(self, document: Any) -> Any:
        for key in self.keys:
            document = document.get(key) if isinstance(document, dict) else None
        if self.taken and isinstance(document, dict):
            return {key: each for key, each in document.items() if key not in self.taken} or None
        return document

    def holds(self, place: str) -> bool:
        """Whether the value at that JSON pointer is in this column."""
        own = _pointer(self.keys)
        others = (f"{own}{_pointer([key])}/" for key in self.taken)
        return f"{place}/".startswith(f"{own}/") and not f"{place}/".startswith(tuple(others))

    def parse(self, cell: str) -> Any:
        """A spelling that depends on the country is refused, and never guessed at."""
        if "string" in self.kinds:
            if self.is_date and not _DATE.match(cell):
                raise self._misspelt(cell, "a date as YYYY-MM-DD")
            return cell
        try:
            # A spreadsheet writes these two in capitals.
            value = parse_json(cell.lower() if cell.lower() in ("true", "false") else cell)
        except GuidedError as error:
            spellings = [_SPELLINGS[kind] for kind in sorted(self.kinds) if kind in _SPELLINGS]
            raise self._misspelt(cell, " or ".join(spellings) or f"JSON ({error})") from None
        is_whole = "number" not in self.kinds and re.fullmatch(r"-?\d{1,99}\.0{1,2}", cell)
        return int(cell.partition(".")[0]) if is_whole else value

    def _misspelt(self, cell: str, wanted: str) -> GuidedError:
        return GuidedError(f"it has {brief(cell)} for {self.name!r}: write {wanted}")


def columns_of(constraint: guided.Constraint) -> list[Column]:
    if not isinstance(constraint, guided.JsonSchema):
        return [Column()]
    return list(_columns([view_of(constraint)], Column(), constraint))


def document_of(columns: Sequence[Column], cells: Mapping[Column, str]) -> Any:
    """An empty cell is a key that is left out, or null where the key is required."""
    document: dict[str, Any] = {}
    filled = [column for column in columns if cells.get(column)]
    present = {column.keys[:n] for column in filled for n in range(len(column.keys))} | {()}
    for column in columns:
        keys, cell = column.keys, cells.get(column, "")
        if cell:
            value = column.parse(cell)
        else:
            depth = max(n for n in range(len(keys)) if keys[:n] in present)
            if column not in cells or not column.required[depth]:
                continue
            is_text = depth == len(keys) - 1 and column.kinds == {"string"}
            keys, value = keys[: depth + 1], "" if is_text else None
        parent = document
        for key in keys[:-1]:
            parent = parent.setdefault(key, {})
        parent[keys[-1]] = value
    return document


def _pointer(keys: Sequence[str]) -> str:
    return pointer((None, *keys)).removeprefix("#")


def _columns(views: list[View], column: Column, schema: guided.JsonSchema) -> Iterator[Column]:
    kinds = frozenset().union(*(_kinds(each, set()) for each in views))
    options = [each for view in views for each in view.with_options(set())]
    members: dict[str, list[View]] = {}
    for option in options if len(column.keys) < _DEEPEST and "object" in kinds else ():
        for key, view in option.named("properties").items():
            members.setdefault(key, []).append(view)
    required = {key for option in options for key in option.required}
    for key, below in members.items():
        keys, are_required = (*column.keys, key), (*column.required, key in required)
        yield from _columns(below, Column(keys, required=are_required), schema)
    is_closed = (
        kinds <= {"object", "null"}
        and required <= members.keys()
        and not (schema.undeclared_keys or schema.lenient)
        and not any(map(_is_open, options))
    )
    if not (members and is_closed):
        texts = [each for each in options if not each.options and "string" in _kinds(each, set())]
        is_date = all(each.get("format") in ("date", "date-time") for each in texts)
        yield column._replace(
            kinds=kinds, taken=frozenset(members), is_date=is_date and bool(texts)
        )


def _is_open(view: View) -> bool:
    is_bare = "object" in _kinds(view, set()) and not (view.all("properties") or view.options)
    return is_bare or any(each is not False for name in _OPENERS for each in view.all(name))


def _kinds(view: View, seen: set[object]) -> frozenset[str]:
    if constants := view.constants:
        return frozenset(_KINDS.get(type(each), "other") for each in constants)
    if kind := view.get("type"):
        return frozenset([kind] if isinstance(kind, str) else kind)
    if (identity := view.identity("anyOf", "oneOf")) and identity not in seen:
        return frozenset().union(*(_kinds(each, seen | {identity}) for each in view.options))
    return frozenset({"object", "string", "null", "other"})

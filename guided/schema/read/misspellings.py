"""Finds the keyword that an unknown one was meant to be, such as `maxLength` for `max_length`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from guided.schema.read import keywords as kinds
from guided.schema.read.recognition import ANNOTATIONS, KEYWORDS, is_surely_schema
from guided.schema.refs.resources import APPLICATORS, SCHEMA_MAPS, SCOPE_KEYWORDS
from guided.util.work import tick

FAMILIAR = KEYWORDS | SCOPE_KEYWORDS | {*ANNOTATIONS, kinds.CLASS_MARK}
# A word this short is one slip away from many others: `note`, `types`, `when`.
_SHORT = 4
_LONGEST = 32


def _folded(word: str) -> str:
    return "".join(filter(str.isalnum, word)).lower()


def _shortened(word: str) -> list[str]:
    """Two words that are one slip apart have one of these in common."""
    return [word, *[word[:n] + word[n + 1 :] for n in range(len(word))]]


def _swapped(word: str) -> list[str]:
    return [word[:n] + word[n + 1] + word[n] + word[n + 2 :] for n in range(len(word) - 1)]


_REAL = {_folded(each): each for each in sorted(KEYWORDS - kinds.DRAFT_3 - {"contentSchema"})}
_ONE_SLIP_AWAY = {
    short: keyword
    for word, keyword in _REAL.items()
    if len(word) > _SHORT
    for short in _shortened(word)
}
_SPELLINGS = {
    **{each: keyword for word, keyword in _REAL.items() for each in _swapped(word) if word != "if"},
    **_REAL,
    "minlen": "minLength",
    "maxlen": "maxLength",
    "unique": "uniqueItems",
    "enums": "enum",
    "constant": "const",
    "regex": "pattern",
}
# What follows `min` or `max`, by the type.
_MEASURES = {"string": "Length", "array": "Items", "object": "Properties"}


def misspellings_in(schema: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each with the keyword. An author who has written that one too means something else."""
    for key, value in schema.items():
        if key not in FAMILIAR and isinstance(key, str) and value is not None:
            tick()
            keyword = _nearest(key, schema.get("type"))
            if keyword is not None and keyword not in schema and _could_take(keyword, value):
                yield key, keyword


def _nearest(key: str, kind: object) -> str | None:
    # A prefix marks a vendor's keyword, or one that is switched off on purpose.
    if len(key) > _LONGEST or key.startswith(("x-", "_", "@", "#", "/")):
        return None
    word = _folded(key)
    if word in ("min", "max"):
        return word + (_MEASURES.get(kind, "imum") if isinstance(kind, str) else "imum")
    slips = filter(None, map(_ONE_SLIP_AWAY.get, _shortened(word)))
    return _SPELLINGS.get(word) or next(slips, None)


def _could_take(keyword: str, value: object) -> bool:
    if keyword == "type":
        return is_surely_schema({keyword: value})
    if keyword in ("enum", "required", "allOf", "anyOf", "oneOf", "prefixItems"):
        return isinstance(value, (list, tuple))
    if keyword in ("nullable", "uniqueItems"):
        return value is True
    if keyword in ("format", "pattern", *kinds.REFERENCES):
        return isinstance(value, str)
    if keyword in APPLICATORS:
        return value is False or (isinstance(value, (dict, list, tuple)) and bool(value))
    if keyword in SCHEMA_MAPS or keyword == "dependentRequired":
        return isinstance(value, dict) and bool(value) and not is_surely_schema(value)
    return keyword == "const" or not isinstance(value, (dict, list, tuple, bool))

"""Says in a phrase what kind of value a schema asks for, and how it is spelt."""

from __future__ import annotations

import json
from collections.abc import Iterator
from decimal import Decimal

from guided.chat.schema_views import View
from guided.chat.spellings import INTEGER, NUMBER, spelling_of
from guided.regex.substring import KEYWORD

INFERRED = "x-inferred"  # marks a value that `extract` does not look for in the text
MOST_CONSTANTS = 200
# References can make a phrase exponentially long.
_MOST_PARTS = 300
_NAMES = {"integer": INTEGER, "number": NUMBER, "boolean": "true or false"}
_RANGE = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
}
_BOUNDS = {
    **_RANGE,
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "pattern": "matching {}",
}
_TELLING = ("type", "const", "enum", "format", "properties", "items", "anyOf", "oneOf")
_NESTING = ("anyOf", "oneOf", "items", "prefixItems", "additionalProperties")


def kind_of(view: View) -> str:
    return _Phrase().of(view, ())


def own_words(view: View) -> str:
    return " ".join(str(view.get("description", "")).split())


def words_of(view: View) -> str:
    """Its own description, or else that of the one thing that it wraps."""
    for _ in range(_MOST_PARTS):
        inner = [*_real_options(view), *view.contents]
        if (words := own_words(view)) or len(inner) != 1:
            break
        view = inner[0]
    return words


def _real_options(view: View) -> list[View]:
    return [each for each in view.options if each.get("type") != "null"]


class _Phrase:
    def __init__(self) -> None:
        self._room = _MOST_PARTS

    def of(self, view: View, within: tuple[object, ...]) -> str:
        self._room -= 1
        if (identity := view.identity(*_NESTING)) in within and identity:
            return "the same kind of value"
        if self._room < 0 or len(within) > _MOST_PARTS // 4:
            return "any"
        if constants := view.constants:
            shown = [_shown(each) for each in constants[:MOST_CONSTANTS]]
            return " or ".join(shown) + (" or others" if constants[MOST_CONSTANTS:] else "")
        options = view.options
        if any(getattr(each.get("format"), "name", "") == "Decimal" for each in options):
            # A number and a string are both allowed, and naming both would only confuse.
            return ", ".join([NUMBER, *_bounds(options[0].own, _RANGE)])
        within = (*within, identity)
        # Options that only add bounds say less than the schema around them.
        is_told = all(any(map(each.all, _TELLING)) for each in options) and not view.get("format")
        name = self._options(view, within) if is_told else ""
        name = name or " or ".join(self._types(view, within)) or "any"
        quotation = ["an exact quotation"] * bool(view.all(KEYWORD))
        own = ["in your own words"] * (True in view.all(INFERRED) and name.startswith("string"))
        return ", ".join([name, *_bounds(view, _BOUNDS), *quotation, *own])

    def _options(self, view: View, within: tuple[object, ...]) -> str:
        kinds, is_choice = [], len(_real_options(view)) > 1
        for option in view.options:
            kind = self.of(option, within)
            title = option.get("title") if len(option.constants) == 1 else None
            words = own_words(option) or title
            # An object's words stand above its keys.
            is_told = is_choice and words and not option.get("properties")
            kinds.append(f"{kind} ({words})" if is_told else kind)
        if "any" in kinds:
            return ""
        return (", or " if any("," in each for each in kinds) else " or ").join(
            dict.fromkeys(kinds)
        )

    def _types(self, view: View, within: tuple[object, ...]) -> Iterator[str]:
        spellings = list(dict.fromkeys(filter(None, map(spelling_of, view.all("format")))))
        implied = "object" if view.get("properties") else "array" if view.items else ()
        types = view.get("type", "string" if spellings else implied)
        if types == "number" and "integer" in view.all("type"):
            types = "integer"
        for name in types if isinstance(types, (list, tuple)) else [str(types)]:
            if name == "string" and spellings:
                yield ", ".join(spellings)
            elif name == "array":
                yield self._array(view, within)
            elif name == "object" and not view.get("properties"):
                yield self._mapping(view, within)
            else:
                yield _NAMES.get(name, name)
        if view.get("nullable") is True:
            yield "null"

    def _array(self, view: View, within: tuple[object, ...]) -> str:
        kinds = [self._enclosed(each, within) for each in [*view.first_items, view.items] if each]
        return f"array of {' and then '.join(kinds)}" if kinds else "array"

    def _mapping(self, view: View, within: tuple[object, ...]) -> str:
        parts = (("keys", view.one("propertyNames")), ("values", view.values))
        told = [f"{noun} are {self._enclosed(each, within)}" for noun, each in parts if each]
        return f"object whose {' and whose '.join(told)}" if told else "object"

    def _enclosed(self, view: View, within: tuple[object, ...]) -> str:
        kind = self.of(view, within)
        return f"[{kind}]" if "," in kind or " or " in kind else kind


def _bounds(view: View | dict[str, object], bounds: dict[str, str]) -> list[str]:
    # In draft 4, a flag makes a bound exclusive.
    flags = [each for each in ("Minimum", "Maximum") if view.get(f"exclusive{each}") is True]
    bounds = bounds | {each.lower(): _RANGE[f"exclusive{each}"] for each in flags}
    return [
        words.format(format(value, "f") if isinstance(value, Decimal) else value)
        for keyword, words in bounds.items()
        if not isinstance(value := view.get(keyword), bool | None)
    ]


def _shown(value: object) -> str:
    if isinstance(value, Decimal):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=float)

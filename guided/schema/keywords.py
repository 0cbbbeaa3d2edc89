"""The keywords that assert something, and checked access to their values."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple

from guided.errors import GuidedError, brief
from guided.regex.ecma import search_term
from guided.regex.terms import UNBOUNDED, Term
from guided.schema.constants import as_decimal
from guided.schema.place import Place, Refusal, refusal, unenforceable
from guided.schema.references import Scope

STRING = frozenset(["minLength", "maxLength", "pattern"])
NUMBER = frozenset(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"])
ARRAY = frozenset(["items", "prefixItems", "minItems", "maxItems", "contains", "uniqueItems"])
PROPERTIES = frozenset(["properties", "patternProperties", "additionalProperties"])
OBJECT = PROPERTIES | {"required", "minProperties", "maxProperties"}
REFERENCES = frozenset(["$ref", "$dynamicRef", "$recursiveRef"])
DEPENDENCIES = frozenset(["dependencies", "dependentRequired", "dependentSchemas"])
UNEVALUATED = frozenset(["unevaluatedProperties", "unevaluatedItems"])
# Those whose subschemas apply to the value itself, and so may evaluate its members and items.
IN_PLACE = REFERENCES | {"allOf", "anyOf", "oneOf", "if", "dependencies", "dependentSchemas"}
# Those that make up one schema between them, the one with the node's own types.
TYPED = STRING | NUMBER | ARRAY | OBJECT | {"type", "nullable"}
DRAFT_3 = frozenset(["disallow", "divisibleBy", "extends"])
ASSERTIONS = TYPED | REFERENCES | DEPENDENCIES | UNEVALUATED | DRAFT_3
ASSERTIONS |= {"enum", "const", "format", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if"}
ASSERTIONS |= {"minContains", "maxContains"}
_LISTING = DEPENDENCIES | {"allOf", "anyOf", "oneOf", "patternProperties"}
_FORKING = REFERENCES | UNEVALUATED | {"not", "if", "enum", "propertyNames", "contains"}

_SINCE = {
    6: ["const", "contains", "propertyNames"],
    7: ["if"],
    2019: ["dependentRequired", "dependentSchemas", "minContains", "maxContains", *UNEVALUATED],
    2020: ["prefixItems", "$dynamicRef"],
}
# What each draft does not define. A document that names no draft may use any keyword.
UNDEFINED: dict[int | None, frozenset[str]] = {
    draft: frozenset(
        [keyword for since, keywords in _SINCE.items() if since > draft for keyword in keywords]
        + ["nullable"]
        + ["$recursiveRef"] * (draft != 2019)
        + list(DRAFT_3)
    )
    for draft in (4, 6, 7, 2019, 2020)
}
UNDEFINED[None] = frozenset()


class Source(NamedTuple):
    """One schema object, less the keywords that its draft ignores."""

    keywords: dict[str, Any]
    scope: Scope
    place: Place

    def without(self, keywords: frozenset[str]) -> Source:
        kept = {name: value for name, value in self.keywords.items() if name not in keywords}
        return self._replace(keywords=kept)

    def widest_keyword(self) -> str:
        """The likeliest cause, if the keywords here are too costly together."""
        widest, most = "allOf", -1
        for keyword, value in self.keywords.items():
            if keyword in _LISTING and isinstance(value, (dict, list, tuple)):
                width = len(value)
            else:
                width = 2 if keyword in _FORKING else 0 if keyword in ASSERTIONS else -1
            if width > most:
                widest, most = keyword, width
        return widest

    def wrong(self, keyword: str, expected: str) -> Refusal:
        found = brief(self.keywords[keyword])
        return refusal(self.place, keyword, f"must be {expected}, not {found}")

    def array(self, keyword: str) -> list[Any] | tuple[Any, ...]:
        value = self.keywords.get(keyword, ())
        if not isinstance(value, (list, tuple)):
            raise self.wrong(keyword, "an array")
        return value

    def mapping(self, keyword: str) -> dict[str, Any]:
        value = self.keywords.get(keyword, {})
        if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
            raise self.wrong(keyword, "an object")
        return value

    def names(self, keyword: str, value: object) -> list[str]:
        if not isinstance(value, (list, tuple)) or not all(isinstance(key, str) for key in value):
            raise refusal(self.place, keyword, f"must be an array of keys, not {brief(value)}")
        return list(value)

    def flag(self, keyword: str) -> bool:
        value = self.keywords.get(keyword, False)
        if not isinstance(value, bool):
            raise self.wrong(keyword, "true or false")
        return value

    def number(self, keyword: str) -> Decimal:
        number = as_decimal(self.keywords[keyword])
        if number is None:
            raise self.wrong(keyword, "a number")
        return number

    def size(self, keyword: str, default: int) -> int:
        if keyword not in self.keywords:
            return default
        number = as_decimal(self.keywords[keyword])
        if number is None or number < 0 or number != number.to_integral_value():
            raise self.wrong(keyword, "a whole number from 0 up")
        return int(number) if number < UNBOUNDED else UNBOUNDED - (default != UNBOUNDED)

    def pattern(self, keyword: str, text: object) -> Term:
        if not isinstance(text, str):
            raise self.wrong(keyword, "a string")
        try:
            return search_term(text)
        except GuidedError as error:
            raise unenforceable(self.place, keyword, error) from None

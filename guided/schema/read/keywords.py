"""The keywords that assert something: checked access to their values, and the shapes they make."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from guided.errors import ConstraintError, GuidedError, brief
from guided.fsm.language import UNBOUNDED
from guided.regex import substring, terms
from guided.regex.derivatives import matches
from guided.regex.ecma import search_term
from guided.regex.kinds import ANY_TEXT, Term
from guided.schema.algebra.constants import as_decimal, as_loaded
from guided.schema.algebra.ir import (
    ANYTHING,
    Arrays,
    Contains,
    Names,
    Objects,
    Schema,
    Strings,
    all_of,
)
from guided.schema.numerals.sets import Numbers
from guided.schema.pointers import Place, Refusal, refusal, unenforceable
from guided.schema.refs.resolver import Scope
from guided.util.work import tick

STRING = frozenset(["minLength", "maxLength", "pattern", substring.KEYWORD])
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

# Marks the description of a Python class: see `Names.is_class`.
CLASS_MARK = "x-guided-class"

PropertyOrder: TypeAlias = Literal["required", "schema", "any"]
Read = Callable[[object, Scope, Place], Schema]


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

    def quotations(self, keyword: str) -> Term:
        arguments = self.mapping(keyword)
        if not {"text"} <= arguments.keys() <= {"text", "by"}:
            raise self.wrong(keyword, 'an object with "text", and perhaps "by"')
        try:
            return substring.Substring(**arguments).term
        except GuidedError as error:
            raise unenforceable(self.place, keyword, error) from None


@dataclass(frozen=True)
class KeyOptions:
    undeclared_keys: bool
    property_order: PropertyOrder

    def __post_init__(self) -> None:
        if not isinstance(self.undeclared_keys, bool):
            raise ConstraintError(
                f"undeclared_keys must be True or False, not {self.undeclared_keys!r}"
            )
        if self.property_order not in get_args(PropertyOrder):
            raise ConstraintError(
                f"property_order must be 'required', 'schema' or 'any', not {self.property_order!r}"
            )


def read_strings(source: Source) -> Strings:
    keywords = source.keywords
    term = source.pattern("pattern", keywords["pattern"]) if "pattern" in keywords else ANY_TEXT
    if substring.KEYWORD in keywords:
        term = terms.both(term, source.quotations(substring.KEYWORD))
    return Strings(term, source.size("minLength", 0), source.size("maxLength", UNBOUNDED))


def read_numbers(source: Source, integral: bool) -> Numbers | None:
    """None if no number is allowed."""
    numbers: Numbers | None = Numbers(integral=integral)
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"):
        # In draft 4 an exclusive bound is a flag on the inclusive one.
        value = source.keywords.get(keyword, False)
        if keyword not in source.keywords or (keyword[0] == "e" and isinstance(value, bool)):
            continue
        number = source.number(keyword)
        is_open = keyword[0] == "e" or source.keywords.get(f"exclusive{keyword.title()}") is True
        try:
            if keyword == "multipleOf":
                bound = Numbers(step=number)
            elif keyword.endswith("inimum"):
                bound = Numbers(low=as_loaded(number, value), low_open=is_open)
            else:
                bound = Numbers(high=as_loaded(number, value), high_open=is_open)
            numbers = numbers and numbers.intersect(bound)
        except GuidedError as error:
            raise unenforceable(source.place, keyword, error) from None
    return numbers


def item_keywords(source: Source) -> tuple[str, str]:
    """The keywords for the first items and for the rest, which older drafts name differently."""
    keywords = source.keywords
    if isinstance(keywords.get("items"), (list, tuple)) and "prefixItems" not in keywords:
        return "items", "additionalItems"
    return "prefixItems", "items"


def fill_array(shape: Arrays, source: Source, read: Read, read_test: Read) -> None:
    keywords, scope, place = source
    shape.least = source.size("minItems", 0)
    shape.most = source.size("maxItems", UNBOUNDED)
    shape.unique = (place,) if source.flag("uniqueItems") else ()
    prefix, rest = item_keywords(source)
    items = enumerate(source.array(prefix))
    shape.prefix = tuple([read(item, scope, (place, prefix, number)) for number, item in items])
    shape.rest = read(keywords.get(rest, True), scope, (place, rest))
    if "contains" in keywords:
        least, most = source.size("minContains", 1), source.size("maxContains", UNBOUNDED)
        schema = read_test(keywords["contains"], scope, (place, "contains"))
        shape.contains = (Contains(schema, 0, least, most),) if least or most < UNBOUNDED else ()


def _was_sorted(source: Source) -> bool:
    """Whether a serialiser has sorted its keys. Then only `required` has the author's order."""
    keywords = source.keywords
    return (
        "type" in keywords and _is_sorted(keywords) and _is_sorted(keywords.get("properties", ()))
    )


def _is_sorted(keys: Iterable[str]) -> bool:
    return all(first <= second for first, second in pairwise(map(str, keys)))


def fill_object(
    shape: Objects, source: Source, read: Read, options: KeyOptions, is_test: bool
) -> None:
    """In a test (`if`, `contains`), `properties` asks about keys and closes nothing."""
    keywords, scope, place = source
    shape.properties = properties = {
        key: read(value, scope, (place, "properties", key))
        for key, value in source.mapping("properties").items()
    }
    keeps_order = options.property_order != "any"
    shape.order = properties if keeps_order else ()
    shape.orders_optional = options.property_order == "schema"
    required = source.names("required", keywords.get("required", ()))
    shape.required = dict.fromkeys(required, keeps_order)
    if options.property_order == "required" and _was_sorted(source) and not _is_sorted(required):
        shape.rival_orders = (tuple(required),)
    shape.least = source.size("minProperties", 0)
    shape.most = source.size("maxProperties", UNBOUNDED)
    rest = read(keywords.get("additionalProperties", True), scope, (place, "additionalProperties"))
    if not options.undeclared_keys:
        is_declared = properties.keys() >= shape.required.keys()
        keys = properties if is_declared else properties | shape.required
        declares = "properties" in keywords and not is_test
        is_open = "additionalProperties" in keywords and not is_test
        shape.names = Names(keys, (), declares, is_open, keywords.get(CLASS_MARK) is True)
    if "patternProperties" not in keywords:
        shape.rest = rest
        return
    rules = [
        (
            source.pattern("patternProperties", key),
            read(value, scope, (place, "patternProperties", key)),
        )
        for key, value in source.mapping("patternProperties").items()
    ]
    if not options.undeclared_keys:
        shape.names = shape.names._replace(patterns=tuple([term for term, _ in rules]))
    for key, schema in properties.items():
        tick()
        properties[key] = all_of(schema, *[each for term, each in rules if matches(term, key)])
    rules.append((terms.negation(terms.either(*[term for term, _ in rules])), rest))
    shape.rules = tuple([rule for rule in rules if rule[1] is not ANYTHING])

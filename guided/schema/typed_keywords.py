"""The keywords that each constrain one type of value, read into shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import pairwise

from guided.errors import GuidedError
from guided.regex import terms
from guided.regex.derivatives import matches
from guided.regex.terms import ANY_TEXT, UNBOUNDED
from guided.schema.constants import as_loaded
from guided.schema.key_options import KeyOptions
from guided.schema.keywords import Source
from guided.schema.nodes import ANYTHING, Schema, all_of
from guided.schema.numbers import Numbers
from guided.schema.place import Place, unenforceable
from guided.schema.references import Scope
from guided.schema.shapes import Arrays, Names, Objects, Quota, Strings
from guided.work import tick

Read = Callable[[object, Scope, Place], Schema]


def read_strings(source: Source) -> Strings:
    keywords = source.keywords
    term = source.pattern("pattern", keywords["pattern"]) if "pattern" in keywords else ANY_TEXT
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


def fill_array(shape: Arrays, source: Source, read: Read) -> None:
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
        schema = read(keywords["contains"], scope, (place, "contains"))
        shape.quotas = (Quota(schema, 0, least, most),) if least or most < UNBOUNDED else ()


def _was_sorted(source: Source) -> bool:
    """Whether a serialiser has sorted its keys. Then only `required` has the author's order."""
    keywords = source.keywords
    return (
        "type" in keywords and _is_sorted(keywords) and _is_sorted(keywords.get("properties", ()))
    )


def _is_sorted(keys: Iterable[str]) -> bool:
    return all(first <= second for first, second in pairwise(map(str, keys)))


def fill_object(shape: Objects, source: Source, read: Read, options: KeyOptions) -> None:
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
        shape.names = Names(keys, (), "properties" in keywords, "additionalProperties" in keywords)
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

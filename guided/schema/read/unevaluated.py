"""Rewrites `unevaluatedProperties` and `unevaluatedItems` in terms of other keywords.

What counts as evaluated depends on which subschemas hold. So the result is a union, over the ways
in which they can hold, of "these hold, and whatever they did not evaluate obeys the keyword". To
claim too few subschemas only makes that stricter, so the ways need not exclude each other.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

from guided.regex import terms
from guided.regex.kinds import Term
from guided.schema.algebra.ir import (
    ANY_NAMES,
    ANYTHING,
    NEVER,
    Arrays,
    Objects,
    Schema,
    all_of,
    any_of,
    keyword_schema,
    negation,
)
from guided.schema.pointers import Place, Refusal, refusal
from guided.schema.read.keywords import REFERENCES, Source, item_keywords
from guided.schema.refs.resolver import Resolver, Scope

MAX_WAYS = 256
MAX_DEPTH = 64

_OTHER_KEYS = keyword_schema(Objects(names=ANY_NAMES))
_OTHER_KEYS.is_shared = True

Part = TypeVar("Part")


def _merged(first: tuple[Part, ...], second: tuple[Part, ...]) -> tuple[Part, ...]:
    """Without repeats, which double at each level where two references share a target."""
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


class Way(NamedTuple):
    """What is evaluated, provided that the `conditions` hold."""

    conditions: tuple[Schema, ...] = ()
    everything: bool = False
    keys: tuple[str, ...] = ()
    patterns: tuple[Term, ...] = ()
    prefix_length: int = 0
    contained: tuple[Schema, ...] = ()

    def joined(self, other: Way) -> Way:
        return Way(
            _merged(self.conditions, other.conditions),
            self.everything or other.everything,
            _merged(self.keys, other.keys),
            _merged(self.patterns, other.patterns),
            max(self.prefix_length, other.prefix_length),
            _merged(self.contained, other.contained),
        )

    def given(self, condition: Schema) -> Way:
        return self._replace(conditions=(condition, *self.conditions))

    @property
    def evaluates(self) -> bool:
        return any(self[1:])


class SchemaReader(Protocol):
    resolver: Resolver

    def read(self, raw: object, scope: Scope, place: Place) -> Schema: ...

    def source(self, raw: dict[str, Any], scope: Scope, place: Place) -> Source: ...


class Unevaluated:
    def __init__(self, reader: SchemaReader, source: Source, keyword: str) -> None:
        self._reader = reader
        self._source = source
        self._keyword = keyword
        self._is_for_objects = keyword == "unevaluatedProperties"
        self._known: dict[tuple[int, Scope], list[Way]] = {}
        self._depth = 0

    def schema(self) -> Schema:
        keywords, scope, place = self._source
        rest = self._reader.read(keywords[self._keyword], scope, (place, self._keyword))
        ways = self._ways_in(self._source)
        return any_of([all_of(*way.conditions, self._leftovers(way, rest)) for way in ways])

    def _leftovers(self, way: Way, rest: Schema) -> Schema:
        if way.everything or (rest is ANYTHING and not self._is_for_objects):
            return ANYTHING
        if rest is ANYTHING:
            return _OTHER_KEYS
        if not self._is_for_objects:
            prefix = (ANYTHING,) * way.prefix_length
            return keyword_schema(Arrays(any_of([rest, *way.contained]), prefix))
        properties = dict.fromkeys(way.keys, ANYTHING)
        if not way.patterns:
            return keyword_schema(Objects(rest, properties, names=ANY_NAMES))
        rule = (terms.negation(terms.either(*way.patterns)), rest)
        return keyword_schema(Objects(ANYTHING, properties, (rule,), names=ANY_NAMES))

    def _ways(self, raw: object, scope: Scope, place: Place) -> list[Way]:
        if not isinstance(raw, dict):
            return [Way()]
        key = (id(raw), scope)
        if key not in self._known:
            source = self._reader.source(raw, scope, place)
            is_total = self._keyword in source.keywords
            if self._depth >= MAX_DEPTH:
                raise self._refusal(f"depends on subschemas nested more than {MAX_DEPTH} deep")
            self._depth += 1
            self._known[key] = [Way(everything=True)] if is_total else self._ways_in(source)
            self._depth -= 1
        return self._known[key]

    def _ways_if(self, raw: object, scope: Scope, place: Place) -> list[Way]:
        condition = self._reader.read(raw, scope, place)
        return [way.given(condition) for way in self._ways(raw, scope, place)]

    def _ways_in(self, source: Source) -> list[Way]:
        ways = [self._own(source)]
        for choices in self._choices(source):
            if ways[0].everything and not ways[0].conditions:
                return ways[:1]
            if any(choice.evaluates for choice in choices):
                ways = self._product(ways, choices)
        return ways

    def _product(self, firsts: list[Way], seconds: list[Way]) -> list[Way]:
        if len(firsts) * len(seconds) > MAX_WAYS:
            raise self._refusal(f"depends on subschemas that combine in more than {MAX_WAYS} ways")
        return [first.joined(second) for first in firsts for second in seconds]

    def _refusal(self, problem: str) -> Refusal:
        return refusal(self._source.place, self._keyword, problem)

    def _own(self, source: Source) -> Way:
        keywords, scope, place = source
        if self._is_for_objects:
            patterns = source.mapping("patternProperties")
            return Way(
                everything="additionalProperties" in keywords,
                keys=tuple(source.mapping("properties")),
                patterns=tuple(source.pattern("patternProperties", each) for each in patterns),
            )
        prefix, rest = item_keywords(source)
        way = Way(everything=rest in keywords, prefix_length=len(source.array(prefix)))
        if "contains" not in keywords or scope.draft == 2019:
            return way
        contained = self._reader.read(keywords["contains"], scope, (place, "contains"))
        return way._replace(contained=(contained,))

    def _choices(self, source: Source) -> Iterable[list[Way]]:
        """Independent decisions, each with its possible outcomes."""
        keywords, scope, place = source
        for keyword in sorted(REFERENCES.intersection(keywords)):
            yield self._ways(
                *self._reader.resolver.resolve(scope, keyword, keywords[keyword], place)
            )
        for number, raw in enumerate(source.array("allOf")):
            yield self._ways(raw, scope, (place, "allOf", number))
        for number, raw in enumerate(source.array("anyOf")):
            yield [Way(), *self._ways_if(raw, scope, (place, "anyOf", number))]
        options = enumerate(source.array("oneOf"))
        yield [way for n, raw in options for way in self._ways_if(raw, scope, (place, "oneOf", n))]
        if "if" in keywords:
            fails = negation(self._reader.read(keywords["if"], scope, (place, "if")))
            thens = self._ways(keywords.get("then"), scope, (place, "then"))
            elses = self._ways(keywords.get("else"), scope, (place, "else"))
            holds = self._ways_if(keywords["if"], scope, (place, "if"))
            yield self._product(holds, thens) + [way.given(fails) for way in elses]
        # No draft that has these keywords defines `dependencies`.
        for keyword in ["dependentSchemas"] + ["dependencies"] * (scope.draft is None):
            for key, raw in source.mapping(keyword).items():
                present = negation(keyword_schema(Objects(properties={key: NEVER})))
                ways = self._ways(raw, scope, (place, keyword, key))
                yield [Way(), *[way.given(present) for way in ways]]

"""A schema as one reads it: with what its references and `allOf` add, found as the mask does."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from guided.errors import ConstraintError
from guided.schema.refs.resolver import Resolver, Scope

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")

Part = tuple[Any, Scope]


class View:
    """The schemas that one value must all satisfy."""

    def __init__(self, resolver: Resolver, given: Iterable[Part]) -> None:
        self._resolver, pending = resolver, list(given)[::-1]
        self.is_never = False
        found: dict[tuple[int, Scope], tuple[dict[str, Any], Scope]] = {}
        while pending:
            schema, scope = pending.pop()
            self.is_never |= schema is False
            if isinstance(schema, dict):
                scope = resolver.enter(scope, schema)
                if (id(schema), scope) not in found:
                    found[id(schema), scope] = schema, scope
                    pending += reversed([*self._added(schema, scope)])
        self._parts = list(found.values())

    @classmethod
    def of(cls, document: object, documents: Mapping[str, object] | None = None) -> View:
        resolver = Resolver(document, documents)
        return cls(resolver, [(document, resolver.root)])

    def _added(self, schema: dict[str, Any], scope: Scope) -> Iterator[Part]:
        for keyword in filter(schema.get, _REFERENCES):
            with contextlib.suppress(ConstraintError):  # A lenient schema has dropped it.
                yield self._resolver.resolve(scope, keyword, schema[keyword], None)[:2]
        yield from ((each, scope) for each in _listed(schema.get("allOf")))

    def all(self, keyword: str) -> list[Any]:
        return [value for value, _ in self._values(keyword)]

    def get(self, keyword: str, default: Any = None) -> Any:
        return next(iter(self.all(keyword)), default)

    def _values(self, keyword: str) -> list[Part]:
        """As in the mask, a keyword that is null is absent."""
        return [
            (schema[keyword], scope)
            for schema, scope in self._parts
            if keyword in schema and (schema[keyword] is not None or keyword == "const")
        ]

    def identity(self, *keywords: str) -> tuple[int, ...]:
        """The same wherever those keywords come from the same place."""
        return tuple(id(value) for keyword in keywords for value in self.all(keyword))

    def one(self, keyword: str) -> View | None:
        """For a keyword that holds a schema."""
        parts = [each for each in self._values(keyword) if isinstance(each[0], dict)]
        return View(self._resolver, parts) if parts else None

    def several(self, *keywords: str) -> list[View]:
        """For keywords that hold a list of schemas."""
        views = (
            View(self._resolver, [(each, scope)])
            for keyword in keywords
            for value, scope in self._values(keyword)
            for each in _listed(value)
        )
        return [each for each in views if not each.is_never]

    def named(self, *keywords: str) -> dict[str, View]:
        """For keywords that hold schemas by name."""
        parts: dict[str, list[Part]] = {}
        for keyword in keywords:
            for value, scope in self._values(keyword):
                for name, each in value.items() if isinstance(value, Mapping) else ():
                    parts.setdefault(name, []).append((each, scope))
        views = {name: View(self._resolver, each) for name, each in parts.items()}
        return {name: each for name, each in views.items() if not each.is_never}

    @property
    def own(self) -> dict[str, Any]:
        """The keywords of the first schema alone."""
        return self._parts[0][0] if self._parts else {}

    @property
    def anything(self) -> View:
        return View(self._resolver, ())

    @property
    def options(self) -> list[View]:
        return self.several("anyOf", "oneOf")

    def with_options(self, seen: set[object]) -> Iterator[View]:
        """Itself, its options and theirs. `seen` ends a recursion."""
        yield self
        if (identity := self.identity("anyOf", "oneOf")) not in seen:
            seen.add(identity)
            for option in self.options:
                yield from option.with_options(seen)

    @property
    def required(self) -> set[str]:
        keys = (key for each in self.all("required") for key in _listed(each))
        return {key for key in keys if isinstance(key, str)}

    @property
    def constants(self) -> list[Any]:
        first, *others = map(_listed, self.all("enum") or [[]])
        return self.all("const")[:1] or [v for v in first if all(v in each for each in others)]

    @property
    def first_items(self) -> list[View]:
        return self.several("prefixItems", "items")

    @property
    def items(self) -> View | None:
        return next(filter(None, map(self.one, ("items", "additionalItems", "contains"))), None)

    @property
    def values(self) -> View | None:
        """Of the keys that no `properties` names."""
        return self.one("additionalProperties") or self.one("unevaluatedProperties")

    @property
    def contents(self) -> list[View]:
        return [*self.first_items, *filter(None, [self.items, self.values])]


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else []

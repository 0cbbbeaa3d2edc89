"""What a schema says of the value at one path: whether it may be left out, and if it is quoted."""

from __future__ import annotations

from collections.abc import Iterable, Set
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, TypeAlias, TypeVar

from guided.chat.kinds import INFERRED, own_words
from guided.chat.schema_views import View

Value = TypeVar("Value")

# With one of these, what an object or an array may hold in one place depends on its other places.
_TYING = (
    *("if", "not", "dependencies", "dependentRequired", "dependentSchemas", "enum", "const"),
    *("maxProperties", "prefixItems", "contains"),
)


class _Mark:
    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> Any:
        return {**handler(core), INFERRED: True}

    def __repr__(self) -> str:
        return "Inferred"

    def __reduce__(self) -> str:
        return "_MARK"


_MARK = _Mark()
Inferred: TypeAlias = Annotated[Value, _MARK]
"""`Inferred[str]` is a string that the model works out, and that need not stand in the text."""


class Place:
    """All the schemas that one value may be under. The options of a union count alike."""

    def __init__(self, views: Iterable[View], is_inferred: bool = False) -> None:
        seen: set[object] = set()
        self._sure = [each for view in views for each in view.with_options(seen)]
        self._views = self._sure + [
            each
            for view in self._sure
            for own in _conditional(view)
            for each in own.with_options(seen)
        ]
        self.is_inferred = is_inferred or any(True in view.all(INFERRED) for view in self._views)
        self._below: dict[object, Place] = {}

    def member(self, key: str) -> Place:
        name = key if key in self._declared else None
        if name not in self._below:
            views = self._undeclared if name is None else self._declared[name]
            self._below[name] = Place(views, self.is_inferred)
        return self._below[name]

    def item(self, number: int) -> Place:
        number = min(number, self.fixed_items)
        if number not in self._below:
            views = (next(iter(view.first_items[number:]), view.items) for view in self._views)
            self._below[number] = Place(filter(None, views), self.is_inferred)
        return self._below[number]

    def required(self, keys: Set[str]) -> set[str]:
        """Of an object that has `keys`, which rule out the options that need others."""
        return {key for each in self._required if each <= keys for key in each}

    def rank(self, key: str) -> int:
        """Where a key comes in the schema."""
        return self._ranks.get(key, len(self._ranks))

    def is_quoted(self, value: object) -> bool:
        """Whether a value should stand in the text. A flag or an enum's option need not."""
        is_data = value is not None and not isinstance(value, bool | list | dict)
        return is_data and not self.is_inferred and value not in self._constants

    @cached_property
    def is_quotable(self) -> bool:
        """Whether it is a scalar that a text can confirm."""
        is_scalar = self.kinds <= {"string", "integer", "number", "null"}
        return is_scalar and not (self.is_inferred or self._constants)

    @cached_property
    def is_plain_text(self) -> bool:
        """A quoted string with no spelling of its own."""
        has_form = any(view.all(each) for view in self._views for each in ("format", "pattern"))
        return not (self.is_inferred or has_form or self._constants)

    @cached_property
    def is_converted(self) -> bool:
        """Whether it may be a number or a date, which a text spells in its own way."""
        has_format = any(view.all("format") for view in self._views)
        return has_format or not self.kinds.isdisjoint(["integer", "number"])

    @cached_property
    def kinds(self) -> set[str]:
        """The types that its schemas name."""
        named = [each for view in self._views for each in view.all("type")]
        return {kind for each in named for kind in ([each] if isinstance(each, str) else each)}

    @cached_property
    def is_nullable(self) -> bool:
        is_marked = any(view.get("nullable") is True for view in self._views)
        return "null" in self.kinds or None in self._constants or is_marked

    @property
    def members(self) -> list[Place]:
        return [self.member(key) for key in self._declared]

    @cached_property
    def is_mergeable(self) -> bool:
        """Whether members or items from several such values make another."""
        shapes = [view for view in self._views if view.get("properties") or view.contents]
        is_tied = any(view.all(each) for view in self._views for each in _TYING)
        return len(shapes) <= 1 and not (is_tied or self.fixed_items)

    @cached_property
    def fixed_items(self) -> int:
        """How many items of a tuple have a meaning by their position."""
        return max((len(view.first_items) for view in self._views), default=0)

    @cached_property
    def most_items(self) -> int | None:
        return min((int(n) for view in self._views for n in view.all("maxItems")), default=None)

    @cached_property
    def has_unique_items(self) -> bool:
        return any(view.get("uniqueItems") for view in self._views)

    @cached_property
    def words(self) -> str:
        return " ".join(filter(None, map(own_words, self._views)))

    @cached_property
    def _declared(self) -> dict[str, list[View]]:
        declared: dict[str, list[View]] = {}
        for view in self._views:
            for key, member in view.named("properties").items():
                declared.setdefault(key, []).append(member)
        return declared

    @cached_property
    def _undeclared(self) -> list[View]:
        """As with a union, any of the patterns may be the one that a key matches."""
        patterns = (view.named("patternProperties").values() for view in self._views)
        return [*filter(None, (view.values for view in self._views)), *chain(*patterns)]

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {key: number for number, key in enumerate(self._declared)}

    @cached_property
    def _required(self) -> list[set[str]]:
        return [view.required for view in self._sure]

    @cached_property
    def _constants(self) -> list[object]:
        return [each for view in self._views for each in view.constants]


def _conditional(view: View) -> list[View]:
    """What these require, a dropped value may no longer call for."""
    branches = filter(None, map(view.one, ("then", "else")))
    return [*branches, *view.named("dependentSchemas", "dependencies").values()]

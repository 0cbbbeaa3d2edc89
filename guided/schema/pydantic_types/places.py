"""Follows a JSON value through a core schema, to find the types that may read each part of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from guided.schema.pydantic_types.descriptions import Core
from guided.schema.pydantic_types.fields import Path, named_fields, paths_of
from guided.schema.pydantic_types.limits import MAPPINGS, own_function

_ANY: Core = {"type": "any"}
RECORDS = ("model-fields", "typed-dict", "dataclass-args")
_TUPLES = ("tuple", "named-tuple", "arguments")
_LISTS = ("list", "set", "frozenset", "deque", "generator")
CONTAINERS = (*MAPPINGS, *RECORDS, *_TUPLES, *_LISTS)
_WRAPPED = ("json_schema", "lax_schema", "arguments_schema", "schema")


class Place(NamedTuple):
    """A type that may read a value."""

    core: Core
    config: Core
    is_watched: bool = False  # A function of the user's is given the value first.
    path: tuple[str | int, ...] = ()  # What is left of an alias path, if the type reads a part.

    def within(self, core: Core | None, path: Path | None = None) -> Place:
        return self._replace(core=core or _ANY, path=tuple(path or ()))


def resolved(places: Iterable[Place], value: Any, definitions: dict[str, Core]) -> list[Place]:
    """Past references, unions, classes and validators. It adds to `definitions` on the way.

    With `...` for the value, no member of a union is ruled out.
    """
    found, seen, pending = [], set(), list(places)
    for place in pending:
        core, kind = place.core, place.core["type"]
        if (key := (id(core), place.is_watched, place.path)) in seen:
            continue
        seen.add(key)
        definitions.update({each["ref"]: each for each in core.get("definitions", ())})
        is_early = kind in ("function-before", "function-wrap") and not own_function(core)
        place = place._replace(
            config=core.get("config", place.config),
            is_watched=place.is_watched or is_early or bool(core.get("custom_init")),
        )
        if not place.path and (inner := _inner(core, definitions)):
            pending += map(place.within, inner)
        else:
            found.append(place)
    is_choice = len(found) > 1 and value is not ...
    return [each for each in found if _may_fit(each, value)] if is_choice else found


def _inner(core: Core, definitions: dict[str, Core]) -> list[Core]:
    kind = core["type"]
    if kind == "definition-ref":
        return [definitions[core["schema_ref"]]]
    if kind == "union":
        return [each[0] if isinstance(each, tuple) else each for each in core["choices"]]
    if kind == "tagged-union":
        return list(core["choices"].values())
    if kind == "chain":
        return [core["steps"][0]]
    return [] if kind == "json" else [core[key] for key in _WRAPPED if key in core][:1]


def _may_fit(place: Place, value: Any) -> bool:
    """Rules out the classes of a union that lack a required key, or have another tag."""
    if place.is_watched or place.path or place.core["type"] not in RECORDS:
        return True
    if not isinstance(value, dict):
        return False
    for name, field in named_fields(place.core).items():
        paths, core = paths_of(name, field, place.config), field["schema"]
        given = [path for path in paths if path[0] in value]
        if core["type"] == "default":
            core = core["schema"]
        elif not given and field.get("required", "total" not in place.core):
            return False
        tags = core.get("expected", ()) if given and len(given[0]) == 1 else ()
        if tags and all(isinstance(tag, str) for tag in tags) and value[given[0][0]] not in tags:
            return False
    return True


def places_below(places: Iterable[Place], step: str | int, size: int) -> Iterator[Place]:
    """For the member or item `step` of a container that has `size` of them."""
    for place in places:
        core, kind = place.core, place.core["type"]
        if place.path:
            if step == place.path[0] or (isinstance(step, int) and step - size == place.path[0]):
                yield place._replace(path=place.path[1:])
        elif kind == "any":
            yield place
        elif isinstance(step, int) and kind in _LISTS:
            yield place.within(core.get("items_schema"))
        elif isinstance(step, int) and kind in _TUPLES:
            items = core.get("items_schema") or [each["schema"] for each in _members(core)]
            yield from map(place.within, items[step : step + 1] or items[-1:])
        elif isinstance(step, str) and kind in MAPPINGS:
            yield place.within(core.get("values_schema"))
        elif isinstance(step, str) and kind in RECORDS:
            yield from [
                place.within(field["schema"], path[1:])
                for name, field in named_fields(core).items()
                for path in paths_of(name, field, place.config)
                if path[0] == step
            ] or [place.within(core.get("extras_schema"))]


def _members(named_tuple: Core) -> list[Core]:
    return list(named_tuple.get("fields") or named_tuple.get("arguments_schema", ()))

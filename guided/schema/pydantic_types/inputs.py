"""Gives the data from which Pydantic would make an instance.

Pydantic's own dump is for another reader: it has the aliases for output, computed fields and
whatever a serializer makes of a value, and it hides secrets.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterable, Mapping, Set
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_json

from guided.schema.pydantic_types.descriptions import Core
from guided.schema.pydantic_types.fields import Path, named_fields, paths_of
from guided.schema.pydantic_types.limits import MAPPINGS, function_of, own_function
from guided.schema.pydantic_types.places import RECORDS, Place, places_below, resolved


def input_of(adapter: Any, value: object) -> Any:
    """`value` is an instance or data. Dates, enums and the like stay as they are."""
    config: Any = dict(getattr(adapter, "_config", None) or {})
    return _data(value, [Place(adapter.core_schema, config)], {})


def _data(value: Any, places: Iterable[Place], definitions: dict[str, Core]) -> Any:
    if isinstance(value, RootModel):
        return _data(value.root, places, definitions)
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    found = resolved(places, ..., definitions)
    if isinstance(value, (list, tuple, Set, deque)):
        items = sorted(value, key=repr) if isinstance(value, Set) else value
        return [
            _data(each, places_below(found, number, len(items)), definitions)
            for number, each in enumerate(items)
        ]
    if (members := _members(value)) is None:
        return value
    records = [each for each in found if each.core["type"] in RECORDS]
    if not isinstance(value, Mapping):
        records = [each for each in records if _name_of(each.core) in _class_names(value)]
    if records and not (isinstance(value, Mapping) and any(_is_open(each) for each in found)):
        record = max(records, key=lambda each: len(members.keys() & named_fields(each.core)))
        return _fields(value, members, record, definitions)
    return {
        key: _data(each, places_below(found, str(key), 0), definitions)
        for key, each in members.items()
    }


def _members(value: Any) -> dict[Any, Any] | None:
    if dataclasses.is_dataclass(value):
        return {
            each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.init
        }
    if isinstance(value, BaseModel):
        return dict(value.__iter__())
    return dict(value) if isinstance(value, Mapping) else None


def _is_open(place: Place) -> bool:
    return place.core["type"] in (*MAPPINGS, "any")


def _name_of(record: Core) -> str:
    """Without a generic's arguments."""
    return str(record.get("model_name") or record.get("dataclass_name")).partition("[")[0]


def _class_names(value: object) -> list[str]:
    return [each.__name__ for each in type(value).__mro__]


def _fields(
    value: Any, members: dict[Any, Any], record: Place, definitions: dict[str, Core]
) -> Any:
    fields, data = named_fields(record.core), dict[Any, Any]()
    paths = {name: paths_of(name, field, record.config)[0] for name, field in fields.items()}
    heads = {path[0] for path in paths.values()}
    for key, member in members.items():
        is_instance = not isinstance(value, Mapping)
        if key not in fields or (key in heads and not is_instance):
            data[key] = _data(member, places_below([record], key, 0), definitions)
        elif not (is_instance and _is_unset(value, key, fields[key]["schema"])):
            below = [record.within(fields[key]["schema"])]
            member = _data(member, below, definitions)
            _put(data, paths[key], _encoded(member, below[0].core) if is_instance else member)
    return data


def _encoded(value: Any, core: Core | None) -> Any:
    """An instance holds what `Json` or `Base64Str` decoded."""
    while core and value is not None:
        if core["type"] == "json":
            return to_json(value).decode()
        if own_function(core).startswith("Encoded"):
            encoder = function_of(core).__self__.encoder
            return encoder.encode(value.encode() if isinstance(value, str) else value).decode()
        core = core.get("schema")
    return value


def _is_unset(instance: Any, name: str, core: Core) -> bool:
    """A union needs its tag, and a default list may have been added to."""
    is_tag = len(core.get("schema", {}).get("expected", ())) == 1
    if core["type"] != "default" or is_tag or name in getattr(instance, "model_fields_set", ()):
        return False
    if "default" in core:
        return bool(getattr(instance, name) == core["default"])
    if core["default_factory"] in (list, dict, set):
        return not getattr(instance, name)
    return isinstance(instance, BaseModel)


def _put(container: Any, path: Path, value: object) -> None:
    step, *rest = path
    if isinstance(step, int):
        container += [None] * (max(step + 1, -step) - len(container))
    if not rest:
        container[step] = value
        return
    if (container[step] if isinstance(step, int) else container.get(step)) is None:
        container[step] = [] if isinstance(rest[0], int) else {}
    _put(container[step], rest, value)

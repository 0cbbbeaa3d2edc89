"""Writes an instance or data as the JSON that a model would write for it under a schema."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from guided.chat.results import as_data
from guided.chat.schema_views import View

# After a comma and after a colon. Models wrote the first best, and a schema may demand the second.
SPACINGS = (" ", "")


def write_json(data: Any, views: list[View], space: str) -> str:
    """The keys come in the order of `views`, which are the schemas that the value may be under."""
    if not isinstance(data, (str, int, float, Decimal, Mapping, list, tuple, type(None))):
        data = as_data(data)
    views = [each for view in views for each in _fitting(view, data, set())]
    if isinstance(data, Mapping):
        return _object(data, views, space)
    if isinstance(data, (list, tuple)):
        items = (write_json(each, _items(views, n), space) for n, each in enumerate(data))
        return f"[{f',{space}'.join(items)}]"
    if isinstance(data, Decimal):
        kinds = str([view.all("type") for view in views])
        is_number = "number" in kinds or "integer" in kinds or "string" not in kinds
        return f"{data:f}" if is_number else f'"{data:f}"'
    return json.dumps(data, ensure_ascii=False, allow_nan=False)


def _object(data: Mapping[Any, Any], views: list[View], space: str) -> str:
    members = {_key(key): each for key, each in data.items()}
    declared = [view.named("properties") for view in views]
    others = [each for view in views if (each := view.values)]
    texts = []
    for key in dict.fromkeys([*(k for each in declared for k in each if k in members), *members]):
        below = [each[key] for each in declared if key in each] or others
        name = json.dumps(key, ensure_ascii=False)
        texts.append(f"{name}:{space}{write_json(members[key], below, space)}")
    return f"{{{f',{space}'.join(texts)}}}"


def _key(key: object) -> str:
    if isinstance(key, enum.Enum) or not isinstance(key, str):
        key = as_data(key)
    return key if isinstance(key, str) else json.dumps(key)


def _items(views: list[View], number: int) -> list[View]:
    found = (next(iter(view.first_items[number:]), view.items) for view in views)
    return [each for each in found if each]


def _fitting(view: View, data: object, seen: set[object]) -> Iterator[View]:
    """The view, and those of its options that an object's keys and tags do not rule out."""
    yield view
    if (identity := view.identity("anyOf", "oneOf")) in seen:
        return
    seen.add(identity)
    for option in view.options:
        if not isinstance(data, Mapping) or _may_hold(option, data):
            yield from _fitting(option, data, seen)


def _may_hold(view: View, data: Mapping[Any, Any]) -> bool:
    tags = {key: each.constants for key, each in view.named("properties").items() if key in data}
    return view.required <= data.keys() and all(
        getattr(data[key], "value", data[key]) in each for key, each in tags.items() if each
    )

"""Makes an instance from an output, and loses nothing of what was written.

Left to itself, Pydantic reads the number for a `Decimal` as a double, and of two keys that are one
value in Python, such as "1" and "1.0", it keeps the last.
"""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any, cast

from pydantic_core import SchemaValidator, core_schema

from guided.errors import InvalidOutputError, brief
from guided.schema.pointers import Place as Location
from guided.schema.pointers import pointer
from guided.schema.pydantic_types.limits import MAPPINGS
from guided.schema.pydantic_types.places import CONTAINERS, Place, places_below, resolved

_EXACT = frozenset(["decimal", "fraction"])
# In a union, none of these would take a number or its string from an exact type.
_NO_RIVALS = _EXACT | {"none", "int", "bool", *CONTAINERS}
_NO_OBJECTS = _EXACT | {"none", "int", "float", "bool", "str", "bytes", "literal", "enum", "uuid"}
_NO_OBJECTS |= {"date", "time", "datetime", "timedelta", "url", "list", "tuple", "set", "frozenset"}


class _Written(float):
    """Pydantic makes a `Decimal` of a float by way of its `str`."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def instance_of(adapter: Any, text: str) -> Any:
    config: Any = dict(getattr(adapter, "_config", None) or {})
    reading = _Reading()
    root = Place(adapter.core_schema, config)
    data = reading.prepared(json.loads(text, parse_float=_Written), [root], None)
    if not reading.keeps_floats:
        return adapter.validate_json(json.dumps(data) if reading.has_quoted else text)
    # The data goes in as a validator's result, so that all types still read it as JSON.
    schema = core_schema.no_info_before_validator_function(lambda _: data, adapter.core_schema)
    return SchemaValidator(schema, config).validate_json(text, strict=False)


class _Reading:
    def __init__(self) -> None:
        self.has_quoted = False
        self.keeps_floats = False  # Some `_Written` has to reach Pydantic as it is.
        self._definitions: dict[str, Any] = {}
        self._key_readers: dict[tuple[int, int], SchemaValidator] = {}

    def prepared(self, value: Any, places: list[Place], location: Location) -> Any:
        """`value` with its exact numbers in a form that keeps their digits."""
        if not isinstance(value, (_Written, str, list, dict)):
            return value
        places = resolved(places, value, self._definitions)
        if isinstance(value, _Written):
            return self._number(value, [each for each in places if not each.path])
        if isinstance(value, str):
            return self._string(value, places, location)
        if isinstance(value, dict):
            self._check_keys(value, places, location)
        for step in value if isinstance(value, dict) else range(len(value)):
            below = list(places_below(places, step, len(value)))
            value[step] = self.prepared(value[step], below, (location, step))
        return value

    def _number(self, number: _Written, places: list[Place]) -> float | str:
        kinds = {each.core["type"] for each in places}
        if kinds.isdisjoint(_EXACT):
            return float(number)
        # A string might go to another member of a union, or surprise a validator.
        if not kinds <= _NO_RIVALS or any(each.is_watched for each in places):
            # Only where the value needs it, since unions elsewhere may then resolve differently.
            self.keeps_floats |= Decimal(number.text) != Decimal(float.__repr__(number))
            return number
        self.has_quoted = True
        return number.text

    def _string(self, text: str, places: list[Place], location: Location) -> str:
        """It has numbers and keys of its own if it is for a `Json[...]`."""
        readers = [each for each in places if each.core["type"] != "none"]
        if not readers or any(each.core["type"] != "json" or each.path for each in readers):
            return text
        inner = [Place(each.core.get("schema") or {"type": "any"}, each.config) for each in readers]
        return json.dumps(self.prepared(json.loads(text, parse_float=_Written), inner, location))

    def _check_keys(self, members: dict[str, Any], places: list[Place], location: Location) -> None:
        readers = [each for each in places if each.core["type"] not in _NO_OBJECTS]
        if len(members) < 2 or any(p.core["type"] not in MAPPINGS or p.path for p in readers):
            return
        clashes = [self._clash(members, each) for each in readers]
        if clashes and all(clashes):
            raise InvalidOutputError(
                f"at {pointer(location)} the output has the keys {clashes[0]}, which are one key "
                "in Python, so one of their values would be lost"
            )

    def _clash(self, members: dict[str, Any], place: Place) -> str | None:
        name = id(place.core), id(place.config)
        if name not in self._key_readers:
            schema = core_schema.definitions_schema(
                core_schema.dict_schema(place.core.get("keys_schema")),
                list(self._definitions.values()),
            )
            self._key_readers[name] = SchemaValidator(schema, cast(Any, place.config))
        first: dict[object, str] = {}
        for key, value in members.items():
            try:
                (read,) = self._key_readers[name].validate_json(json.dumps({key: None}))
            except Exception:  # A validator may need its model. Pydantic reports a real fault.
                return None
            # By their text, since True equals 1.
            if repr(members[earlier := first.setdefault(read, key)]) != repr(value):
                return f"{brief(earlier)} and {brief(key)}"
        return None

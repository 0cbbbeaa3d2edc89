"""Keeps a model from making up a time zone, or dropping one.

Pydantic's `time` and `datetime` may have a zone or not. Small models add `Z` to a local time
whatever they are told, and that is another instant. So where nothing that the model is shown speaks
of a zone, it may write none. Where one is stated, it is asked for that.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum
from typing import Any

from guided.chat.definitions import Tool
from guided.chat.readers import Narrowed, Reader
from guided.chat.tools import Tools
from guided.schema.constraint import JsonSchema
from guided.schema.load.source import is_type, load_document
from guided.schema.read.formats.format import CustomFormat

_CLOCK = r"(?:\d:\d\d|\d ?(?i:[ap]\.?m\.?)|noon|midnight)"
_OFFSET = r"[-+\u2212]\d\d:?\d\d\b"
_STATED = (
    r"(?i:\b(?:utc|gmt|zulu)\b)",
    # In 09:00-17:00, the second is no offset.
    rf"{_CLOCK}(?:[ (]+{_OFFSET}|\+\d\d| ?Z\b)",
    rf"(?:T\d\d:\d\d|:\d\d:\d\d)(?:\.\d+)?(?:Z|{_OFFSET})",
)
_NAMED = (
    r"(?i:\b(?:tz|[ecmp][sd]t|ces?t)\b|time.?zone|\boffset|3339)",
    r"\b(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)/[A-Z]",
    rf"{_CLOCK}[ ,(]*(?:[A-Z]{{1,4}}T|MES?Z|MSK|WIB|Pacific|Mountain|Central|Eastern)\b",
    rf"{_CLOCK}[ ,(]+(?:[A-Z][a-z]+ ){{1,3}}[Tt]ime\b",
)
_OPTIONS = ("whitespace", "undeclared_keys", "property_order", "lenient", "documents")


class Zone(IntEnum):
    """What some texts say of one."""

    NOTHING = 0
    NAMED = 1  # A small model that is pressed for its offset gets that wrong.
    STATED = 2


class Settled(dict[str, Any]):
    """The document of `type_`, with no zone left optional."""

    type_: object


def zone_in(texts: Iterable[str]) -> Zone:
    text = "\n".join(texts)
    if re.search("|".join(_STATED), text):
        return Zone.STATED
    return Zone.NAMED if re.search("|".join(_NAMED), text) else Zone.NOTHING


def has_optional_zone(reader: Reader) -> bool:
    """Otherwise no prompt needs to be searched."""
    wanted = reader.constraint
    if isinstance(wanted, Tools):
        takes_one = any(may_hold_time(each.parameters) for each in wanted.tools)
        return takes_one or has_optional_zone(wanted.answer_reader)
    if not (isinstance(wanted, JsonSchema) and is_type(wanted.schema)):
        return False
    return None in zones_demanded(wanted.document)


def with_zones(reader: Reader, in_prompt: Zone) -> Reader:
    wanted = reader.constraint
    if isinstance(wanted, Tools):
        tools = wanted.tools if in_prompt else list(map(_local_tool, wanted.tools))
        answer = with_zones(wanted.answer_reader, in_prompt)
        is_same = tools == wanted.tools and answer is wanted.answer_reader
        return reader if is_same else Reader(wanted.with_parts(tools, answer))
    if not isinstance(wanted, JsonSchema):
        return reader
    document, zone = _settled(wanted.schema, in_prompt)
    if document is None or zone is Zone.NAMED:
        return reader
    settled = JsonSchema(document, **{name: getattr(wanted, name) for name in _OPTIONS})
    # A zone is asked for but not demanded, since it may belong to only one of the moments.
    return Narrowed(reader, wanted if zone else settled, settled)


def may_hold_time(plain: dict[str, Any]) -> bool:
    """Each such format's name ends so. Looking for that is quicker than a new document."""
    return "time'" in str(plain)


def _local_tool(tool: Tool) -> Tool:
    if not may_hold_time(tool.parameters):
        return tool
    shown = f"{tool.description} {tool.parameters}"
    document, zone = _settled(tool.schema, zone_in([shown]))
    return replace(tool, schema=document) if document and not zone else tool


def _settled(type_: object, elsewhere: Zone) -> tuple[object, Zone]:
    """Its document with no zone left optional, or None, and what is said of a zone in all."""
    parts = list(_dicts(load_document(type_))) if is_type(type_) else []
    if not (moments := [each for each in parts if _may_have_zone(each.get("format"))]):
        return None, elsewhere
    texts = [str(each.get("description")) for each in parts]
    texts += [key.replace("_", " ") for each in parts for key in each]
    zone = max(elsewhere, zone_in(texts))
    for each in moments:
        old, demand = each["format"], "aware" if zone else "naive"
        each["format"] = CustomFormat(old.name, old.build, *old.arguments[:-1], demand)
    settled = Settled(parts[0])  # the root
    settled.type_ = type_
    return settled, zone


def zones_demanded(document: object) -> set[object]:
    """By a type's times: "naive", "aware", an offset, or None where a zone is optional."""
    return {each for part in _dicts(document) for each in _demand_of(part.get("format"))}


def _may_have_zone(format_: object) -> bool:
    return None in _demand_of(format_)


def _demand_of(format_: object) -> tuple[object, ...]:
    if isinstance(format_, CustomFormat) and format_.name in ("time", "datetime"):
        return format_.arguments[-1:]
    return ()


def _dicts(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _dicts(each)

"""Keeps a model from making up a time zone.

Pydantic's `time` and `datetime` may have a zone or not. Small models add `Z` to a local time
whatever they are told, and that is another instant. So where nothing that the model is shown speaks
of a zone, it may write none.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from guided.chat.definitions import Tool
from guided.chat.readers import Reader
from guided.chat.tools import Tools
from guided.schema.constraint import JsonSchema
from guided.schema.load.source import is_type, load_document
from guided.schema.read.formats.format import CustomFormat

# Generous, since a match only leaves the choice to the model.
_SIGN = re.compile(
    r"\b(?:[ECMP]T|[A-Z]{1,2}[SD]T|[CEW]ES?T|(?:HK|SG|BR|IC|PK|EA|WA)T|MES?Z|MSK|WIB|Z)\b"
    r"|\dZ|:\d\d(?:\.\d+)? ?[-+\u2212]\d\d|[a-z]/[A-Z][a-z]|\b[A-Z][a-z]+ [Tt]ime\b"
    r"|(?i:\b(?:utc|gmt|zulu|tz|[ecmp][sd]t|ces?t)\b|time.?zone|offset|3339)"
)
_OPTIONS = ("whitespace", "undeclared_keys", "property_order", "lenient", "documents")


def speaks_of_a_zone(text: str) -> bool:
    return _SIGN.search(text) is not None


class _Local(Reader):
    def __init__(self, reader: Reader, constraint: JsonSchema) -> None:
        super().__init__(constraint)
        self._reader = reader

    def read(self, text: str) -> Any:
        return self._reader.read(text)

    def read_start(self, text: str) -> Any:
        return self._reader.read_start(text)


def with_local_times(reader: Reader) -> Reader:
    """A moment whose zone may be left out has none, unless the schema's own words speak of one."""
    wanted = reader.constraint
    if isinstance(wanted, JsonSchema) and (document := _local_document(wanted.schema)):
        options = {name: getattr(wanted, name) for name in _OPTIONS}
        return _Local(reader, JsonSchema(document, **options))
    if (
        isinstance(wanted, Tools)
        and (tools := list(map(_local_tool, wanted.tools))) != wanted.tools
    ):
        return Reader(wanted.with_tools(tools))
    return reader


def _local_tool(tool: Tool) -> Tool:
    shown = f"{tool.description} {tool.parameters}"
    document = "time'" in shown and not speaks_of_a_zone(shown) and _local_document(tool.schema)
    return replace(tool, schema=document) if document else tool


def _local_document(type_: object) -> object:
    """None if it would be no different."""
    parts = list(_dicts(document := load_document(type_))) if is_type(type_) else []
    moments = [each for each in parts if _may_have_zone(each.get("format"))]
    texts = [str(each.get("description")) for each in parts]
    texts += [key.replace("_", " ") for each in parts for key in each]
    if not moments or any(map(speaks_of_a_zone, texts)):
        return None
    for each in moments:
        old = each["format"]
        each["format"] = CustomFormat(old.name, old.build, *old.arguments[:-1], "naive")
    return document


def _may_have_zone(format_: object) -> bool:
    if not isinstance(format_, CustomFormat):
        return False
    return format_.name in ("time", "datetime") and format_.arguments[-1] is None


def _dicts(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _dicts(each)

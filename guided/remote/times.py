"""Keeps a server from forcing a zone on a time.

JSON Schema's `time` and `date-time` demand one. Python's types do not, and may forbid one.
"""

from __future__ import annotations

from typing import Any

from guided.chat.documents import mapped
from guided.chat.spellings import spelling_of_time
from guided.chat.time_zones import Settled, may_hold_time, zones_demanded
from guided.schema.load.source import is_type, load_document

_MINUTE = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_MINUTE}:[0-5][0-9](\.[0-9]{{1,6}})?"
_DATE = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_FORMATS = {"time": ("time", _TIME), "date-time": ("datetime", f"{_DATE}T{_TIME}")}


def with_local_times(document: dict[str, Any], enforced: object) -> dict[str, Any]:
    """`document` is the plain form of `enforced`. It gets patterns in place of those formats."""
    if not (may_hold_time(document) and (is_type(enforced) or isinstance(enforced, Settled))):
        return document
    demands = zones_demanded(load_document(enforced))
    if not demands & {None, "naive"}:
        return document
    demand, zone = ("naive", "") if demands == {"naive"} else (None, f"(Z|[+-]{_MINUTE})?")

    def changed(part: dict[str, Any]) -> dict[str, Any]:
        part = mapped(part, changed)
        if str(part.get("format")) in _FORMATS:
            name, pattern = _FORMATS[part.pop("format")]
            words = spelling_of_time(name, demand)
            part["pattern"] = f"^{pattern}{zone}$"
            part["description"] = f"{part.get('description', '')} ({words})".lstrip()
        return part

    return changed(document)

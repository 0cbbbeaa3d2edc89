"""UUIDs (RFC 4122) and JSON pointers (RFC 6901)."""

from __future__ import annotations

from guided.schema.read.formats.format import Format, exact, narrowed
from guided.schema.read.formats.hosts import HEX

_POINTER = "(/[^~]*(~[01][^~]*)*)?"
_NUMBER = r"(0|[1-9]\d*)"


def uuid() -> Format:
    return exact("-".join(f"{HEX}{{{digits}}}" for digits in (8, 4, 4, 4, 12)))


def json_pointer() -> Format:
    return exact(_POINTER)


def relative_json_pointer() -> Format:
    return narrowed(
        f"{_NUMBER}(#|{_POINTER})",
        f"{_NUMBER}([+-]{_NUMBER})?(#|{_POINTER})",
        "index adjustments such as 0+1, which only draft 2020-12 has, are left out",
    )

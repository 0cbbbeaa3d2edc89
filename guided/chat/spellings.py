"""How each format is spelt, in words.

A model that is not told copies the spelling in its input, and one that is given an example copies
the example.
"""

from __future__ import annotations

from typing import Any

from guided.schema.read.formats.format import CustomFormat

NUMBER = "a number, with no separators"
INTEGER = "an integer, with no separators"

_DATE = "a date in ISO 8601, as YYYY-MM-DD"
_MOMENTS = {
    "time": "a time on the 24-hour clock, as HH:MM:SS",
    "datetime": "a date and time in ISO 8601, as YYYY-MM-DDTHH:MM:SS",
}
_ZONE = "+HH:MM"
_OPTIONAL_ZONE = ", followed by the time zone only if one is given"
_DURATION = "a duration in ISO 8601: PT<hours>H<minutes>M<seconds>S, or P<days>D"
_UUID = "as 8-4-4-4-12 hexadecimal digits"
_NAMED_EMAIL = "a name and an email address, with the address in angle brackets"

# By the names of JSON Schema, of Pydantic's schemas, and of `schema/pydantic_types`.
SPELLINGS = {
    "date": _DATE,
    "time": _MOMENTS["time"] + _ZONE,
    "date-time": _MOMENTS["datetime"] + _ZONE,
    **dict.fromkeys(["duration", "timedelta"], _DURATION),
    **dict.fromkeys(["email", "idn-email"], "an email address"),
    "name-email": _NAMED_EMAIL,
    **dict.fromkeys(["hostname", "idn-hostname"], "a host name, with no scheme, port or path"),
    "ipv4": "an IPv4 address, as four numbers with dots between",
    "ipv6": "an IPv6 address, as hexadecimal groups with colons between",
    "ipvanyaddress": "an IP address, with no port",
    **{
        f"ipv{version}{kind}": f"an {name} {noun}, as <address>/<prefix length>"
        for version, name in (("4", "IPv4"), ("6", "IPv6"), ("any", "IP"))
        for kind, noun in (("interface", "address"), ("network", "network"))
    },
    **dict.fromkeys(
        ["uri", "iri", "URL", "multi-host-uri"], "a URL that begins with its scheme, with no spaces"
    ),
    **dict.fromkeys(["uri-reference", "iri-reference"], "a URL or a relative path, with no spaces"),
    "uri-template": "a URL template, with each variable in braces",
    "uuid": f"a UUID, {_UUID}",
    **{f"uuid{n}": f"a UUID of version {n}, {_UUID}" for n in range(1, 9)},
    "json-pointer": "a JSON pointer, as /<key>/<key>",
    "relative-json-pointer": "a relative JSON pointer, as <levels up>/<key>",
    "regex": "a regular expression",
    "base64": "Base64, with its padding",
    "base64url": "URL-safe Base64, with its padding",
    "hex": "bytes, as pairs of hexadecimal digits",
    "zoneinfo": "a time zone's name, as <Area>/<City>",
    "path": "a file path",
    **dict.fromkeys(["binary", "bytes", "password"], "string"),
    **dict.fromkeys(
        ["fraction", "Fraction"], "a fraction in a string, as <numerator>/<denominator>"
    ),
    "complex": "a complex number in a string, as <real>+<imaginary>j",
    "ByteSize": "a size in a string, as a number and then B, kB, MB, GB or TB",
    "Json": "JSON text within a string",
    "int": INTEGER,
    **dict.fromkeys(["float", "Decimal"], NUMBER),
}


def spelling_of(format_: object) -> str | None:
    """None for a format that guided does not enforce, or that changes no spelling."""
    if not isinstance(format_, CustomFormat):
        return SPELLINGS.get(format_) if isinstance(format_, str) else None
    name, arguments = format_.name, format_.arguments
    if name in _MOMENTS and arguments[0] == name:
        return spelling_of_time(name, arguments[-1])
    if name == "email" and arguments[0] is not None:
        return _NAMED_EMAIL
    if name == "pattern":
        return f"a string matching {arguments[0]}"
    return SPELLINGS.get(name) if name not in _MOMENTS else None


def spelling_of_time(name: str, zone: object) -> str:
    return _MOMENTS[name] + _zone(zone)


def _zone(demand: Any) -> str:
    if isinstance(demand, int):
        hours, minutes = divmod(abs(demand) // 60, 60)
        return f"{'-' if demand < 0 else '+'}{hours:02}:{minutes:02}"
    return {None: _OPTIONAL_ZONE, "aware": _ZONE}.get(demand, "")

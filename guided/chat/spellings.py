"""How each format is spelt, in words. A model that is not told copies the spelling in its input."""

from __future__ import annotations

from guided.schema.read.formats.format import CustomFormat

NUMBER = "a number, with no separators"
INTEGER = "an integer, with no separators"

_DATE = "a date, as YYYY-MM-DD"
_MOMENTS = {
    "time": "a time on the 24-hour clock, as HH:MM:SS",
    "datetime": "a date and a time on the 24-hour clock, as YYYY-MM-DDTHH:MM:SS",
}
_ZONE = " and then Z or an offset such as +02:00"
_DURATION = "a duration in ISO 8601, such as PT5M or PT1H30M or P2D"
_UUID = "as 8-4-4-4-12 hexadecimal digits"
_NAMED_EMAIL = "a name and an email address, as Name <name@example.com>"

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
        f"ipv{version}{kind}": f"an {name} {noun}, as ADDRESS/PREFIX_LENGTH"
        for version, name in (("4", "IPv4"), ("6", "IPv6"), ("any", "IP"))
        for kind, noun in (("interface", "address"), ("network", "network"))
    },
    **dict.fromkeys(
        ["uri", "iri", "URL", "multi-host-uri"], "a URL that begins with its scheme, with no spaces"
    ),
    **dict.fromkeys(["uri-reference", "iri-reference"], "a URL or a relative path, with no spaces"),
    "uri-template": "a URL template, such as /users/{id}",
    "uuid": f"a UUID, {_UUID}",
    **{f"uuid{n}": f"a UUID of version {n}, {_UUID}" for n in range(1, 9)},
    "json-pointer": "a JSON pointer, such as /items/0",
    "relative-json-pointer": "a relative JSON pointer, such as 1/name",
    "regex": "a regular expression",
    "base64": "Base64, with its padding",
    "base64url": "URL-safe Base64, with its padding",
    "hex": "bytes, as pairs of hexadecimal digits",
    "zoneinfo": "a time zone's name, such as Europe/Paris",
    "path": "a file path",
    **dict.fromkeys(["binary", "bytes", "password"], "string"),
    **dict.fromkeys(["fraction", "Fraction"], "a fraction in a string, such as 3/4"),
    "complex": "a complex number in a string, such as 1+2j",
    "ByteSize": "a size with its unit, such as 1.5MB",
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
        return _MOMENTS[name] + _zone(arguments[-1])
    if name == "email" and arguments[0] is not None:
        return _NAMED_EMAIL
    if name == "pattern":
        return f"a string matching {arguments[0]}"
    return SPELLINGS.get(name) if name not in _MOMENTS else None


def _zone(demand: object) -> str:
    """A zone that may be left out goes unmentioned, or the model would make one up."""
    if isinstance(demand, int):
        hours, minutes = divmod(abs(demand) // 60, 60)
        return f"{'-' if demand < 0 else '+'}{hours:02}:{minutes:02}"
    return _ZONE if demand == "aware" else ""

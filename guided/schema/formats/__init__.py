"""The formats that JSON Schema defines, as terms without lookarounds."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from guided.schema.formats import hosts, identifiers, mail, regexes, times, uris
from guided.schema.formats.format import Format

__all__ = ["FORMAT_NAMES", "Format", "find_format"]

_BUILDERS: dict[str, Callable[[], Format]] = {
    "date-time": times.date_time,
    "date": times.date,
    "time": times.time,
    "duration": times.duration,
    "email": mail.email,
    "idn-email": mail.idn_email,
    "hostname": hosts.hostname,
    "idn-hostname": hosts.idn_hostname,
    "ipv4": hosts.ipv4,
    "ipv6": hosts.ipv6,
    "uri": uris.uri,
    "uri-reference": uris.uri_reference,
    "iri": uris.iri,
    "iri-reference": uris.iri_reference,
    "uri-template": uris.uri_template,
    "uuid": identifiers.uuid,
    "json-pointer": identifiers.json_pointer,
    "relative-json-pointer": identifiers.relative_json_pointer,
    "regex": regexes.regex,
}
FORMAT_NAMES = tuple(_BUILDERS)


def find_format(name: str) -> Format | None:
    """None for a name that the specification does not define."""
    return _built(name) if name in _BUILDERS else None


@cache
def _built(name: str) -> Format:
    return _BUILDERS[name]()

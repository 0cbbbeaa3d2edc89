"""The formats that JSON Schema defines and those that Pydantic adds, as terms."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache

from guided.schema.read.formats import extensions, hosts, identifiers, mail, regexes, times, uris
from guided.schema.read.formats.format import CustomFormat, Format
from guided.util.memo import TERMS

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
_ALL_BUILDERS = _BUILDERS | extensions.BUILDERS


def find_format(name: object) -> Format | None:
    """None for a name that is unknown."""
    if isinstance(name, CustomFormat):
        return _custom(name)
    return _built(name) if isinstance(name, str) and name in _ALL_BUILDERS else None


@lru_cache(maxsize=256)
def _custom(custom: CustomFormat) -> Format:
    return custom.build(*custom.arguments)


TERMS.cleaners.append(_custom.cache_clear)


@cache
def _built(name: str) -> Format:
    return _ALL_BUILDERS[name]()

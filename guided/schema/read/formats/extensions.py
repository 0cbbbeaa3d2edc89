"""The formats that Pydantic names in its schemas, and that the specification does not define."""

from __future__ import annotations

import zoneinfo
from collections.abc import Callable
from functools import partial

from guided.errors import ConstraintError
from guided.regex.kinds import ANY_TEXT, Term
from guided.regex.lowering import pattern_term
from guided.regex.terms import either, literal
from guided.schema.read.formats import encodings, mail, networks, urls
from guided.schema.read.formats.format import Format, extension
from guided.schema.read.formats.hosts import HEX

FRACTION = r"-?\d{1,40}(/[1-9]\d{0,39}|\.\d{1,40})?"


def _uuid(version: int) -> Format:
    pattern = f"{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-[89ABab]{HEX}{{3}}-{HEX}{{12}}"
    return extension(pattern_term(pattern))


def _zoneinfo() -> Format:
    # `localtime` is a link that only some machines have.
    names = sorted(zoneinfo.available_timezones() - {"localtime"})
    if not names:
        raise ConstraintError("this machine has no time zone database: pip install tzdata")
    return extension(either(*map(literal, names)))


def _any_of(*builders: Callable[[], Term]) -> Callable[[], Format]:
    return lambda: extension(either(*[build() for build in builders]))


BUILDERS: dict[str, Callable[[], Format]] = {
    **{f"uuid{version}": partial(_uuid, version) for version in range(1, 9)},
    "ipvanyaddress": _any_of(networks.ipv4_address, networks.ipv6_address),
    "ipv4interface": _any_of(networks.ipv4_interface),
    "ipv6interface": _any_of(networks.ipv6_interface),
    "ipvanyinterface": _any_of(networks.ipv4_interface, networks.ipv6_interface),
    "ipv4network": _any_of(networks.ipv4_network),
    "ipv6network": _any_of(networks.ipv6_network),
    "ipvanynetwork": _any_of(networks.ipv4_network, networks.ipv6_network),
    "base64": _any_of(partial(encodings.base64, encodings.STANDARD)),
    "base64url": _any_of(partial(encodings.base64, encodings.URL_SAFE)),
    "multi-host-uri": _any_of(partial(urls.url, None, True, True, "ascii")),
    "fraction": _any_of(partial(pattern_term, FRACTION)),
    "name-email": partial(mail.deliverable, ""),
    "zoneinfo": _zoneinfo,
    **dict.fromkeys(["binary", "password", "path"], partial(extension, ANY_TEXT)),
}

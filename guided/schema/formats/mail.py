"""Mail addresses: the `Mailbox` of RFC 5321, and as RFC 6531 extends it."""

from __future__ import annotations

from guided.schema.formats.format import Format, exact, narrowed
from guided.schema.formats.hosts import (
    ALPHANUMERIC,
    NON_ASCII,
    UNICODE_LABEL_LOSS,
    dotted,
    ipv6_pattern,
    unicode_label,
)

_LABEL = f"[{ALPHANUMERIC}]+(-+[{ALPHANUMERIC}]+)*"
# Unlike an address in a URI, one in a mailbox may have leading zeros.
_NUMBER = r"(25[0-5]|2[0-4]\d|[01]?\d?\d)"
_IPV4 = rf"{_NUMBER}(\.{_NUMBER}){{3}}"


def email() -> Format:
    return exact(_mailbox("", _LABEL))


def idn_email() -> Format:
    return narrowed(
        _mailbox(NON_ASCII, f"({_LABEL}|{unicode_label()})"),
        _mailbox(NON_ASCII, f"[{ALPHANUMERIC}{NON_ASCII}-]+"),
        f"in the domain, {UNICODE_LABEL_LOSS}",
    )


def _mailbox(more_letters: str, label: str) -> str:
    atom = f"[{ALPHANUMERIC}{more_letters}!#$%&'*+/=?^_`{{|}}~-]+"
    quoted = rf'"([ !#-\[\]-~{more_letters}]|\\[ -~])*"'
    address = rf"\[({_IPV4}|(?ai:IPv6):{ipv6_pattern(_IPV4, most_written=6)})\]"
    return f"({dotted(atom)}|{quoted})@({dotted(label)}|{address})"

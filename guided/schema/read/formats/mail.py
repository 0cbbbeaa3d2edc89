"""Mail addresses: the `Mailbox` of RFC 5321, and as RFC 6531 extends it."""

from __future__ import annotations

from guided.regex import terms
from guided.regex.lowering import pattern_term
from guided.schema.read.formats.format import Format, extension, narrowed
from guided.schema.read.formats.hosts import (
    ALPHANUMERIC,
    NON_ASCII,
    UNICODE_LABEL_LOSS,
    ascii_label,
    dotted,
    ipv6_pattern,
    unicode_label,
)

_LABEL = f"[{ALPHANUMERIC}]+(-+[{ALPHANUMERIC}]+)*"
# Unlike an address in a URI, one in a mailbox may have leading zeros.
_NUMBER = r"(25[0-5]|2[0-4]\d|[01]?\d?\d)"
_IPV4 = rf"{_NUMBER}(\.{_NUMBER}){{3}}"
_SIGNS = "!#$%&'*+/=?^_`{|}~-"
_MAX_BYTES = 254
# The domains of RFC 6761 and its successors, which no mail reaches.
_SPECIAL_USE = "arpa|invalid|local|localhost|onion|test"
# Letters that normalising leaves alone: Latin, Greek, Cyrillic, kana, Han and Hangul.
_LETTERS = (
    r"\xc0-\xd6\xd8-\xf6\xf8-\u0131\u0134-\u013e\u0141-\u0148\u014a-\u017e\u0391-\u03a1\u03a3-\u03ce"
    r"\u0400-\u045f\u3041-\u3096\u30a1-\u30fa\u4e00-\u9fa5\uac00-\ud7a3"
)


def email() -> Format:
    label = f"[{ALPHANUMERIC}]+(-[{ALPHANUMERIC}]+)*"
    domain = rf"(({label}|(?i:xn)--{label})\.)+([{ALPHANUMERIC}]*[A-Za-z]|xn--{label})|localhost"
    return narrowed(
        f"{dotted(f'[{ALPHANUMERIC}{_SIGNS}]+')}@({domain})",
        _mailbox("", _LABEL),
        "the name is not quoted, and the domain is an everyday one with a dot, or localhost",
    )


def deliverable(name_signs: str | None = None) -> Format:
    """What the package email-validator takes, which is Pydantic's judge of an address.

    With `name_signs`, a name may come first, and hold those signs besides an address's own.
    """
    plain = rf"{dotted(f'[{ALPHANUMERIC}{_SIGNS}]+')}@({ascii_label()}\.)+[A-Za-z]{{2,63}}"
    # At three bytes a character, and 61 a label in Punycode, this is still short enough.
    international = terms.sequence(
        terms.both(
            pattern_term(dotted(f"[{ALPHANUMERIC}{_LETTERS}{_SIGNS}]+")), pattern_term(".{,20}")
        ),
        pattern_term(rf"@({unicode_label()}\.){{1,2}}{unicode_label(digits='')}"),
    )
    special = pattern_term(rf"(?i).*\.({_SPECIAL_USE})")
    term = terms.both(terms.either(pattern_term(plain), international), terms.negation(special))
    if name_signs is not None:
        word = f"[{ALPHANUMERIC}{_LETTERS}{name_signs}{_SIGNS}]+"
        name = pattern_term(rf'({word}( {word})*|"[ !#-;=?-\[\]-~{_LETTERS}]+") <')
        term = terms.either(term, terms.sequence(name, term, terms.literal(">")))
    loss = "no label starts with xn--, and an address beyond ASCII is short and in a common script"
    return extension(term, loss, _MAX_BYTES)


def idn_email() -> Format:
    return narrowed(
        _mailbox(NON_ASCII, f"({_LABEL}|{unicode_label()})"),
        _mailbox(NON_ASCII, f"[{ALPHANUMERIC}{NON_ASCII}-]+"),
        f"in the domain, {UNICODE_LABEL_LOSS}",
    )


def _mailbox(more_letters: str, label: str) -> str:
    atom = f"[{ALPHANUMERIC}{more_letters}{_SIGNS}]+"
    quoted = rf'"([ !#-\[\]-~{more_letters}]|\\[ -~])*"'
    address = rf"\[({_IPV4}|(?ai:IPv6):{ipv6_pattern(_IPV4, most_written=6)})\]"
    return f"({dotted(atom)}|{quoted})@({dotted(label)}|{address})"

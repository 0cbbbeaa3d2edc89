"""Host names (RFC 1123, RFC 5890) and IP addresses (RFC 2673, RFC 4291)."""

from __future__ import annotations

import unicodedata

from guided.schema.read.formats.format import Format, exact, narrowed

ALPHANUMERIC = "A-Za-z0-9"
HEX = "[0-9A-Fa-f]"
NON_ASCII = r"\x80-\U0010ffff"

_MAX_LABEL = 63
_MAX_NAME = 253
# Punycode spends at most five letters on a character below U+D800, but for two of six in a label
# this long. So with `xn--` it takes no more than _MAX_ENCODED_LABEL, and four of those fit a name.
MAX_UNICODE_LABEL = 11
_MAX_ENCODED_LABEL = 61
_MAX_ENCODED_LABELS = 4

# Latin, Greek and Cyrillic, of which IDNA takes the small letters that normalising leaves alone.
_CASED_BLOCKS = (range(0xE0, 0x250), range(0x3AC, 0x3CF), range(0x430, 0x460), range(0x48A, 0x500))
_SHARP_S_AND_FINAL_SIGMA = r"\xdf\u03c2"
_KANA_HAN_AND_HANGUL = r"\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fa5\uac00-\ud7a3"

UNICODE_LABEL_LOSS = (
    f"labels that are not ASCII have at most {MAX_UNICODE_LABEL} characters, in lowercase Latin, "
    "Greek or Cyrillic, or in kana, Han or Hangul"
)

_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"


def ipv6_pattern(ipv4: str = IPV4, most_written: int = 7) -> str:
    """At most `most_written` groups stand around a `::`, and `ipv4` counts as two."""
    group = f"{HEX}{{1,4}}"
    forms = [f"({group}:){{6}}({group}:{group}|{ipv4})"]
    for before in range(most_written + 1):
        room = most_written - before
        endings = [""]
        if room >= 1:
            endings.append(f"({group}:){{0,{room - 1}}}{group}")
        if room >= 2:
            endings.append(f"({group}:){{0,{room - 2}}}{ipv4}")
        forms.append(f"{':'.join([group] * before)}::({'|'.join(endings)})")
    return f"({'|'.join(forms)})"


def ipv4() -> Format:
    return exact(IPV4)


def ipv6() -> Format:
    return exact(ipv6_pattern())


def hostname() -> Format:
    def rest(read: int) -> str:
        return _label_ending(ALPHANUMERIC, _MAX_LABEL - read)

    # Whether an `xn--` label is valid depends on what its Punycode decodes to.
    label = (
        f"([A-WYZa-wyz0-9]{rest(1)}?"
        f"|[Xx]([A-MO-Za-mo-z0-9]{rest(2)}?|-{rest(2)}"
        f"|[Nn]([{ALPHANUMERIC}]{rest(3)}?|-[{ALPHANUMERIC}]{rest(4)}?)?)?)"
    )
    return narrowed(
        dotted(label),
        dotted(f"[{ALPHANUMERIC}]{rest(1)}?"),
        "labels that start with xn-- are left out",
        _MAX_NAME,
    )


def idn_hostname() -> Format:
    label = f"({_unreserved_label(ALPHANUMERIC, _MAX_ENCODED_LABEL)}|{unicode_label()})"
    return narrowed(
        dotted(ascii_label()) + rf"|{label}(\.{label}){{0,{_MAX_ENCODED_LABELS - 1}}}",
        dotted(f"[{ALPHANUMERIC}{NON_ASCII}-]+"),
        f"{UNICODE_LABEL_LOSS}, in names of at most {_MAX_ENCODED_LABELS} labels; "
        "labels that start with xn-- are left out",
        _MAX_NAME,
    )


def ascii_label() -> str:
    return _unreserved_label(ALPHANUMERIC, _MAX_LABEL)


def dotted(part: str) -> str:
    return rf"{part}(\.{part})*"


def unicode_label(digits: str = "0-9") -> str:
    """Left-to-right letters that need no context: IDNA's other rules cannot apply to them."""
    small = "".join(
        char
        for block in _CASED_BLOCKS
        for char in map(chr, block)
        if char.islower() and unicodedata.normalize("NFKC", char.casefold()) == char
    )
    letters = f"a-z{digits}{small}{_SHARP_S_AND_FINAL_SIGMA}{_KANA_HAN_AND_HANGUL}"
    return _unreserved_label(letters, MAX_UNICODE_LABEL)


def _unreserved_label(letters: str, most: int) -> str:
    """IDNA reserves the labels that have hyphens both third and fourth."""
    letter = f"[{letters}]"
    from_third = (
        f"({letter}{_label_ending(letters, most - 3)}?"
        f"|-{letter}{_label_ending(letters, most - 4)}?)"
    )
    return f"{letter}({letter}|[{letters}-]{from_third})?"


def _label_ending(letters: str, most: int) -> str:
    return f"([{letters}-]{{0,{most - 1}}}[{letters}])"

"""Which of the bytes that are allowed make for a text that a person can read."""

from __future__ import annotations

import random
import string
from collections.abc import Collection, Sequence

_WORDS = (
    b"amber apple badge bird blue bread cedar city cloud coral dawn delta echo elm fern field fox "
    b"garden green harbor hill iris ivy jade kite lake lemon light maple moon north oak ocean "
    b"olive paper pearl quiet rain red river sand silver stone sun tiger tulip valley wind zebra"
).split()

_BLANKS = frozenset(b" \t\n\r")
_CLOSERS = frozenset([b")", b"]", b"}", b";", b":"])
_LOWER_CASE = frozenset(string.ascii_lowercase.encode())
_DIGITS = frozenset(string.digits.encode())
# Small, but never zero: some constraints leave nothing else.
_RARE = 0.001
# Against 1 for a comma. At even odds, an object's later keys would hardly ever show.
_OBJECT_END = 0.3
# More first bytes than a few scripts have mean "any character", and most of those are obscure.
_MANY_LEAD_BYTES = 16


def spells_words(group: Collection[int]) -> bool:
    """Whether a set of bytes leaves room for free text. A few letters may lead elsewhere."""
    return len(_LOWER_CASE.intersection(group)) >= 20


def pick_word(rng: random.Random) -> bytes:
    return rng.choice(_WORDS)


def pick_byte(group: Sequence[int], rng: random.Random) -> int:
    """Pick among bytes that the constraint treats alike."""
    return rng.choices(group, [_plainness(byte) for byte in group])[0]


def weigh_literal(literal: bytes, previous: bytes, branches: int) -> float:
    if literal == b"}" and branches <= 2:
        return _OBJECT_END
    if literal in _CLOSERS:
        return weigh_closing(branches)
    return _weigh_blank(literal[0], previous) if _BLANKS.issuperset(literal) else 1.0


def weigh_groups(groups: Sequence[Sequence[int]], previous: bytes) -> list[float]:
    """Weigh the transitions of a lexer state. Each is a group of bytes with the same target."""
    is_open = sum(byte >= 0xC2 for group in groups for byte in group) > _MANY_LEAD_BYTES
    has_words = any(map(spells_words, groups))
    # Beside free text, a line break of its own is how a comment or a line ends.
    return [
        1.0 if has_words and list(group) == [ord("\n")] else _weigh_group(group, previous, is_open)
        for group in groups
    ]


def weigh_closing(branches: int) -> float:
    """Beside a dozen operators, a bracket with an even chance would hardly ever be closed."""
    return max(1.0, branches / 2)


def _weigh_group(group: Sequence[int], previous: bytes, is_open: bool) -> float:
    if spells_words(group) or len(_DIGITS.intersection(group)) > 4:
        return 1.2 if previous.isalnum() else 6.0  # Few are empty, and few are long.
    if _BLANKS.issuperset(group):
        return max(_weigh_blank(byte, previous) for byte in group)
    if list(group) == [ord("}")]:
        return _OBJECT_END
    if group[0] >= 0x80:
        return _RARE if is_open else 1.0
    # A backslash is mostly JSON's other spelling of a character.
    return 1.0 if any(0x20 < byte < 0x7F and byte != ord("\\") for byte in group) else _RARE


def _weigh_blank(byte: int, previous: bytes) -> float:
    if previous.isspace() or not previous:
        return _RARE
    if byte != ord(" "):
        return 0.02
    return 30.0 if previous in b",:;" else 1.0 if previous.isalpha() else 0.05


def _plainness(byte: int) -> float:
    if byte >= 0x80 or chr(byte).isalnum():
        return 1.0
    return 0.1 if 0x20 <= byte < 0x7F else _RARE

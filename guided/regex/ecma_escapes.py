"""Escapes and bracketed classes as ECMA-262 has them, where they differ from Python's."""

from __future__ import annotations

import re

from guided.regex import charset, escapes, lookalikes
from guided.regex.charset import CODE_POINTS, CharSet
from guided.regex.escapes import BACKREFERENCE
from guided.regex.syntax import error_at
from guided.regex.unicode import shorthand_class
from guided.work import tick

LINE_BREAKS = charset.from_text("\n\r\u2028\u2029")

_SPACES = charset.union(
    LINE_BREAKS,
    charset.from_text("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff"),
    CharSet((0x2000, 0x200B)),
)
_SHORTHANDS = {letter: shorthand_class(letter, False) for letter in "dDwW"} | {
    "s": _SPACES,
    "S": charset.complement(_SPACES),
}
_SURROGATE_PAIR = re.compile(r"\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_BRACED_CODE_POINT = re.compile(r"\\[ux]\{([0-9a-fA-F]+)\}")
_CONTROL = re.compile(r"\\c([A-Za-z])")
# Browsers read any unknown escape as its letter. These are the letters that mean nothing else
# in Python, PCRE or Java, so that the browsers' reading is the only one.
_PLAIN_LETTERS = frozenset("ijmqyFIJMOTY")


def read_escape(
    pattern: str, start: int, flags: int, in_class: bool = False
) -> tuple[str | CharSet, int]:
    """One character or a set of them, and the offset after the escape."""
    letter = pattern[start + 1 : start + 2]
    if letter in _SHORTHANDS:
        return _SHORTHANDS[letter], start + 2
    if letter in _PLAIN_LETTERS:
        return letter, start + 2
    if letter == "k":
        raise error_at(pattern, start, BACKREFERENCE)
    if control := _CONTROL.match(pattern, start):
        return chr(ord(control[1]) % 32), control.end()
    if pair := _SURROGATE_PAIR.match(pattern, start):
        return bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"), pair.end()
    if braced := _BRACED_CODE_POINT.match(pattern, start):
        if int(braced[1], 16) >= CODE_POINTS:
            raise error_at(pattern, start, "there is no code point above U+10FFFF")
        return chr(int(braced[1], 16)), braced.end()
    return escapes.read_escape(pattern, start, flags, in_class)


def read_class(pattern: str, start: int, flags: int) -> tuple[CharSet, int]:
    """The first bracket closes a class, so `[]` is empty and `[^]` is every character."""
    lookalikes.check_class(pattern, start)
    negated = pattern.startswith("^", start + 1)
    first = offset = start + 1 + negated
    spans: list[tuple[int, int]] = []
    named_sets: set[CharSet] = set()
    while not pattern.startswith("]", offset):
        tick()
        if offset == len(pattern):
            raise error_at(pattern, start, "this character class is never closed")
        lookalikes.check_member(pattern, offset, offset == first)
        low, end = _read_member(pattern, offset, flags)
        members = [low]
        if pattern.startswith("-", end) and pattern[end + 1 : end + 2] not in ("]", ""):
            lookalikes.check_range(pattern, low, end)
            high, end = _read_member(pattern, end + 1, flags)
            if isinstance(low, str) and isinstance(high, str):
                if low > high:
                    raise error_at(pattern, offset, "this range runs backwards")
                spans.append((ord(low), ord(high) + 1))
            else:
                # Beside a set, as in `[\w-.]`, browsers take the hyphen for a member.
                members += ("-", high)
        for member in members:
            if isinstance(member, str):
                spans.append((ord(member), ord(member) + 1))
            else:
                named_sets.add(member)
        offset = end
    return escapes.class_of(spans, named_sets, flags, negated), offset + 1


def _read_member(pattern: str, offset: int, flags: int) -> tuple[str | CharSet, int]:
    if pattern[offset] == "\\":
        return read_escape(pattern, offset, flags, in_class=True)
    return pattern[offset], offset + 1

"""Bytes within a string: as Base64 (RFC 4648), as hexadecimal digits, or as UTF-8."""

from __future__ import annotations

import string
from collections import defaultdict

from guided.fsm.language import UNBOUNDED
from guided.regex import charset, terms
from guided.regex.charset import CharSet
from guided.regex.kinds import Term
from guided.regex.lowering import pattern_term
from guided.regex.terms import either, repeat, sequence
from guided.schema.read.formats.hosts import HEX

STANDARD, URL_SAFE = "+/", "-_"

_CONTINUATION = range(0x80, 0xC0)
# For each first byte of a character in UTF-8, the ranges of the bytes that must follow it.
_FOLLOWERS: dict[int, tuple[range, ...]] = {
    **dict.fromkeys(range(0x80), ()),
    **dict.fromkeys(range(0xC2, 0xE0), (_CONTINUATION,)),
    **dict.fromkeys(range(0xE1, 0xF0), (_CONTINUATION,) * 2),
    **dict.fromkeys(range(0xF1, 0xF4), (_CONTINUATION,) * 3),
    0xE0: (range(0xA0, 0xC0), _CONTINUATION),
    0xED: (range(0x80, 0xA0), _CONTINUATION),
    0xF0: (range(0x90, 0xC0), _CONTINUATION, _CONTINUATION),
    0xF4: (range(0x80, 0x90), _CONTINUATION, _CONTINUATION),
}
_WIDTHS = [(0, 0x80), (0x80, 0x800), (0x800, 0x10000), (0x10000, charset.CODE_POINTS)]


def base64(signs: str, least: int = 0, most: int = UNBOUNDED) -> Term:
    """Of so many bytes. Strict decoders want the padding, and no stray bits before it."""
    digit = f"[A-Za-z0-9\\{signs[0]}{signs[1]}]"
    endings = ["", f"{digit}[AQgw]==", f"{digit}{{2}}[AEIMQUYcgkosw048]="]
    group = pattern_term(f"{digit}{{4}}")
    return either(
        *[
            sequence(
                repeat(group, (least - n + 2) // 3, most if most == UNBOUNDED else (most - n) // 3),
                pattern_term(ending),
            )
            for n, ending in enumerate(endings)
        ]
    )


def base64_of_text(signs: str) -> Term:
    """A state is the ranges that the next bytes must lie in, and the bits not yet in a byte."""
    alphabet = string.ascii_uppercase + string.ascii_lowercase + string.digits + signs
    states: list[tuple[tuple[range, ...], str]] = [((), "")]
    numbers = {states[0]: 0}
    transitions = []
    for awaited, bits in states:
        row = defaultdict(list)
        for value, char in enumerate(alphabet):
            following: tuple[range, ...] | None = awaited
            if len(pending := f"{bits}{value:06b}") >= 8:
                byte, pending = int(pending[:8], 2), pending[8:]
                if awaited:
                    following = awaited[1:] if byte in awaited[0] else None
                else:
                    following = _FOLLOWERS.get(byte)
            if following is not None:
                if (state := (following, pending)) not in numbers:
                    numbers[state] = len(states)
                    states.append(state)
                row[numbers[state]].append(char)
        transitions.append([(charset.from_text(chars), target) for target, chars in row.items()])
    padding, end = charset.from_text("="), len(transitions)
    transitions[numbers[(), "00"]].append((padding, end))
    transitions[numbers[(), "0000"]].append((padding, end + 1))
    return terms.automaton([*transitions, [], [(padding, end)]], [0, end], 0)


def hexadecimal(least: int, most: int) -> Term:
    return repeat(pattern_term(HEX * 2), least, most)


def utf8(least: int, most: int) -> Term:
    """The texts of so many bytes. A state is the number of bytes so far."""
    last = least if most == UNBOUNDED else most
    transitions = [
        [
            (CharSet(span), min(size + width, last))
            for width, span in enumerate(_WIDTHS, 1)
            if size + width <= most
        ]
        for size in range(last + 1)
    ]
    return terms.automaton(transitions, range(least, last + 1), 0)

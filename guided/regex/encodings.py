"""How one character is written in bytes: as UTF-8, or as inside a JSON string.

A spelling is a small automaton that reads one character and tells which class it is in. With
the classes `[a-z]` and `[é]`, 0x61 leads to class 0, and 0xC3 then 0xA9 to class 1. Many terms
divide the characters in the same way, so they share one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

from guided.regex import charset
from guided.regex.charset import CharSet

Target: TypeAlias = "int | Spelling"  # a class number, or more bytes to read
Spans: TypeAlias = "tuple[tuple[int, int, Target], ...]"  # sorted (start, stop, target)

# Per length of encoding: the first code point, the end, and the bits that mark the lead byte.
_UTF8_FORMS = ((0, 0x80, 0), (0x80, 0x800, 0xC0), (0x800, 0x10000, 0xE0), (0x10000, 0x110000, 0xF0))

_SHORT_ESCAPES = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
_UNESCAPED = ((0x20, ord('"')), (ord('"') + 1, ord("\\")), (ord("\\") + 1, charset.CODE_POINTS))


class Spelling:
    """`byte` leads to `targets[table[byte] - 1]`, and nowhere if the table holds 0."""

    __slots__ = ("classes", "table", "targets")

    def __init__(self, transitions: Sequence[tuple[int, int, Target]]) -> None:
        table = bytearray(256)
        numbers: dict[Target, int] = {}
        for start, stop, target in transitions:
            number = numbers.setdefault(target, len(numbers) + 1)
            table[start:stop] = bytes([number]) * (stop - start)
        self.table = bytes(table)
        self.targets = tuple(numbers)
        reachable: set[int] = set()
        for target in self.targets:
            reachable.update(target.classes if isinstance(target, Spelling) else (target,))
        self.classes: tuple[int, ...] = tuple(sorted(reachable))


class Encoding(NamedTuple):
    """A way to write text, and the byte that must follow it, if any."""

    spell: Callable[[tuple[CharSet, ...]], Spelling]
    closer: int | None = None


def _spans(classes: tuple[CharSet, ...]) -> Spans:
    return tuple(
        sorted(
            (start, stop, number)
            for number, members in enumerate(classes)
            for start, stop in charset.ranges(members)
        )
    )


def _clip(spans: Spans, low: int, high: int) -> Spans:
    return tuple(
        (max(start, low), min(stop, high), target)
        for start, stop, target in spans
        if start < high and stop > low
    )


def _by_leading_digit(spans: Spans, bits: int) -> Iterator[tuple[int, int, Spans]]:
    """Runs of leading digits, each with the spans of the `bits` that follow."""
    size = 1 << bits
    split: dict[int, list[tuple[int, int, Target]]] = {}
    for start, stop, target in spans:
        whole_start, whole_stop = -(-start // size), stop // size
        if whole_start < whole_stop:
            yield whole_start, whole_stop, ((0, size, target),)
        for digit in {start // size, (stop - 1) // size}:
            if not whole_start <= digit < whole_stop:
                base = digit * size
                piece = (max(start - base, 0), min(stop - base, size), target)
                split.setdefault(digit, []).append(piece)
    for digit, pieces in split.items():
        yield digit, digit + 1, tuple(pieces)


@lru_cache(maxsize=256)
def _continuation(spans: Spans, count: int) -> Target:
    if count == 0:
        return spans[0][2]
    return Spelling(
        [
            (0x80 + start, 0x80 + stop, _continuation(rest, count - 1))
            for start, stop, rest in _by_leading_digit(spans, 6 * (count - 1))
        ]
    )


def _utf8_transitions(spans: Spans) -> list[tuple[int, int, Target]]:
    return [
        (mark + start, mark + stop, _continuation(rest, count))
        for count, (low, high, mark) in enumerate(_UTF8_FORMS)
        for start, stop, rest in _by_leading_digit(_clip(spans, low, high), 6 * count)
    ]


@lru_cache(maxsize=256)
def spell_utf8(classes: tuple[CharSet, ...]) -> Spelling:
    return Spelling(_utf8_transitions(_spans(classes)))


@lru_cache(maxsize=256)
def _hex_digits(spans: Spans, count: int) -> Target:
    if count == 0:
        return spans[0][2]
    transitions = []
    for start, stop, rest in _by_leading_digit(spans, 4 * (count - 1)):
        target = _hex_digits(rest, count - 1)
        for digit in range(start, stop):
            transitions += [(byte, byte + 1, target) for byte in b"%x%X" % (digit, digit)]
    return Spelling(transitions)


def _after(byte: int, target: Target) -> Spelling:
    return Spelling([(byte, byte + 1, target)])


@lru_cache(maxsize=128)
def _low_surrogate(spans: Spans) -> Spelling:
    units = tuple((0xDC00 + start, 0xDC00 + stop, target) for start, stop, target in spans)
    return _after(ord("\\"), _after(ord("u"), _hex_digits(units, 4)))


@lru_cache(maxsize=256)
def _spell_json(numbered: tuple[tuple[int, int], ...], classes: tuple[CharSet, ...]) -> Spelling:
    """Only the `numbered` ranges get a `\\u` escape. A surrogate comes only as half of a pair."""
    spans = _spans(classes)
    transitions = _utf8_transitions(
        tuple(span for bounds in _UNESCAPED for span in _clip(spans, *bounds))
    )
    escapes = [
        (letter, letter + 1, target)
        for letter, char in _SHORT_ESCAPES.items()
        for start, stop, target in spans
        if start <= char < stop
    ]
    first_high = 0xD800 - (0x10000 >> 10)
    pairs = [
        (first_high + start, first_high + stop, _low_surrogate(rest))
        for start, stop, rest in _by_leading_digit(_clip(spans, 0x10000, charset.CODE_POINTS), 10)
    ]
    singles = [span for bounds in numbered for span in _clip(spans, *bounds)]
    if units := tuple(sorted([*singles, *pairs], key=lambda span: span[0])):
        escapes.append((ord("u"), ord("u") + 1, _hex_digits(units, 4)))
    if escapes:
        transitions.append((ord("\\"), ord("\\") + 1, Spelling(escapes)))
    return Spelling(transitions)


UTF8 = Encoding(spell_utf8)
JSON_STRING = Encoding(partial(_spell_json, ((0, 0x10000),)), closer=ord('"'))
# Under a pattern, a model that is denied a character would reach for `\u00`, and then guess.
PLAIN_JSON_STRING = Encoding(partial(_spell_json, ((0, 0x20), (0x7F, 0x10000))), closer=ord('"'))

"""Sets of code points, as sorted ranges."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NewType

from guided.util.memo import TERMS

# The boundaries of half-open ranges, flat: (48, 58, 65, 91) is [0-9A-Z].
# A plain tuple hashes quickly, and the garbage collector does not trace it.
CharSet = NewType("CharSet", tuple[int, ...])

CODE_POINTS = 0x110000
NO_CHARS = CharSet(())
# Surrogates are not characters: UTF-8 cannot spell them.
ALL_CHARS = CharSet((0, 0xD800, 0xE000, CODE_POINTS))
CASES = CharSet((ord("A"), ord("Z") + 1)), CharSet((ord("a"), ord("z") + 1))


def from_ranges(spans: Iterable[tuple[int, int]]) -> CharSet:
    """The union of half-open ranges, in any order."""
    bounds: list[int] = []
    for start, stop in sorted(spans):
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], stop)
        elif start < stop:
            bounds += (start, stop)
    return CharSet(tuple(bounds))


def from_text(text: Iterable[str]) -> CharSet:
    return from_ranges((ord(char), ord(char) + 1) for char in text)


def ranges(chars: CharSet) -> Iterator[tuple[int, int]]:
    return zip(chars[::2], chars[1::2], strict=True)


def contains(chars: CharSet, code_point: int) -> bool:
    return bisect_right(chars, code_point) % 2 == 1


def size(chars: CharSet) -> int:
    return sum(chars[1::2]) - sum(chars[::2])


def union(*sets: CharSet) -> CharSet:
    return from_ranges(span for chars in sets for span in ranges(chars))


def complement(chars: CharSet) -> CharSet:
    """Every other code point, surrogates included."""
    bounds = chars[1:] if chars[:1] == (0,) else (0, *chars)
    return CharSet(bounds[:-1] if bounds[-1:] == (CODE_POINTS,) else (*bounds, CODE_POINTS))


def intersection(first: CharSet, second: CharSet) -> CharSet:
    return complement(union(complement(first), complement(second)))


def difference(chars: CharSet, removed: CharSet) -> CharSet:
    return complement(union(complement(chars), removed))


def partition(sets: frozenset[CharSet]) -> tuple[CharSet, ...]:
    """Split all characters into classes whose members none of `sets` tells apart."""
    return _partition(tuple(sorted(sets)))


@lru_cache(maxsize=1024)
def _partition(sets: tuple[CharSet, ...]) -> tuple[CharSet, ...]:
    toggles: dict[int, int] = {}
    for number, chars in enumerate((ALL_CHARS, *sets)):
        for bound in chars:
            toggles[bound] = toggles.get(bound, 0) ^ (1 << number)
    classes: dict[int, list[int]] = {}
    bounds = sorted(toggles)
    inside = 0
    for start, stop in pairwise(bounds):
        inside ^= toggles[start]
        if inside & 1:
            classes.setdefault(inside, []).extend((start, stop))
    return tuple(CharSet(tuple(members)) for members in classes.values())


TERMS.cleaners.append(_partition.cache_clear)

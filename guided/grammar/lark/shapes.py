"""What the shape of a pattern tells about how `re` matches it, without building an automaton."""

from __future__ import annotations

import math
from typing import NamedTuple

from guided.regex import charset
from guided.regex.charset import NO_CHARS, CharSet
from guided.regex.syntax import (
    Alternation,
    Anchor,
    Atomic,
    Lookaround,
    Node,
    OneOf,
    Place,
    Repeat,
    Sequence,
    Text,
    length_range,
)


class _Rest(NamedTuple):
    """Bounds on what is left to match, from some place in a pattern to its end."""

    first: CharSet
    shortest: int
    longest: float


class _MayStopEarlyError(Exception):
    pass


def never_stops_early(node: Node) -> bool:
    """Whether `re.match` is sure to take all of any text that the pattern matches in full."""
    try:
        _before(node, _Rest(NO_CHARS, 0, 0))
    except _MayStopEarlyError:
        return False
    return True


def _before(node: Node, rest: _Rest) -> _Rest:
    match node:
        case Text():
            size = len(node.text)
            return _Rest(_first(node), rest.shortest + size, rest.longest + size)
        case OneOf():
            return _Rest(node.chars, rest.shortest + 1, rest.longest + 1)
        case Sequence():
            for item in reversed(node.items):
                rest = _before(item, rest)
            return rest
        case Alternation():
            *preferred, others = [_before(option, rest) for option in node.options]
            for option in reversed(preferred):
                others = _choice(option, others)
            return others
        case Repeat():
            return _before_repeat(node, rest)
    raise _MayStopEarlyError


def _before_repeat(node: Repeat, rest: _Rest) -> _Rest:
    after = rest
    if node.most != 1:
        if length_range(node.body)[0] == 0:
            raise _MayStopEarlyError
        after = _Rest(charset.union(_first(node.body), rest.first), rest.shortest, math.inf)
    again = _before(node.body, after)
    if node.least == node.most:
        return again if node.least else rest
    either = _choice(rest, again) if node.lazy else _choice(again, rest)
    return again if node.least else either


def _first(node: Node) -> CharSet:
    match node:
        case Text():
            return charset.from_text(node.text[0])
        case OneOf():
            return node.chars
        case Repeat():
            return _first(node.body)
        case Alternation():
            return charset.union(*map(_first, node.options))
        case Sequence():
            found = NO_CHARS
            for item in node.items:
                found = charset.union(found, _first(item))
                if length_range(item)[0]:
                    break
            return found
    raise _MayStopEarlyError


def _choice(preferred: _Rest, other: _Rest) -> _Rest:
    """The fault to rule out is that `preferred` matches a proper prefix of a match of `other`."""
    if preferred.shortest < other.longest and (
        preferred.shortest == 0 or charset.intersection(preferred.first, other.first)
    ):
        raise _MayStopEarlyError
    return _Rest(
        charset.union(preferred.first, other.first),
        min(preferred.shortest, other.shortest),
        max(preferred.longest, other.longest),
    )


def reach(node: Node, behind: bool) -> float:
    """How many characters the pattern may look at before its match, or else after it."""
    match node:
        case Anchor():
            if node.place in (Place.START, Place.LINE_START):
                return behind
            if node.place in (Place.WORD_BOUNDARY, Place.NOT_WORD_BOUNDARY):
                return 1
            return 0 if behind else 2  # `$` sees past a final line break
        case Lookaround() | Atomic():
            # An atomic group looks ahead, for the longer matches that it would rather have.
            looks_behind = isinstance(node, Lookaround) and node.behind
            longest = length_range(node.body)[1] if looks_behind == behind else 0
            return reach(node.body, behind) + (math.inf if longest is None else longest)
        case Repeat():
            return reach(node.body, behind)
        case Alternation():
            return max(reach(option, behind) for option in node.options)
        case Sequence():
            furthest = 0.0
            for item in reversed(node.items) if behind else node.items:
                furthest = max(furthest - length_range(item)[0], reach(item, behind))
            return furthest
    return 0


def has_lazy_repeat(node: Node) -> bool:
    match node:
        case Repeat():
            return node.lazy or has_lazy_repeat(node.body)
        case Alternation():
            return any(map(has_lazy_repeat, node.options))
        case Sequence():
            return any(map(has_lazy_repeat, node.items))
    return False

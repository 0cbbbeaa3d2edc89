"""Moves threads over bytes. A thread is an edge partly read: (what is left, where it leads)."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import TypeVar

from guided.fsm.language.captures import Capture
from guided.fsm.language.hints import merge_edges
from guided.fsm.language.parser import Edge, Edges

# Merging costs time at every step, and only matters once threads have begun to multiply.
MERGE_ABOVE = 24

Key = TypeVar("Key", bound=Hashable)


def feed(threads: Edges, data: bytes) -> tuple[Edges, bool]:
    """The threads that are left after `data`, and whether the text may end there."""
    left: list[Edge] = []
    can_end = False
    pending: list[tuple[bytes, Edges]] = []
    crowd = MERGE_ABOVE
    while True:
        first = data[0]
        for lexer, parser in threads:
            if isinstance(lexer, bytes):
                if lexer[0] != first:
                    continue
                if not data.startswith(lexer):
                    if lexer.startswith(data):
                        left.append((lexer[len(data) :], parser))
                    continue
                ends: Sequence[int] = (len(lexer),)
            else:
                if (reading := lexer.readings.get(data)) is None:
                    if (known := lexer.transitions) is not None and not known[0][first]:
                        continue
                    reading = lexer.feed(data)
                rest, ends = reading
                if rest is not None:
                    left.append(
                        (rest, parser.read(data) if isinstance(parser, Capture) else parser)
                    )
            for length in ends:
                reached = parser.finish(data[:length]) if isinstance(parser, Capture) else parser
                if reached is None:
                    continue
                edges = reached.edges or reached.expand()
                if length < len(data):
                    pending.append((data[length:], edges))
                else:
                    left += edges
                    can_end |= reached.can_end
        if not pending:
            break
        if len(pending) > crowd:
            pending = coalesce(pending)
            crowd = max(MERGE_ABOVE, 2 * len(pending))
        data, threads = pending.pop(0)
    if len(left) > MERGE_ABOVE and len({lexer for lexer, _ in left}) < len(left):
        return merge_edges(left), can_end
    return tuple(left), can_end


def coalesce(work: list[tuple[Key, Edges]]) -> list[tuple[Key, Edges]]:
    """Merge the edges that have the same input to read, so that ambiguity does not multiply."""
    groups: dict[Key, list[Edges]] = {}
    for key, edges in work:
        groups.setdefault(key, []).append(edges)
    return [
        (key, merge_edges([*chain(*group)]) if len(group) > 1 else group[0])
        for key, group in groups.items()
    ]

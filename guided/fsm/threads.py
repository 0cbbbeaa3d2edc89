"""Moves threads over bytes. A thread is an edge partly read: (what is left, where it leads)."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeVar

from guided.fsm.position import Edge, Edges, merge_edges

# Merging costs time at every step, and only matters once threads have begun to multiply.
MERGE_ABOVE = 24

Key = TypeVar("Key", bound=Hashable)


def feed(threads: Edges, data: bytes) -> tuple[Edges, bool]:
    """The threads that are left after `data`, and whether the text may end there."""
    if len(threads) == 1 and type(literal := threads[0][0]) is bytes:  # the commonest case
        position = threads[0][1]
        if literal.startswith(data):
            if len(literal) > len(data):
                return ((literal[len(data) :], position),), False
            return position.edges or position.expand(), position.can_end
        if not data.startswith(literal):
            return (), False
        threads, data = position.edges or position.expand(), data[len(literal) :]
    left: list[Edge] = []
    can_end = False
    pending = [(data, threads)]
    ends: list[int] = []
    crowd = MERGE_ABOVE
    for done, (data, threads) in enumerate(pending, 1):
        first = data[0]
        for lexeme, position in threads:
            if isinstance(lexeme, bytes):
                if lexeme[0] != first:
                    continue
                if not data.startswith(lexeme):
                    if lexeme.startswith(data):
                        left.append((lexeme[len(data) :], position))
                    continue
                ends.append(len(lexeme))
            elif (moves := lexeme.moves) is not None and not moves[0][first]:
                continue
            elif (rest := lexeme.feed(data, ends)) is not None:
                left.append((rest, position.read(data) if position.reads else position))
            while ends:
                length = ends.pop()
                reached = position.finish(data[:length]) if position.reads else position
                if reached is None:
                    continue
                edges = reached.edges or reached.expand()
                if length < len(data):
                    pending.append((data[length:], edges))
                else:
                    left += edges
                    can_end |= reached.can_end
        if len(pending) - done > crowd:
            pending[done:] = coalesce(pending[done:])
            crowd = max(MERGE_ABOVE, 2 * (len(pending) - done))
    if len(left) > MERGE_ABOVE and len({lexeme for lexeme, _ in left}) < len(left):
        return merge_edges(left), can_end
    return tuple(left), can_end


def coalesce(work: list[tuple[Key, Edges]]) -> list[tuple[Key, Edges]]:
    """Merge the edges that have the same input to read, so that ambiguity does not multiply."""
    groups: dict[Key, list[Edge]] = {}
    for key, edges in work:
        groups.setdefault(key, []).extend(edges)
    return [(key, merge_edges(edges)) for key, edges in groups.items()]

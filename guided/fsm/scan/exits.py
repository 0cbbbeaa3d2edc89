"""Drops the exits within words that can add no token to a mask.

Where a name may come, the keyword `in` has an exit below which lie ` index`, ` into` and thousands
more, but the name allows those already. And the name has exits all along ` caf`, for the sake of
` café`, which nothing in most grammars can read.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import LexerState
from guided.fsm.scan.scanner import Frontier, Scanner
from guided.fsm.scan.sweep import refused_characters
from guided.fsm.scan.trie import Indices, spread


def useful_part(
    scanner: Scanner, start: Frontier, exit_: Frontier, row: bytes, followers: LexerState
) -> Frontier | None:
    """`exit_`, of a scan from `start`, less the nodes whose tokens are all in `row` or unreadable.

    `followers` is as `HasTemplates.after_letters` gives it.
    """
    key = (useful_part, exit_, row, followers)
    known: tuple[Frontier | None] | None = scanner.memo.recall(key)
    if known is None:
        trie, nodes = scanner.trie, exit_.array()
        is_kept = ~trie.is_in_word.take(nodes)
        if not is_kept.all():
            is_kept |= trie.holds_any(nodes, _undecided(scanner, start, row, followers))
        kept = nodes[is_kept]
        known = (scanner.frontier_of(kept) if len(kept) else None,)
        scanner.memo.keep(key, known, 200)
    return known[0]


def _undecided(scanner: Scanner, start: Frontier, row: bytes, followers: LexerState) -> Indices:
    """The places, in the trie's order, of the readable tokens around `start` that `row` lacks."""
    key = (_undecided, start, row, followers)
    places: Indices | None = scanner.memo.recall(key)
    if places is None:
        trie, nodes = scanner.trie, start.array()
        span = slice(trie.first_place.take(nodes).min(), trie.stop_place.take(nodes).max())
        is_settled = scanner.rows.flags(row).take(trie.ordered[span])
        is_settled |= _unreadable(scanner, followers)[span]
        places = (~is_settled).nonzero()[0] + span.start
        scanner.memo.keep(key, places, 300 + places.nbytes)
    return places


def _unreadable(scanner: Scanner, followers: LexerState) -> NDArray[np.bool_]:
    """For each place, whether its token is a word that runs into a character not on offer."""
    key = (_unreadable, followers)
    flags: NDArray[np.bool_] | None = scanner.memo.recall(key)
    if flags is None:
        trie = scanner.trie
        dead = refused_characters(trie, trie.foreign_nodes, followers)
        flags = np.zeros(len(trie.ordered), dtype=np.bool_)
        flags[spread(trie.first_place.take(dead), trie.stop_place.take(dead))] = True
        scanner.memo.keep(key, flags, 300 + len(flags))
    return flags

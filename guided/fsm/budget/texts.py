"""Lists the texts of a lexeme, for a reader that may refuse the shortest."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush

from guided.fsm.lengths import PREFERRED_BYTES, length_of
from guided.fsm.lexeme import Lexeme
from guided.fsm.position import Reader

_MAX_STEPS = 200_000


def distinct_texts(
    lexeme: Lexeme, reader: Reader, single_bytes: frozenset[int]
) -> Iterator[tuple[bytes, str]]:
    """One completion for each meaning, and that meaning, shortest first."""
    order = bytes(byte for byte in PREFERRED_BYTES if byte in single_bytes)
    meanings = set()
    # An entry holds all the bytes that lead to one lexeme, and gives them up one at a time.
    queue: list[tuple[float, int, bytes, bytes, Lexeme]] = [(0, 0, b"", b"", lexeme)]
    pushed = 0
    while queue and pushed < _MAX_STEPS:
        total, rank, before, choices, lexeme = heappop(queue)
        if len(choices) > 1:
            heappush(queue, (total, rank, before, choices[1:], lexeme))
        text = before + choices[:1]
        if lexeme.accepting:
            meaning = reader.decode(reader.pending + text)
            if meaning is not None and meaning not in meanings:
                meanings.add(meaning)
                yield text, meaning
            continue
        table, targets = lexeme.moves or lexeme.expand()
        by_move: dict[int, bytearray] = {}
        for byte in order:
            if table[byte]:
                by_move.setdefault(table[byte], bytearray()).append(byte)
        # Of equal totals the newest goes first, so that the search dives rather than spreads.
        for move, leading in reversed(by_move.items()):
            if (target := targets[move]) is not None:
                pushed += 1
                total = len(text) + 1 + length_of(target)
                heappush(queue, (total, -pushed, text, bytes(leading), target))

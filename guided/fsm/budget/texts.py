"""Lists the texts of a lexeme, for a reader that may refuse the shortest."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from heapq import heappop, heappush

from guided.fsm.lengths import PREFERRED_BYTES, length_of
from guided.fsm.lexeme import Lexeme
from guided.fsm.position import Reader

_MAX_STEPS = 200_000


def distinct_texts(
    lexeme: Lexeme, reader: Reader, single_bytes: frozenset[int]
) -> Iterator[tuple[bytes, str]]:
    """One completion for each meaning, and that meaning, shortest first."""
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
        # Of equal totals the newest goes first, so that the search dives rather than spreads.
        for move, leading in reversed(_bytes_by_move(table, single_bytes)):
            if (target := targets[move]) is not None:
                pushed += 1
                total = len(text) + 1 + length_of(target)
                heappush(queue, (total, -pushed, text, leading, target))


@lru_cache(maxsize=1024)
def _bytes_by_move(table: bytes, single_bytes: frozenset[int]) -> tuple[tuple[int, bytes], ...]:
    """The preferred come first. Many lexemes have the same table."""
    by_move: dict[int, bytearray] = {}
    for byte in PREFERRED_BYTES:
        if table[byte] and byte in single_bytes:
            by_move.setdefault(table[byte], bytearray()).append(byte)
    return tuple((move, bytes(leading)) for move, leading in by_move.items())

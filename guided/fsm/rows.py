"""Dense token sets, laid out as rows of a bitmask."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from guided.fsm.memo import Ledger
from guided.fsm.trie import Indices


class Rows:
    """Makes rows as interned `bytes`: they hash once, copy at memory speed, and are not traced."""

    def __init__(self, size: int, ledger: Ledger) -> None:
        self._words = (size + 31) // 32
        self._ledger = ledger
        self._interned: dict[bytes, bytes] = {}
        self._unions: dict[tuple[bytes, ...], bytes] = {}
        self.empty = bytes(4 * self._words)

    def of(self, tokens: Sequence[int] | Indices) -> bytes:
        flags = np.zeros(32 * self._words, dtype=np.bool_)
        flags[np.asarray(tokens, dtype=np.intp)] = True
        words = np.packbits(flags, bitorder="little").view("<u4")
        return self._intern(words.astype(np.uint32, copy=False).tobytes())

    def union(self, rows: Sequence[bytes]) -> bytes:
        if len(rows) < 2:
            return rows[0] if rows else self.empty
        key = tuple(rows)
        row = self._unions.get(key)
        if row is None:
            words = np.frombuffer(rows[0], dtype=np.uint32).copy()
            for other in rows[1:]:
                words |= np.frombuffer(other, dtype=np.uint32)
            row = self._intern(words.tobytes())
            self._ledger.store(self._unions, key, row, 100 + 8 * len(key))
        return row

    def common(self, first: bytes, second: bytes) -> bytes:
        words = np.frombuffer(first, dtype=np.uint32) & np.frombuffer(second, dtype=np.uint32)
        return self._intern(words.tobytes())

    def without(self, row: bytes, tokens: Sequence[int]) -> bytes:
        words = np.frombuffer(row, dtype=np.uint32).copy()
        for token in tokens:
            words[token >> 5] &= 0xFFFFFFFF ^ (1 << (token & 31))
        return self._intern(words.tobytes())

    @staticmethod
    def holds(row: bytes, token: int) -> bool:
        return bool(memoryview(row).cast("I")[token >> 5] >> (token & 31) & 1)

    @staticmethod
    def tokens(row: bytes) -> list[int]:
        little_endian = np.frombuffer(row, dtype=np.uint32).astype("<u4").view(np.uint8)
        tokens: list[int] = np.unpackbits(little_endian, bitorder="little").nonzero()[0].tolist()
        return tokens

    def _intern(self, row: bytes) -> bytes:
        return self._interned.get(row) or self._ledger.store(self._interned, row, row, len(row))

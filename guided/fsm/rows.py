"""Dense token sets, laid out as rows of a bitmask."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from guided.fsm.memo import Ledger
from guided.fsm.trie import Indices


class Patch(tuple[int, ...]):
    """Tokens beside a row, with the words that hold them worked out: one NumPy call sets all."""

    places: Indices
    words: NDArray[np.int32]


class Rows:
    """Makes rows as interned `bytes`: they hash once, copy at memory speed, and are not traced."""

    def __init__(self, size: int, ledger: Ledger) -> None:
        self._words = (size + 31) // 32
        self._ledger = ledger
        self._interned: dict[bytes, bytes] = {}
        self._unions: dict[frozenset[bytes], bytes] = {}
        self._masks: dict[tuple[bytes, tuple[int, ...]], tuple[bytes, tuple[int, ...]]] = {}
        self.empty = bytes(4 * self._words)

    def of(self, tokens: Sequence[int] | Indices) -> bytes:
        flags = np.zeros(32 * self._words, dtype=np.bool_)
        flags[np.asarray(tokens, dtype=np.intp)] = True
        return self.of_flags(flags)

    def of_flags(self, flags: NDArray[np.bool_]) -> bytes:
        packed = np.packbits(flags, bitorder="little").tobytes().ljust(len(self.empty), b"\0")
        words = np.frombuffer(packed, dtype="<u4")
        return self._intern(words.astype(np.uint32, copy=False).tobytes())

    def union(self, rows: Sequence[bytes]) -> bytes:
        if len(rows) < 2:
            return rows[0] if rows else self.empty
        key = frozenset(rows)
        row = self._unions.get(key)
        if row is None:
            first, *others = key
            words = np.frombuffer(first, dtype=np.uint32).copy()
            for other in others:
                words |= np.frombuffer(other, dtype=np.uint32)
            row = self._intern(words.tobytes())
            self._ledger.store(self._unions, key, row, 300 + 40 * len(key))
        return row

    def patched(self, row: bytes, tokens: tuple[int, ...]) -> tuple[bytes, tuple[int, ...]]:
        """The same mask, quicker to fill. Most that have many extra tokens recur."""
        key = (row, tokens)
        mask = self._masks.get(key)
        if mask is None:
            before = memoryview(row).cast("I")
            words: dict[int, int] = {}
            for token in tokens:
                place = token >> 5
                words[place] = (words.get(place) or before[place]) | 1 << (token & 31)
            patch = Patch(tokens)
            patch.places = np.array(list(words), dtype=np.intp)
            patch.words = np.array(list(words.values()), dtype=np.uint32).view(np.int32)
            mask = self._ledger.store(self._masks, key, (row, patch), 900 + 60 * len(tokens))
        return mask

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

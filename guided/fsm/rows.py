"""Dense token sets, laid out as rows of a bitmask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.fsm.memo import Ledger
from guided.fsm.trie import Indices

# Some places in a row, and new words for them. One NumPy call sets them all.
Patch: TypeAlias = tuple[Indices, NDArray[np.int32]]


class Rows:
    """Makes rows as interned `bytes`: they hash once, copy at memory speed, and are not traced."""

    def __init__(self, size: int, ledger: Ledger) -> None:
        self._words = (size + 31) // 32
        self._ledger = ledger
        self._interned: dict[bytes, bytes] = {}
        self._unions: dict[frozenset[bytes], bytes] = {}
        self._patches: dict[tuple[bytes, tuple[int, ...]], Patch] = {}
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

    def patch(self, mask: tuple[bytes, tuple[int, ...]]) -> Patch:
        """The words that a mask's extra tokens change. Most masks that have many recur."""
        patch = self._patches.get(mask)
        if patch is None:
            row, tokens = mask
            before = memoryview(row).cast("I")
            words: dict[int, int] = {}
            for token in tokens:
                place = token >> 5
                words[place] = (words.get(place) or before[place]) | 1 << (token & 31)
            changed = np.array(list(words.values()), dtype=np.uint32).view(np.int32)
            patch = (np.array(list(words), dtype=np.intp), changed)
            self._ledger.store(self._patches, mask, patch, 600 + 30 * len(tokens))
        return patch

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

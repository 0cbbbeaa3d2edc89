"""Dense token sets, laid out as rows of a bitmask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.fsm.scan.trie import Indices
from guided.util.memo import CacheAccount

TokenSetUnion: TypeAlias = tuple[bytes | int, ...]  # rows and token ids
Mask: TypeAlias = tuple[bytes, tuple[int, ...]]  # a shared row, and more token ids
# A mask as a row, some places in it, and new words for them. One NumPy call sets them all.
Patch: TypeAlias = tuple[bytes, Indices, NDArray[np.uint32]]

# Up to this many extra tokens are quicker to set bit by bit than as a patch.
_MAX_UNPATCHED = 12
# Past this many, they get a row of their own.
_MAX_EXTRAS = 64


class TokenSets:
    """Makes rows as interned `bytes`: they hash once, copy at memory speed, and are not traced."""

    def __init__(self, size: int, account: CacheAccount) -> None:
        self._words = (size + 31) // 32
        self._account = account
        self._interned: dict[bytes, bytes] = {}
        self._unions: dict[frozenset[bytes], bytes] = {}
        self._masks: dict[TokenSetUnion, tuple[Mask, Patch | None]] = {}
        self.empty = bytes(4 * self._words)

    def of(self, tokens: Sequence[int] | Indices, row: bytes | None = None) -> bytes:
        """Those tokens, and those of `row`."""
        flags = np.zeros(32 * self._words, dtype=np.bool_)
        flags[np.asarray(tokens, dtype=np.intp)] = True
        words = np.packbits(flags, bitorder="little").view("<u4").astype(np.uint32, copy=False)
        if row is not None:
            words |= np.frombuffer(row, dtype=np.uint32)
        return self._intern(words.tobytes())

    @staticmethod
    def flags(row: bytes) -> NDArray[np.bool_]:
        little_endian = np.frombuffer(row, dtype=np.uint32).astype("<u4", copy=False)
        return np.unpackbits(little_endian.view(np.uint8), bitorder="little").view(np.bool_)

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
            self._account.store(self._unions, key, row, 300 + 40 * len(key))
        return row

    def combine(self, pieces: TokenSetUnion) -> tuple[Mask, Patch | None]:
        """One mask for all the pieces, with a patch if that pays. Most recur."""
        known = self._masks.get(pieces)
        if known is None:
            distinct: set[Any] = set(pieces)
            rows = list(filter(bytes.__instancecheck__, distinct))
            tokens = tuple(distinct.difference(rows))
            row = self.union(rows)
            if len(tokens) > _MAX_EXTRAS:
                row, tokens = self.of(tokens, row), ()
            known = (row, tokens), _patch(row, tokens) if len(tokens) > _MAX_UNPATCHED else None
            cost = (700 if known[1] else 300) + 30 * len(tokens) + 8 * len(pieces)
            self._account.store(self._masks, pieces, known, cost)
        return known

    def common(self, first: bytes, second: bytes) -> bytes:
        words = np.frombuffer(first, dtype=np.uint32) & np.frombuffer(second, dtype=np.uint32)
        return self._intern(words.tobytes())

    def changed(self, row: bytes, is_allowed: Mapping[int, bool]) -> bytes:
        """`row`, with some tokens set or cleared."""
        flipped = [token for token, is_in in is_allowed.items() if self.holds(row, token) != is_in]
        if not flipped:
            return row
        words = memoryview(bytearray(row)).cast("I")
        for token in flipped:
            words[token >> 5] ^= 1 << (token & 31)
        return self._intern(words.tobytes())

    @staticmethod
    def holds(row: bytes, token: int) -> bool:
        return bool(memoryview(row).cast("I")[token >> 5] >> (token & 31) & 1)

    @staticmethod
    def tokens(row: bytes) -> list[int]:
        tokens: list[int] = TokenSets.flags(row).nonzero()[0].tolist()
        return tokens

    def _intern(self, row: bytes) -> bytes:
        return self._interned.get(row) or self._account.store(self._interned, row, row, len(row))


def _patch(row: bytes, tokens: Sequence[int]) -> Patch:
    before = memoryview(row).cast("I")
    words: dict[int, int] = {}
    for token in tokens:
        place = token >> 5
        words[place] = (words.get(place) or before[place]) | 1 << (token & 31)
    changed = np.fromiter(words.values(), np.uint32, len(words))
    return row, np.fromiter(words, np.intp, len(words)), changed

"""Dense token sets, laid out as rows of a bitmask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.fsm.scan.trie import Indices
from guided.util.ageing import AgeingAccount, Recent
from guided.util.memo import SCANS, CacheAccount

Mask: TypeAlias = tuple[bytes, tuple[int, ...]]  # a shared row, and more token ids
# A mask as a row, some places in it, new words for those, which one NumPy call sets, and more ids.
Patch: TypeAlias = tuple[bytes, Indices, NDArray[np.uint32], tuple[int, ...]]

# Up to this many extra tokens are quicker to set bit by bit than as a patch.
_MAX_UNPATCHED = 12
# Past this many, they get a row of their own.
_MAX_EXTRAS = 64
# The same for a mask that many constraints have had.
_MAX_BESIDE_ROW = 3


class TokenSet:
    """The tokens of `row`, and a `few` more. Sets are compared by identity, which is quick."""

    __slots__ = ("few", "row")

    def __init__(self, row: bytes | None, few: tuple[int, ...]) -> None:
        self.row = row
        self.few = few


TokenSetUnion: TypeAlias = tuple[TokenSet, ...]


class TokenSets:
    """Makes rows as interned `bytes`: they hash once, copy at memory speed, and are not traced."""

    def __init__(self, size: int, recent: AgeingAccount) -> None:
        self._words = (size + 31) // 32
        self.account = CacheAccount(SCANS)  # for the rows, which need not age
        self._interned: dict[bytes, bytes] = {}
        self._unions: Recent[frozenset[bytes], bytes] = Recent(recent)
        self._masks: Recent[TokenSetUnion, tuple[Mask, Patch | None]] = Recent(recent)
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
        row = self._unions.recall(key)
        if row is None:
            first, *others = key
            words = np.frombuffer(first, dtype=np.uint32).copy()
            for other in others:
                words |= np.frombuffer(other, dtype=np.uint32)
            row = self._intern(words.tobytes())
            self._unions.keep(key, row, 300 + 40 * len(key))
        return row

    def combine(
        self, pieces: TokenSetUnion, own: tuple[int, ...] = ()
    ) -> tuple[Mask, Patch | None]:
        """One mask for all the pieces, with a patch if that pays.

        Most pieces recur together. The few `own` tokens do not, and so stay out of the memo.
        """
        if len(own) > _MAX_UNPATCHED:
            return self._patched(self.joined([*pieces, TokenSet(None, own)]))
        known = self._masks.get(pieces) or self._recall(pieces)
        if not own:
            return known
        (row, tokens), patch = known
        return (row, tokens + own), patch and (*patch[:3], own)

    def _recall(self, pieces: TokenSetUnion) -> tuple[Mask, Patch | None]:
        """A mask that comes back after a turn is worth a whole row, which a fill only copies."""
        known = self._masks.recall(pieces)
        if known is None:
            return self._combine(pieces)
        (row, tokens), _ = known
        if len(tokens) <= _MAX_BESIDE_ROW:
            return known
        self._masks.pop(pieces, None)
        # The row is not interned, so that it goes with its entry.
        whole = _flipped(row, [token for token in tokens if not self.holds(row, token)])
        return self._masks.keep(pieces, ((whole, ()), None), len(row))

    def _combine(self, pieces: TokenSetUnion) -> tuple[Mask, Patch | None]:
        mask, patch = found = self._patched(self.joined(pieces))
        cost = (700 if patch else 300) + 30 * len(mask[1]) + 8 * len(pieces)
        return self._masks.keep(pieces, found, cost)

    def joined(self, pieces: Sequence[TokenSet]) -> TokenSet:
        rows = [*{piece.row for piece in pieces if piece.row is not None}]
        tokens = tuple(set().union(*[piece.few for piece in pieces]))
        return TokenSet(self.union(rows) if rows else None, tokens)

    def _patched(self, whole: TokenSet) -> tuple[Mask, Patch | None]:
        row, tokens = whole.row or self.empty, whole.few
        if len(tokens) > _MAX_EXTRAS:
            row, tokens = self.of(tokens, row), ()
        return (row, tokens), _patch(row, tokens) if len(tokens) > _MAX_UNPATCHED else None

    def common(self, first: bytes, second: bytes) -> bytes:
        words = np.frombuffer(first, dtype=np.uint32) & np.frombuffer(second, dtype=np.uint32)
        return self._intern(words.tobytes())

    def changed(self, row: bytes, is_allowed: Mapping[int, bool]) -> bytes:
        """`row`, with some tokens set or cleared."""
        flipped = [token for token, is_in in is_allowed.items() if self.holds(row, token) != is_in]
        return self._intern(_flipped(row, flipped)) if flipped else row

    @staticmethod
    def holds(row: bytes, token: int) -> bool:
        return bool(memoryview(row).cast("I")[token >> 5] >> (token & 31) & 1)

    @staticmethod
    def tokens(row: bytes) -> list[int]:
        tokens: list[int] = TokenSets.flags(row).nonzero()[0].tolist()
        return tokens

    def _intern(self, row: bytes) -> bytes:
        return self._interned.get(row) or self.account.store(self._interned, row, row, len(row))


def _flipped(row: bytes, tokens: Sequence[int]) -> bytes:
    words = memoryview(bytearray(row)).cast("I")
    for token in tokens:
        words[token >> 5] ^= 1 << (token & 31)
    return words.tobytes()


def _patch(row: bytes, tokens: Sequence[int]) -> Patch:
    before = memoryview(row).cast("I")
    words: dict[int, int] = {}
    for token in tokens:
        place = token >> 5
        words[place] = (words.get(place) or before[place]) | 1 << (token & 31)
    changed = np.fromiter(words.values(), np.uint32, len(words))
    return row, np.fromiter(words, np.intp, len(words)), changed, ()

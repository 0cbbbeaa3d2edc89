"""Lists the banned tokens of a mask that keeps coming, as the inside of a string does."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Listing costs about as much as masking this many rows, so no sequence of masks loses much by it.
_SIGHTINGS = 4
# Writing tokens one by one beats a pass over the row for up to one token in this many.
_FEW_TOKENS = 8


class _Streak(NamedTuple):
    mask: bytes
    sightings: int
    banned: NDArray[np.intp] | None


class Repeats:
    """Remembers the last mask only. Threads need no lock: a streak is replaced, never changed."""

    def __init__(self) -> None:
        self._streak = _Streak(b"", 0, None)

    def banned_tokens(self, words: NDArray[np.int32]) -> NDArray[np.intp] | None:
        """Return the tokens that `words` bans, if it has been repeating and they are few."""
        mask, streak = words.tobytes(), self._streak
        if mask != streak.mask:
            self._streak = _Streak(mask, 1, None)
        elif streak.sightings < _SIGHTINGS:
            sightings = streak.sightings + 1
            self._streak = _Streak(
                mask, sightings, _list(mask) if sightings == _SIGHTINGS else None
            )
        else:
            return streak.banned
        return None


def _list(mask: bytes) -> NDArray[np.intp] | None:
    mask_bytes = np.frombuffer(mask, dtype=np.int32).astype("<i4").view(np.uint8)
    banned = np.unpackbits(~mask_bytes, bitorder="little").view(np.bool_)
    return banned.nonzero()[0] if np.count_nonzero(banned) <= len(banned) // _FEW_TOKENS else None

"""The torch kernel's path for logits in main memory: NumPy arithmetic on their bit patterns.

Read as unsigned integers, -inf is greater than every other float but the negative NaNs. So the
integer maximum with a *floor* (-inf where banned, 0 where allowed) masks a row in one pass, with no
branch. Selecting (`masked_fill_`, `np.where`) is several times slower, and adding a bias would let
a banned NaN through.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from guided.kernels.arguments import Array, dtype_name

# Gathering the tokens of single words beats a pass over the row for up to one word in this many.
_FEW_WORDS = 6
# Every method is right for every mask, so a sample of about this many words may choose among them.
_SAMPLE_WORDS = 48
# A mask that comes this many times running has its banned tokens listed. Listing costs about as
# much as masking that many rows, so no sequence of masks loses much by it.
_SIGHTINGS = 4
# Writing tokens one by one beats a pass over the row for up to one token in this many.
_FEW_TOKENS = 8
_LITTLE_ENDIAN = np.dtype("<i4")


class _Format(NamedTuple):
    minus_infinity: np.unsignedinteger[Any]
    floors: NDArray[Any]  # [256, 8]: for each byte of a mask, the floors of its tokens.


def _format(minus_infinity: np.unsignedinteger[Any]) -> _Format:
    allowed = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    return _Format(minus_infinity, (1 - allowed).astype(minus_infinity.dtype) * minus_infinity)


_FORMATS = {
    "float16": _format(np.uint16(0xFC00)),
    "bfloat16": _format(np.uint16(0xFF80)),
    "float32": _format(np.uint32(0xFF80_0000)),
    "float64": _format(np.uint64(0xFFF0_0000_0000_0000)),
}


def apply(logits: Array, bitmask: Array, rows: list[int] | None) -> None:
    """Mask `logits` in place. The arguments come from `check_arguments`."""
    format_ = _FORMATS[dtype_name(logits)]
    patterns = _as_numpy(logits).view(format_.floors.dtype)
    if isinstance(bitmask, np.ndarray):
        words = np.asarray(bitmask)
    else:
        words = (bitmask if bitmask.is_cpu else bitmask.cpu()).numpy()
    covered = 32 * words.shape[1]
    # One row at a time, so that every pass finds it in the processor's cache.
    for row in range(len(patterns)) if rows is None else rows:
        values = patterns[row]
        if len(values) > covered:
            values[covered:] = format_.minus_infinity
            values = values[:covered]
        _mask_row(values, words[row], format_)


def _as_numpy(logits: Array) -> NDArray[Any]:
    if isinstance(logits, np.ndarray):
        return np.asarray(logits)
    torch = sys.modules["torch"]
    # NumPy has no bfloat16, but any type of the same width carries its bits.
    tensor = logits.view(torch.int16) if logits.dtype is torch.bfloat16 else logits
    return tensor.numpy()


def _mask_row(values: NDArray[Any], words: NDArray[np.int32], format_: _Format) -> None:
    whole, rest = divmod(len(values), 32)
    if rest:
        _mask_tokens(values[-rest:], words[whole : whole + 1], format_)
        values = values[:-rest]
    if len(words) > whole:
        words = words[:whole]
    sample = words[:: whole // _SAMPLE_WORDS | 1].tolist()
    most = len(sample) - len(sample) // _FEW_WORDS
    if sample.count(0) >= most:
        _mask_words(values, words, (words != 0).nonzero()[0], format_, ban_others=True)
    elif (banned := _repeats.banned_tokens(words)) is not None:
        values[banned] = format_.minus_infinity
    elif sample.count(-1) >= most:
        _mask_words(values, words, (words != -1).nonzero()[0], format_, ban_others=False)
    else:
        _mask_tokens(values, words, format_)


def _mask_words(
    values: NDArray[Any],
    words: NDArray[np.int32],
    chosen: NDArray[np.intp],
    format_: _Format,
    ban_others: bool,
) -> None:
    """Mask the tokens of the chosen words, and ban all the others or leave them be."""
    by_word = values.reshape(-1, 32)  # Splitting one axis gives a view, whatever its stride.
    gathered = np.ascontiguousarray(by_word[chosen])
    if len(chosen):
        _mask_tokens(gathered.reshape(-1), words[chosen], format_)
    if ban_others:
        values.fill(format_.minus_infinity)
    by_word[chosen] = gathered


def _mask_tokens(values: NDArray[Any], words: NDArray[np.int32], format_: _Format) -> None:
    mask_bytes = np.ascontiguousarray(words, _LITTLE_ENDIAN).view(np.uint8)
    # No byte is out of range, and "clip" is the mode with the quickest loop.
    floor = format_.floors.take(mask_bytes, axis=0, mode="clip").ravel()
    if len(floor) > len(values):
        floor = floor[: len(values)]
    # This scan comes first because it pulls the row into the cache faster than the maximum would.
    if values[values.argmax()] > format_.minus_infinity:  # A negative NaN, which may be banned.
        values[floor != 0] = format_.minus_infinity
    else:
        np.maximum(values, floor, out=values)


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


_repeats = Repeats()

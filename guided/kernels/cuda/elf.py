"""Tells a whole ELF file from a truncated one, which crashes whatever loads it."""

from __future__ import annotations

HEADER_BYTES = 64


def promised_size(start: bytes) -> int | None:
    """Return the least size of a 64-bit ELF file that starts so, or None for any other file."""
    if len(start) < HEADER_BYTES or not start.startswith(b"\x7fELF\x02"):
        return None

    def field(offset: int, size: int) -> int:
        return int.from_bytes(start[offset : offset + size], "little")

    # Linkers put one of these two tables last.
    programs_end = field(0x20, 8) + field(0x36, 2) * field(0x38, 2)
    sections_end = field(0x28, 8) + field(0x3A, 2) * field(0x3C, 2)
    return max(programs_end, sections_end)

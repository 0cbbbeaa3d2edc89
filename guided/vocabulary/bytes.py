"""How tokenizers spell single bytes: as visible characters, or as `<0x00>` to `<0xFF>`."""

from __future__ import annotations

_VISIBLE_BYTES = frozenset([*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)])
_NOT_LATIN_1 = 0xFFFD

BYTE_TOKENS = {
    form % byte: bytes([byte]) for byte in range(256) for form in (b"<0x%02X>", b"<0x%02x>")
}


def _build_translation() -> list[int]:
    """For each code point, the byte it spells. A list, as `str.translate` is quickest with one."""
    # A visible byte is spelt as itself; the others take U+0100 onwards, in order.
    visible = [byte if byte in _VISIBLE_BYTES else _NOT_LATIN_1 for byte in range(256)]
    return visible + [byte for byte in range(256) if byte not in _VISIBLE_BYTES]


_TRANSLATION = _build_translation()


def decode_byte_level(spelling: str) -> bytes:
    """Give the bytes that the ByteLevel decoder makes of one token."""
    try:
        return spelling.translate(_TRANSLATION).encode("latin-1")
    except UnicodeEncodeError:
        # The decoder passes a token through whole if any character is outside the alphabet.
        # That is how most added tokens survive it.
        return spelling.encode()

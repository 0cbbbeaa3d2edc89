"""The tokens `<0x00>` to `<0xFF>`, which spell characters that have no token of their own."""

BYTE_TOKENS = {
    form % byte: bytes([byte]) for byte in range(256) for form in (b"<0x%02X>", b"<0x%02x>")
}

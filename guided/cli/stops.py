"""Finds where a constraint stops a text, and puts into words what it allows there."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from guided.constraint import Constraint
from guided.fsm.language import Edges
from guided.fsm.language.threads import feed
from guided.fsm.language.tokens import WholeToken

_CHUNK_LENGTH = 256
_MAX_SPELT_OUT = 12
_MAX_LITERAL_BYTES = 40
_BLANKS = frozenset(b" \t\n\r")
_PRINTABLE = frozenset(range(0x20, 0x7F))


class Stop(NamedTuple):
    offset: int  # of the first character that is not allowed, or the length of the text
    expected: str


class _Progress(NamedTuple):
    threads: Edges
    can_end: bool

    def after(self, data: bytes) -> _Progress | None:
        threads, can_end = feed(self.threads, data)
        return _Progress(threads, can_end) if threads or can_end else None

    def branches(self) -> dict[int, _Progress]:
        return {byte: after for byte in range(256) if (after := self.after(bytes([byte])))}


def find_stop(constraint: Constraint, text: str) -> Stop | None:
    """None if the constraint accepts the text."""
    start = constraint.start()
    progress = _Progress(start.expand(), start.can_end)
    offset = 0
    for length in (_CHUNK_LENGTH, 1):
        while offset < len(text) and (after := progress.after(_encode(text, offset, length))):
            progress, offset = after, min(offset + length, len(text))
    if offset == len(text) and progress.can_end:
        return None
    return Stop(offset, _describe(progress))


def _encode(text: str, offset: int, length: int) -> bytes:
    return text[offset : offset + length].encode()


def _describe(progress: _Progress) -> str:
    branches = progress.branches()
    ascii_bytes = {byte for byte in branches if byte < 0x80}
    if len(ascii_bytes & _PRINTABLE) > len(_PRINTABLE) - _MAX_SPELT_OUT:
        banned = _ranges(_PRINTABLE - ascii_bytes)
        options = ["a printable character" + (f" other than {_listed(banned)}" if banned else "")]
    else:
        blanks = ascii_bytes & _BLANKS if len(ascii_bytes & _BLANKS) > 1 else set()
        spelt = {byte: after for byte, after in branches.items() if byte not in blanks}
        if len(spelt) <= _MAX_SPELT_OUT and not spelt.keys() >= set(b"123"):
            options = [_literal(byte, after) for byte, after in spelt.items()]
        else:
            options = _ranges(ascii_bytes - blanks)
            options += [""] * (len(branches) > len(ascii_bytes))
        options = list(dict.fromkeys(option or "some non-ASCII characters" for option in options))
        if blanks:
            options.append("white space")
    if any(isinstance(lexer, WholeToken) for lexer, _ in progress.threads):
        options.append("a whole token (which cannot be checked without a tokenizer)")
    if progress.can_end:
        options.append("the end of the text")
    return _listed(options)


def _literal(first: int, progress: _Progress) -> str:
    """The text from `first` up to the next choice. Empty if that is inside the first character."""
    data = bytearray([first])
    while len(data) < _MAX_LITERAL_BYTES and not progress.can_end:
        branches = progress.branches()
        if len(branches) == 2:  # JSON's other spelling of the same character is no choice.
            branches.pop(ord("\\"), None)
        if len(branches) != 1:
            break
        byte, progress = branches.popitem()
        data.append(byte)
    text = data.decode(errors="ignore")
    return text and repr(text)


def _ranges(ascii_bytes: set[int] | frozenset[int]) -> list[str]:
    names = []
    for _, run in groupby(enumerate(sorted(ascii_bytes)), lambda pair: pair[1] - pair[0]):
        shown = [repr(chr(byte)) for _, byte in run]
        names += [f"{shown[0]} to {shown[-1]}"] if len(shown) > 3 else shown
    return names


def _listed(options: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(options[:-1]), *options[-1:]]))

"""Tells the layout of a text from its values, so that only layout is shared between callers.

*Layout* is white space and the marks `{}[],:"` outside free text, and the keys that a schema
declares. In `{"age": 36}`, it is all but `36`.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache

from guided.fsm.language import Edges, LexerState, ParserState
from guided.fsm.language.captures import Capture
from guided.fsm.language.hints import FollowsKey
from guided.fsm.language.lookups import Entries, Lookup

MARKS = b' \t\r\n{}[],:"'
_MARK_BITS = sum(1 << byte for byte in MARKS)
_LETTER_BITS = sum(1 << byte for byte in b"aeinostAEINOST")
_FEW_THREADS = 32


class Outlook:
    """What some threads allow next, in a form that recurs across states and schemas."""

    __slots__ = ("first_bytes", "free_texts", "keys", "literals", "shape")

    def __init__(self, threads: Edges) -> None:
        self.literals: list[bytes] = []
        self.keys: list[LexerState | bytes] = []
        self.free_texts: list[LexerState] = []  # such as the inside of a string
        self.first_bytes = beyond = 0  # a bit for each byte
        for lexer, parser in threads:
            bits = _first_bytes(lexer)
            self.first_bytes |= bits
            if isinstance(lexer, bytes):
                self.literals.append(lexer)
            elif bits & _LETTER_BITS == _LETTER_BITS and not isinstance(parser, Lookup):
                self.free_texts.append(lexer)
            if _follows_key(parser):
                self.keys.append(lexer)
            elif not isinstance(parser, Capture) and len(threads) <= _FEW_THREADS:
                for following, _ in parser.expand()[:_FEW_THREADS]:
                    beyond |= _first_bytes(following)
        kind = 2 if self.free_texts else int(self.first_bytes & ~_MARK_BITS != 0)
        # The marks that may come now and after this lexeme. It holds no text of the schema's.
        self.shape = (self.first_bytes & _MARK_BITS, beyond & _MARK_BITS, kind)

    @property
    def identity(self) -> Hashable:
        """Of the keys on offer. Not by address, whose reuse differs from run to run."""
        return self.first_bytes, *[
            (key.dictionary.digest, key.start, key.depth, key.words)
            if isinstance(key, Entries)
            else key
            for key in self.keys
        ]

    @property
    def allows_only_marks(self) -> bool:
        return not self.shape[2]

    def allows(self, byte: int) -> bool:
        return bool(self.first_bytes >> byte & 1)

    def is_marks(self, text: bytes) -> bool:
        """Whether a token is punctuation. Within free text, it must end that text at once."""
        if not text or text.strip(MARKS):
            return False
        return all(lexer.feed(text[:1])[0] is None for lexer in self.free_texts)

    def is_key(self, text: bytes) -> bool:
        """Whether a token spells a part of a declared key, with at most marks after it."""
        word = text.rstrip(MARKS)
        return bool(word) and any(
            key.startswith(word) if isinstance(key, bytes) else key.feed(word)[0] is not None
            for key in self.keys
        )


def _follows_key(parser: ParserState) -> bool:
    return isinstance(parser.destinations if isinstance(parser, Lookup) else parser, FollowsKey)


def _first_bytes(lexer: LexerState | bytes) -> int:
    if isinstance(lexer, bytes):
        return 1 << lexer[0]
    return _live_bytes((lexer.transitions or lexer.expand()).table)


@lru_cache(maxsize=1024)
def _live_bytes(table: bytes) -> int:
    return sum(1 << byte for byte, move in enumerate(table) if move)

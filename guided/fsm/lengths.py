"""How many bytes it takes to finish a lexeme.

A length is *sure* if it is a whole number: a completion that short exists, and has only bytes that
every byte-level vocabulary holds. Any other has `DOUBT` added, which sums and minima then carry
along at no cost.
"""

from __future__ import annotations

from guided.fsm.lexeme import Lexeme
from guided.fsm.memo import AUTOMATA

DOUBT = 2.0**-24
# No longer completion is ever written out, so none counts as known.
MAX_LENGTH = 1 << 18
# Where a lexeme cannot say its length outright, it is followed for at most this far.
_MAX_FOLLOWED = 4096

# In the order in which a completion prefers them: runs of the first few make long tokens.
COMMON_BYTES = bytes(
    dict.fromkeys(
        [
            *b"a0 ",
            *range(ord("b"), ord("z") + 1),
            *range(0x20, ord("\\")),
            *range(ord("\\") + 1, 0x7F),
            *b"\n\t\r",
            *range(0x80, 0xC0),
            *range(0xC2, 0xF1),
            ord("\\"),
        ]
    )
)
_IS_COMMON = bytes(byte in COMMON_BYTES for byte in range(256))
PREFERRED_BYTES = bytes(dict.fromkeys([*COMMON_BYTES, *range(256)]))

_shortest_texts: dict[Lexeme, bytes] = {}


def is_sure(length: float) -> bool:
    return length % 1 == 0 and length <= MAX_LENGTH


def length_of(lexeme: Lexeme | bytes) -> float:
    """The length of the completion that `best_step` leads along."""
    if isinstance(lexeme, bytes):
        return len(lexeme) + DOUBT if 0 in lexeme.translate(_IS_COMMON) else len(lexeme)
    if lexeme.length is not None:
        return lexeme.length
    path: list[tuple[Lexeme, float]] = []
    length: float | None
    while (length := lexeme.length) is None:
        if lexeme.accepting:
            lexeme.length = 0
        elif (stated := lexeme.state_length()) is not None:
            lexeme.length = stated
        elif lexeme.shortest() > _MAX_FOLLOWED:
            lexeme.length = lexeme.shortest() + DOUBT
        else:
            byte, rest = best_step(lexeme)
            path.append((lexeme, 1 if byte in COMMON_BYTES else 1 + DOUBT))
            lexeme = rest
    for passed, step in reversed(path):
        passed.length = length = length + step
    return length


def best_step(lexeme: Lexeme) -> tuple[int, Lexeme]:
    """The byte that brings a lexeme nearest to its end, and what is then left."""
    table, targets = lexeme.moves or lexeme.expand()
    moves = PREFERRED_BYTES.translate(table)
    *_, rank, rest = min(
        # Within a character, `shortest` still counts it.
        (target.shortest() + target.ends_character, not target.ends_character, rank, target)
        for move, target in enumerate(targets)
        if target is not None and (rank := moves.find(move)) >= 0
    )
    return PREFERRED_BYTES[rank], rest


def shortest_text(lexeme: Lexeme) -> bytes:
    """The completion that `best_step` leads along."""
    text, rest = b"", lexeme
    while (known := b"" if rest.accepting else _shortest_texts.get(rest)) is None:
        byte, rest = best_step(rest)
        text += bytes([byte])
    if not text:
        return known
    return AUTOMATA.store(_shortest_texts, lexeme, text + known, 150 + len(text) + len(known))

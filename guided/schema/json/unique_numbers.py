"""Positions within a number that must differ from those before it.

A number has no closing delimiter for a reader, so each byte is a position. Few tokens run on past a
number's end, so the tokens that it allows nearly always come from an outline.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from guided.fsm.language import (
    END,
    Edge,
    Edges,
    Fixed,
    Lexeme,
    OneOfMany,
    Outlined,
    Position,
    Shortcuts,
    hole,
    shortest_text,
)
from guided.schema.json.unique_choice import Offer, scalars_in
from guided.schema.numerals.lexers import number_lexeme
from guided.schema.numerals.ranges import loaded_value
from guided.schema.numerals.sets import Numbers
from guided.util.memo import AUTOMATA

_NUMBER_BYTES = b"0123456789.-+eE"

_AFTER_NUMBER = Fixed(((hole(0, barred=_NUMBER_BYTES), END),))
_TO_HOLE = Offer((), lambda _: _AFTER_NUMBER, lambda: _AFTER_NUMBER)

_known_steps: dict[Lexeme, list[tuple[bytes, Lexeme]]] = {}


def number_edges(shape: Numbers, offer: Offer) -> list[Edge]:
    edges: list[Edge] = []
    for piece in shape.without(value for value in offer.taken if isinstance(value, Decimal)):
        if (lexeme := number_lexeme(piece)) is not None:
            edges += _Digits(offer, lexeme, b"").find_edges()
    return edges


def _steps(lexeme: Lexeme) -> list[tuple[bytes, Lexeme]]:
    """Each next byte of a number and what it leaves, those nearest to the end first."""
    steps = _known_steps.get(lexeme)
    if steps is None:
        steps = [
            (bytes([byte]), rest)
            for byte in _NUMBER_BYTES
            if (rest := lexeme.step(byte)) is not None
        ]
        steps.sort(key=lambda step: step[1].shortest())
        AUTOMATA.store(_known_steps, lexeme, steps, 200 + 70 * len(steps))
    return steps


class _Digits(OneOfMany):
    __slots__ = ("lexeme", "offer", "text")

    may_have_outlines = True

    def __init__(self, offer: Offer, lexeme: Lexeme, text: bytes) -> None:
        self.edges = None
        self.offer = offer
        self.lexeme = lexeme
        self.text = text

    def find_edges(self) -> Edges:
        edges: list[Edge] = []
        if self.lexeme.accepting:
            edges += self.offer.after_value(loaded_value(self.text)).expand()
        for text, rest in _steps(self.lexeme):
            edges.append((text, type(self)(self.offer, rest, self.text + text)))
        return tuple(edges)

    def shortcuts(self) -> Shortcuts:
        return ((self.lexeme, self.offer.stand_in()),)

    def way_out(self) -> tuple[bytes, Position]:
        return shortest_text(self.lexeme), self.offer.stand_in()

    def goes_with(self, later: bytes) -> bool:
        return loaded_value(self.text + shortest_text(self.lexeme)) not in scalars_in(later)

    def outlines(self) -> Sequence[Outlined]:
        return self.offer.outlined(
            self.lexeme,
            lambda: _LooseDigits(_TO_HOLE, self.lexeme, self.text),
            500 + len(self.text),
        )


class _LooseDigits(_Digits):
    """In an outline. It keeps no edges, or the outline would hold a position for every token."""

    __slots__ = ()

    def expand(self) -> Edges:
        return self.find_edges()

"""Parser states within a number that must differ from those before it.

A number has no closing delimiter for a capture, so each byte is a parser state. Few tokens run on
past a number's end, so the tokens that it allows nearly always come from a template.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from guided.fsm.language import END, Edge, Edges, LexerState, ParserState
from guided.fsm.language.lengths import shortest_text
from guided.fsm.language.measures import DistanceEdges, OneOfMany, shortest
from guided.fsm.language.states import Fixed
from guided.fsm.language.templates import FilledTemplate, HasTemplates, hole
from guided.schema.json.unique_choice import UniqueChoice, scalars_in
from guided.schema.numerals.lexers import number_lexer
from guided.schema.numerals.ranges import loaded_value
from guided.schema.numerals.sets import Numbers
from guided.util.ageing import AUTOMATA

_NUMBER_BYTES = b"0123456789.-+eE"

_AFTER_NUMBER = Fixed(((hole(0, barred=_NUMBER_BYTES), END),))
_TO_HOLE = UniqueChoice((), lambda _: _AFTER_NUMBER, lambda: _AFTER_NUMBER)

_known_steps: dict[LexerState, list[tuple[bytes, LexerState]]] = {}


def number_edges(shape: Numbers, choice: UniqueChoice) -> list[Edge]:
    edges: list[Edge] = []
    for piece in shape.without(value for value in choice.seen if isinstance(value, Decimal)):
        if (lexer := number_lexer(piece)) is not None:
            edges += _Digits(choice, lexer, b"").find_edges()
    return edges


def _steps(lexer: LexerState) -> list[tuple[bytes, LexerState]]:
    """Each next byte of a number and what it leaves, those nearest to the end first."""
    steps = _known_steps.get(lexer)
    if steps is None:
        steps = [
            (bytes([byte]), rest)
            for byte in _NUMBER_BYTES
            if (rest := lexer.step(byte)) is not None
        ]
        steps.sort(key=lambda step: shortest(step[1]))
        AUTOMATA.store(_known_steps, lexer, steps, 200 + 70 * len(steps))
    return steps


class _Digits(OneOfMany, HasTemplates):
    __slots__ = ("choice", "lexer", "text")

    def __init__(self, choice: UniqueChoice, lexer: LexerState, text: bytes) -> None:
        self.edges = None
        self.choice = choice
        self.lexer = lexer
        self.text = text

    def find_edges(self) -> Edges:
        edges: list[Edge] = []
        if self.lexer.accepting:
            edges += self.choice.after_value(loaded_value(self.text)).expand()
        for text, rest in _steps(self.lexer):
            edges.append((text, type(self)(self.choice, rest, self.text + text)))
        return tuple(edges)

    def distance_edges(self) -> DistanceEdges:
        return ((self.lexer, self.choice.default()),)

    def way_out(self) -> tuple[bytes, ParserState]:
        return shortest_text(self.lexer), self.choice.default()

    def goes_with(self, later: bytes) -> bool:
        return loaded_value(self.text + shortest_text(self.lexer)) not in scalars_in(later)

    def templates(self) -> Sequence[FilledTemplate]:
        return self.choice.templated(
            self.lexer,
            lambda: _TemplateDigits(_TO_HOLE, self.lexer, self.text),
            500 + len(self.text),
        )


class _TemplateDigits(_Digits):
    """Keeps no edges, or its template would hold a parser state for every token."""

    __slots__ = ()

    def expand(self) -> Edges:
        return self.find_edges()

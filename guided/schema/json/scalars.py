"""How a value can begin: the lexer states of its scalars, and the shapes of its containers."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

from guided.fsm.language import UNBOUNDED, LexerState
from guided.fsm.language.measures import HasLength
from guided.fsm.language.states import prefixed
from guided.fsm.language.words import word_lexers
from guided.regex.encodings import JSON_STRING, PLAIN_JSON_STRING, Encoding
from guided.regex.kinds import ANY_TEXT, Term
from guided.regex.lexers import text_lexer
from guided.regex.terms import negation
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.constants import spellings
from guided.schema.algebra.ir import Arrays, Constants, Objects, Schema, Strings
from guided.schema.numerals.lexers import number_lexer
from guided.schema.numerals.sets import Numbers


def string_encoding(term: Term) -> Encoding:
    """Any text, or any but a few constants, follows no pattern."""
    is_free = term is ANY_TEXT or negation(term).longest < UNBOUNDED
    return JSON_STRING if is_free else PLAIN_JSON_STRING


def string_lexer(term: Term, least: int = 0, most: int = UNBOUNDED) -> HasLength:
    """The inside of a string, and its closing quote."""
    return text_lexer(term, string_encoding(term), least, most)


def scalar_lexers(shape: Constants | Strings | Numbers) -> tuple[LexerState | bytes, ...]:
    if isinstance(shape, Constants):
        return word_lexers([text for value in shape.values for text in spellings(value)])
    if isinstance(shape, Strings):
        return (prefixed(ord('"'), string_lexer(shape.term, shape.least, shape.most)),)
    return tuple(filter(None, [number_lexer(shape)]))


class Openings(NamedTuple):
    scalars: tuple[LexerState | bytes, ...]
    containers: tuple[Arrays | Objects, ...]
    is_text: bool  # it may be a string, and cannot be a number


def openings(schema: Schema) -> Openings:
    found: Openings | None = schema.openings
    if found is None:
        scalars: dict[LexerState | bytes, None] = {}
        containers: list[Arrays | Objects] = []
        kinds: set[type] = set()
        for shape in written_shapes(schema):
            if isinstance(shape, (Arrays, Objects)):
                containers.append(shape)
            else:
                scalars.update(dict.fromkeys(scalar_lexers(shape)))
                kinds.update(
                    map(type, shape.values) if isinstance(shape, Constants) else [type(shape)]
                )
        is_text = not kinds.isdisjoint([str, Strings]) and kinds.isdisjoint([Decimal, Numbers])
        found = schema.openings = Openings(tuple(scalars), tuple(containers), is_text)
    return found

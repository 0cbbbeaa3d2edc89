"""The lexemes of strings, numbers and constants."""

from __future__ import annotations

from guided.fsm.lexeme import Lexeme, prefixed
from guided.fsm.words import word_lexemes
from guided.regex.lexemes import text_lexeme
from guided.regex.spelling import JSON_STRING, PLAIN_JSON_STRING, Encoding
from guided.regex.terms import ANY_TEXT, UNBOUNDED, Term, negation
from guided.schema.constants import spellings
from guided.schema.number_lexemes import number_lexeme
from guided.schema.numbers import Numbers
from guided.schema.shapes import Constants, Strings


def string_encoding(term: Term) -> Encoding:
    """Any text, or any but a few constants, follows no pattern."""
    is_free = term is ANY_TEXT or negation(term).longest < UNBOUNDED
    return JSON_STRING if is_free else PLAIN_JSON_STRING


def string_lexeme(term: Term, least: int = 0, most: int = UNBOUNDED) -> Lexeme:
    """The inside of a string, and its closing quote."""
    return text_lexeme(term, string_encoding(term), least, most)


def scalar_lexemes(shape: Constants | Strings | Numbers) -> tuple[Lexeme | bytes, ...]:
    if isinstance(shape, Constants):
        return word_lexemes([text for value in shape.values for text in spellings(value)])
    if isinstance(shape, Strings):
        return (prefixed(ord('"'), string_lexeme(shape.term, shape.least, shape.most)),)
    return tuple(filter(None, [number_lexeme(shape)]))

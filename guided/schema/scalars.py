"""The lexemes of strings, numbers and constants."""

from __future__ import annotations

from functools import cache

from guided.fsm.lexeme import Lexeme, prefixed
from guided.fsm.words import word_lexemes
from guided.regex.lexemes import text_lexeme
from guided.regex.lowering import pattern_term
from guided.regex.spelling import JSON_STRING
from guided.regex.terms import ANY_TEXT
from guided.schema.constants import spellings
from guided.schema.shapes import Constants, Numbers, Strings

# From after the opening quote to after the closing one.
STRING_BODY = text_lexeme(ANY_TEXT, JSON_STRING)


def scalar_lexemes(shape: Constants | Strings | Numbers) -> tuple[Lexeme | bytes, ...]:
    if isinstance(shape, Constants):
        return word_lexemes([text for value in shape.values for text in spellings(value)])
    if isinstance(shape, Strings):
        return (prefixed(ord('"'), text_lexeme(ANY_TEXT, JSON_STRING, shape.least, shape.most)),)
    return (_number(shape.integral),)


@cache
def _number(integral: bool) -> Lexeme:
    fraction = "" if integral else r"(\.[0-9]+)?([eE][+-]?[0-9]+)?"
    return text_lexeme(pattern_term("-?(0|[1-9][0-9]*)" + fraction))

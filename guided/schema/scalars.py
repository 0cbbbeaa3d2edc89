"""The lexemes of strings, numbers and constants."""

from __future__ import annotations

from guided.fsm.lexeme import Lexeme, prefixed
from guided.fsm.words import word_lexemes
from guided.regex.lexemes import text_lexeme
from guided.regex.spelling import JSON_STRING
from guided.schema.constants import spellings
from guided.schema.number_lexemes import number_lexeme
from guided.schema.numbers import Numbers
from guided.schema.shapes import Constants, Strings


def scalar_lexemes(shape: Constants | Strings | Numbers) -> tuple[Lexeme | bytes, ...]:
    if isinstance(shape, Constants):
        return word_lexemes([text for value in shape.values for text in spellings(value)])
    if isinstance(shape, Strings):
        return (prefixed(ord('"'), text_lexeme(shape.term, JSON_STRING, shape.least, shape.most)),)
    return (number_lexeme(shape),)

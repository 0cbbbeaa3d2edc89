"""Asks for a number, a boolean or a short string so that the model's first tokens are the value.

Asked outright, a model begins a sentence, and the mask makes a wrong value of that: 17 + 25 comes
out as 17. So its turn is begun for it, up to the value. The two beginnings here gave the most right
answers in `scripts/bench values`.
"""

from __future__ import annotations

import contextlib
from itertools import pairwise
from typing import NamedTuple

from guided.chat.descriptions import describe, describe_member, view_of
from guided.chat.kinds import MOST_CONSTANTS, kind_of, words_of
from guided.chat.readers import may_be_document
from guided.chat.schema_views import View
from guided.composition.rest import may_begin
from guided.constraint import Choice, Constraint, Either, Sequence
from guided.errors import ConstraintError, LimitError
from guided.fsm.language import END, UNBOUNDED, ParserState
from guided.grammar.constraint import Grammar
from guided.regex import terms
from guided.regex.constraint import Regex
from guided.regex.lexers import before_text
from guided.regex.liveness import always_finishes_with, fits, is_live
from guided.regex.lowering import pattern_term
from guided.schema.constraint import JsonSchema
from guided.util.work import COMPILE, metered

_SHORT_STRING = 60  # characters
# In a new turn, or after a line break, small models begin a sentence that the mask then cuts short.
ANSWER_IS = "The answer is"
_SENTENCE = ANSWER_IS + " "
_QUOTATION = _SENTENCE + '"'


class ShortValue(NamedTuple):
    """How one is asked for. Were what ends it banned, a number would get more digits."""

    words: str
    lead: str
    endings: tuple[str, ...]
    narrowed: Constraint | None = None

    @property
    def closing(self) -> str:
        """What follows the value in an example."""
        return '".' if self.lead == _QUOTATION else "".join(self.endings[:1])


def short_value(constraint: Constraint) -> ShortValue | None:
    """None for a document, for prose, and for what has no description."""
    with contextlib.suppress(ConstraintError, LimitError):
        if isinstance(constraint, Regex):
            return _match(constraint)
        if isinstance(constraint, Choice):
            return _option(constraint)
        if may_be_document(constraint):
            return None
        if isinstance(constraint, JsonSchema):
            return _scalar(view_of(constraint))
        if _is_word_or_number(constraint):
            return ShortValue(describe(constraint), _SENTENCE, (".",))
    return None


def _scalar(view: View) -> ShortValue:
    options = view.constants
    if 0 < len(options) <= MOST_CONSTANTS and all(isinstance(each, str) for each in options):
        words = "\n".join(filter(None, [words_of(view), describe(Choice(options))]))
        return ShortValue(words, _SENTENCE, (".",))
    key, kind = "answer", kind_of(view)
    # Otherwise the model writes a sentence, which the bound cuts off before the answer.
    if kind.startswith("string,") and view.get("maxLength") in range(_SHORT_STRING + 1):
        key, kind = "short_answer", kind.replace("string", "a word or a short phrase", 1)
    return ShortValue(describe_member(key, kind, words_of(view)), f'{{"{key}": ', ("}",))


def _option(choice: Choice) -> ShortValue:
    options = choice.options
    is_open_ended = any(b.startswith(a) for a, b in pairwise(sorted(options)))
    # An option may have the space that the model's token for it begins with.
    if all(each.startswith(" ") for each in options):
        return ShortValue(describe(choice), ANSWER_IS, (".",) * is_open_ended)
    if any('"' in each for each in options):
        return ShortValue(describe(choice), _SENTENCE, ())
    return ShortValue(describe(choice), _QUOTATION, ('".', '"', '."') * is_open_ended)


@metered(COMPILE)
def _match(pattern: Regex) -> ShortValue | None:
    def may_hold(part: str) -> bool:
        return is_live(terms.both(pattern.term, pattern_term(f"(?s).*{part}.*")))

    if not may_hold(r"\D"):  # Within quotes, small models get a number wrong far more often.
        return ShortValue(describe(pattern), _SENTENCE, (".",))
    is_short = not may_hold(r"\w \w") or not fits(pattern.term, _SHORT_STRING + 1, UNBOUNDED)
    # A model puts its full stop within the quotes. Only in prose is that a part of the value.
    endings = ('".', '."', '"') if is_short else ('".', '"', '."')
    if not may_hold('["\\n]') and not may_be_document(pattern):
        return ShortValue(describe(pattern), _QUOTATION, endings)
    unquoted = _Unquoted(pattern)
    is_document = may_be_document(pattern) and not may_begin(pattern, "a")
    if is_document or not (is_short and is_live(unquoted.term)):
        return None
    return ShortValue(describe(pattern), _QUOTATION, endings, unquoted)


class _Unquoted(Constraint):
    """A pattern's matches that have no quote, or the model's closing one would not end them."""

    may_take_whole_tokens = False

    def __init__(self, pattern: Regex) -> None:
        self._pattern, self.footprint = pattern, pattern.footprint
        self.term = terms.both(pattern.term, pattern_term('[^"]*'))

    def content(self) -> object:
        return self._pattern.digest

    def start(self, then: ParserState = END) -> ParserState:
        return before_text(self.term, then)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return always_finishes_with(self.term, single_bytes)


def _is_word_or_number(constraint: Constraint) -> bool:
    if may_begin(constraint, _SENTENCE):
        return False
    if isinstance(constraint, Either) and all(isinstance(p, Choice) for p in constraint.parts):
        return True
    is_composed = isinstance(constraint, (Grammar, Either, Sequence))
    return is_composed and any(may_begin(constraint, each) for each in "0123456789")

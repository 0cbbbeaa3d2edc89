"""Asks for a number, a boolean or a short string so that the model's first tokens are the value.

Asked outright, a model begins a sentence, and the mask makes a wrong value of that: 17 + 25 comes
out as 17. So its turn is begun for it, up to the value. The two beginnings here gave the most right
answers in `scripts/bench values`.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple

from guided.chat.descriptions import describe, describe_member, view_of
from guided.chat.kinds import kind_of, words_of
from guided.chat.schema_views import View
from guided.composition.rest import may_begin
from guided.constraint import Choice, Constraint
from guided.errors import LimitError
from guided.regex import terms
from guided.regex.constraint import Regex
from guided.regex.liveness import is_live
from guided.regex.lowering import pattern_term
from guided.schema.constraint import JsonSchema
from guided.util.work import COMPILE, metered

_SHORT_STRING = 60  # characters
_SENTENCE = "The answer is "
_ESCAPED = '"\\\n'


class ShortValue(NamedTuple):
    """How one is asked for. Were what ends it banned, a number would get more digits."""

    words: str
    lead: str
    endings: tuple[str, ...]


def may_be_document(constraint: Constraint) -> bool:
    return any(may_begin(constraint, each) for each in "{[")


def short_value(constraint: Constraint) -> ShortValue | None:
    """None for a document, and for a text that cannot stand as it is between quotes."""
    if isinstance(constraint, JsonSchema) and not may_be_document(constraint):
        return _scalar(view_of(constraint))
    endings: tuple[str, ...] = ('".', '"', '."')
    if isinstance(constraint, Choice) and set(_ESCAPED).isdisjoint("".join(constraint.options)):
        if not any(b.startswith(a) for a, b in pairwise(sorted(constraint.options))):
            endings = ()
        # An option may have the space that the model's token for it begins with.
        if all(each.startswith(" ") for each in constraint.options):
            return ShortValue(describe(constraint), _SENTENCE.rstrip(), (".",) * bool(endings))
    elif not isinstance(constraint, Regex) or _may_need_escapes(constraint):
        return None
    return ShortValue(describe(constraint), _SENTENCE + '"', endings)


def _scalar(view: View) -> ShortValue:
    if view.constants and all(isinstance(each, str) for each in view.constants):
        words = "\n".join(filter(None, [words_of(view), describe(Choice(view.constants))]))
        return ShortValue(words, _SENTENCE, (".",))
    key, kind = "answer", kind_of(view)
    # Otherwise the model writes a sentence, which the bound cuts off before the answer.
    if kind.startswith("string,") and view.get("maxLength") in range(_SHORT_STRING + 1):
        key, kind = "short_answer", kind.replace("string", "a word or a short phrase", 1)
    return ShortValue(describe_member(key, kind, words_of(view)), f'{{"{key}": ', ("}",))


def _may_need_escapes(pattern: Regex) -> bool:
    try:
        return not isinstance(pattern.pattern, str | re.Pattern) or _has_escapes(pattern)
    except LimitError:
        return True


@metered(COMPILE)
def _has_escapes(pattern: Regex) -> bool:
    return is_live(terms.both(pattern.term, pattern_term(r'(?s).*["\\\n].*')))

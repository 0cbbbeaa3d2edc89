"""Asks for a number, a boolean or a short string so that the model's first tokens are the value.

Asked outright, a model begins a sentence, and the mask makes a wrong value of that: 17 + 25 comes
out as 17. So the value is asked for as a member of an object, which the model's turn has begun.
"""

from __future__ import annotations

import contextlib
from itertools import pairwise
from typing import NamedTuple

from guided.chat.descriptions import VALUE_KEY
from guided.composition.rest import may_begin
from guided.constraint import Choice, Constraint
from guided.errors import LimitError
from guided.regex import terms
from guided.regex.constraint import Regex
from guided.regex.liveness import is_live
from guided.regex.lowering import pattern_term
from guided.schema.constraint import JsonSchema
from guided.util.work import COMPILE, metered

_OPENING = f'{{"{VALUE_KEY}": '
_ESCAPED = '"\\\n'


class Member(NamedTuple):
    """The text around a value. Were its ending banned, a number would get more digits."""

    lead: str
    endings: tuple[str, ...]


def may_be_document(constraint: Constraint) -> bool:
    return any(may_begin(constraint, each) for each in "{[")


def member_for(constraint: Constraint) -> Member | None:
    """None unless its every text can stand as it is in an object."""
    quoted = Member(_OPENING + '"', ('"}', '"'))
    if isinstance(constraint, JsonSchema) and not may_be_document(constraint):
        return Member(_OPENING, ("}",))
    if isinstance(constraint, Choice) and set(_ESCAPED).isdisjoint("".join(constraint.options)):
        is_open_ended = any(b.startswith(a) for a, b in pairwise(sorted(constraint.options)))
        return quoted if is_open_ended else Member(quoted.lead, ())
    if isinstance(constraint, Regex):
        with contextlib.suppress(LimitError):
            return None if _needs_escapes(constraint) else quoted
    return None


@metered(COMPILE)
def _needs_escapes(pattern: Regex) -> bool:
    return is_live(terms.both(pattern.term, pattern_term(r'(?s).*["\\\n].*')))

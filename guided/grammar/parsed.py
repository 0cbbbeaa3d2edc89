"""Rules as a constraint, whichever syntax they were read from."""

from __future__ import annotations

from collections.abc import Iterable

from guided.constraint import Constraint, Note
from guided.fsm.language import END, ParserState
from guided.grammar.earley import Earley
from guided.grammar.linking import Linked
from guided.grammar.rules import Rules
from guided.regex.kinds import ANY_CHAR
from guided.regex.lexers import text_lexer
from guided.regex.liveness import always_finishes_with


class Parsed(Constraint):
    def __init__(self, rules: Rules) -> None:
        linked = Linked(rules, Parsed)
        self.root = linked.start
        after_letters = linked.after_letters()
        self._alone = Earley(linked.start, after_letters, linked.has_winners)
        # What follows the grammar may read any character, so it rules out fewer tokens.
        self._followed = Earley(
            linked.start, after_letters and text_lexer(ANY_CHAR), linked.has_winners
        )
        self._notes = linked.notes
        self._terms = tuple(linked.terms)
        self._embedded = [node.constraint for node in linked.embedded.values()]
        self.may_take_whole_tokens = any(each.may_take_whole_tokens for each in self._embedded)
        self.footprint = sum(each.footprint for each in self._embedded)

    @property
    def notes(self) -> tuple[Note, ...]:
        inner = [note for each in self._embedded for note in each.notes]
        return tuple(dict.fromkeys([*self._notes, *inner]))

    def start(self, then: ParserState = END) -> ParserState:
        return (self._alone if then is END else self._followed).before(then)

    def required_tokens(self) -> Iterable[int | str]:
        return [token for each in self._embedded for token in each.required_tokens()]

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return all(always_finishes_with(term, single_bytes) for term in self._terms) and all(
            each.always_finishes_with(single_bytes) for each in self._embedded
        )

"""The language of some rules, whichever syntax they were written in."""

from __future__ import annotations

from collections.abc import Iterable

from guided.constraint import Note
from guided.fsm.position import Position
from guided.grammar.earley import Parser
from guided.grammar.linking import Linked
from guided.grammar.rules import Rules
from guided.regex.alphabet import always_finishes_with


class Language:
    def __init__(self, rules: Rules) -> None:
        linked = Linked(rules)
        self._terms = tuple(linked.terms)
        self._embedded = [node.constraint for node in linked.embedded.values()]
        self._parser = Parser(linked.start)

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(note for constraint in self._embedded for note in constraint.notes)

    @property
    def may_take_whole_tokens(self) -> bool:
        return any(constraint.may_take_whole_tokens for constraint in self._embedded)

    def start(self, then: Position) -> Position:
        return self._parser.position(then)

    def required_tokens(self) -> Iterable[int | str]:
        return [token for constraint in self._embedded for token in constraint.required_tokens()]

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return all(always_finishes_with(term, single_bytes) for term in self._terms) and all(
            constraint.always_finishes_with(single_bytes) for constraint in self._embedded
        )

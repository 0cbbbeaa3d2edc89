"""Joins named rules into a graph of nodes, and refuses a grammar that has no text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from guided.constraint import Constraint
from guided.fsm.language import LexerState
from guided.grammar.folding import Folder
from guided.grammar.nodes import Embedded, Node, Nonterminal, Terminal, settle_costs
from guided.grammar.rules import (
    Alternation,
    Concatenation,
    Expression,
    Location,
    Reference,
    Repetition,
    Rules,
)
from guided.regex import charset
from guided.regex.derivatives import character_sets
from guided.regex.lexers import text_lexer
from guided.regex.terms import Term, chars
from guided.util.work import tick

_LETTERS = charset.union(*charset.CASES)


class Linked:
    """`start`, and the terminals of the rules that it reaches."""

    def __init__(self, rules: Rules) -> None:
        uses = _uses(rules)
        self._folder = Folder()
        self.embedded: dict[int, Embedded] = {}
        self.terms: dict[Term, None] = {}
        self._rules = {name: Nonterminal() for name in _callees_first(rules.start, uses)}
        callers: dict[Nonterminal, list[Nonterminal]] = {rule: [] for rule in self._rules.values()}
        for name, rule in self._rules.items():
            body = self._node(rules.by_name[name].body)
            rule.define(self._folder.without_recursion(rule, body) if name in uses[name] else body)
            for used in uses[name]:
                callers[self._rules[used]].append(rule)
        settle_costs(callers)
        self.start = self._rules[rules.start]
        if self.start.cost == math.inf:
            culprit = next(name for name, rule in self._rules.items() if rule.cost == math.inf)
            raise rules.by_name[culprit].location.error(
                f"the grammar matches nothing, as the rule {culprit!r} can never finish"
            )

    def after_letters(self) -> LexerState | None:
        """As a parser state has it. A terminal that may start with a letter gives all it holds."""
        if self.embedded:
            return None
        found = {_LETTERS}
        for term in self.terms:
            first = character_sets(term, first_only=True)
            is_word = any(charset.intersection(members, _LETTERS) for members in first)
            found |= character_sets(term, first_only=False) if is_word else first
        beyond = [members for members in found if members[-1] > 0x80]
        return text_lexer(chars(charset.union(_LETTERS, *beyond)))

    def _node(self, expression: Expression) -> Node:
        tick()
        if isinstance(expression, Term):
            self.terms[expression] = None
            return self._folder.terminal(expression)
        if isinstance(expression, Reference):
            rule = self._rules[expression.name]
            return rule.body if isinstance(rule.body, Terminal) else rule
        if isinstance(expression, Concatenation):
            return self._folder.chain([self._node(part) for part in expression.parts])
        if isinstance(expression, Alternation):
            return self._folder.fork([self._node(option) for option in expression.options])
        if isinstance(expression, Repetition):
            return self._folder.loop(self._node(expression.body), expression.least, expression.most)
        return self._embed(expression)

    def _embed(self, constraint: Constraint) -> Embedded:
        if id(constraint) not in self.embedded:
            self.embedded[id(constraint)] = Embedded(constraint)
        return self.embedded[id(constraint)]


def _uses(rules: Rules) -> dict[str, dict[str, None]]:
    if rules.start not in rules.by_name:
        raise Location(1, 1).error(f"there is no rule {rules.start!r} to start from")
    uses: dict[str, dict[str, None]] = {}
    for name, rule in rules.by_name.items():
        uses[name] = {}
        for reference in _references(rule.body):
            if reference.name not in rules.by_name:
                raise reference.location.error(f"the rule {reference.name!r} is not defined")
            uses[name][reference.name] = None
    return uses


def _references(expression: Expression) -> Iterator[Reference]:
    pending = [expression]
    while pending:
        expression = pending.pop()
        if isinstance(expression, Reference):
            yield expression
        elif isinstance(expression, Concatenation):
            pending += reversed(expression.parts)
        elif isinstance(expression, Alternation):
            pending += reversed(expression.options)
        elif isinstance(expression, Repetition):
            pending.append(expression.body)


def _callees_first(start: str, uses: dict[str, dict[str, None]]) -> Iterable[str]:
    """The rules that `start` reaches, each after those that it uses unless they use it too."""
    seen = {start}
    path = [(start, iter(uses[start]))]
    while path:
        name, unvisited = path[-1]
        used = next((each for each in unvisited if each not in seen), None)
        if used is None:
            path.pop()
            yield name
        else:
            seen.add(used)
            path.append((used, iter(uses[used])))

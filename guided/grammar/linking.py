"""Joins named rules into a graph of nodes, and refuses a grammar that has no text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator

from guided.composition.caps import Capped
from guided.constraint import Constraint, Note
from guided.fsm.language import LexerState
from guided.grammar.folding import Folder, term_of
from guided.grammar.laziness import Text, can_always_end, capped_until, earliest
from guided.grammar.nodes import Embedded, Node, Nonterminal, Terminal, settle_costs
from guided.grammar.rules import (
    Alternation,
    Concatenation,
    Expression,
    Limited,
    Location,
    Reference,
    Repetition,
    Rule,
    Rules,
)
from guided.regex import charset
from guided.regex.derivatives import character_sets
from guided.regex.kinds import ANY_CHAR, Term
from guided.regex.lexers import text_lexer
from guided.regex.liveness import is_live
from guided.regex.terms import both, chars, repeat
from guided.util.work import tick

_LETTERS = charset.union(*charset.CASES)


class Linked:
    """`start`, and the terminals of the rules that it reaches."""

    def __init__(self, rules: Rules, as_constraint: Callable[[Rules], Constraint]) -> None:
        """`as_constraint` serves a rule with a cap on its tokens, which is parsed by itself."""
        uses = _uses(rules)
        self._source = rules
        self._as_constraint = as_constraint
        self.has_winners = False
        self.notes: list[Note] = []
        self._folder = Folder()
        self.embedded: dict[int, Embedded] = {}
        self.terms: dict[Term, None] = {}
        self._rules = {name: Nonterminal() for name in _callees_first(rules.start, uses)}
        callers: dict[Nonterminal, list[Nonterminal]] = {rule: [] for rule in self._rules.values()}
        for name, rule in self._rules.items():
            self._name = name
            body = self._node(rules.by_name[name].body)
            rule.define(self._folder.without_recursion(rule, body) if name in uses[name] else body)
            for used in uses[name]:
                callers[self._rules[used]].append(rule)
        settle_costs(callers)
        self.start = self._rules[rules.start]
        if self.start.cost == math.inf:
            culprit = next(name for name, rule in self._rules.items() if rule.cost == math.inf)
            cause = f", as the rule {culprit!r} can never finish" if culprit else ""
            raise rules.by_name[culprit].location.error(f"the grammar matches nothing{cause}")

    def after_letters(self) -> LexerState | None:
        """As a parser state has it. A terminal that may start with a letter gives all it holds."""
        if self.embedded or self.has_winners:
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
        if isinstance(expression, Limited):
            return self._limited(expression)
        assert isinstance(expression, Constraint)
        return self._embed(expression)

    def _embed(self, constraint: Constraint, wins: Term | None = None) -> Embedded:
        if id(constraint) not in self.embedded:
            self.embedded[id(constraint)] = Embedded(constraint, wins)
        return self.embedded[id(constraint)]

    def _limited(self, rule: Limited) -> Node:
        body = self._node(rule.body)
        if not body.is_regular:
            if rule.is_lazy or rule.max_chars is not None or rule.max_tokens is None:
                raise rule.location.error(
                    "lazy and max_chars need a rule of text alone, which does not nest"
                )
            # Where it uses itself, the outermost cap is the first to be reached.
            by_name = self._source.by_name | {self._name: Rule(rule.body, rule.location)}
            part = self._as_constraint(Rules(self._name, by_name))
            return self._capped(part, rule.max_tokens, rule)
        whole = term_of(body)
        wins = whole if rule.wins and not whole.nullable and is_live(whole) else None
        self.has_winners |= wins is not None
        term = earliest(whole) if rule.is_lazy else whole
        if rule.max_chars is not None:
            term = both(term, repeat(ANY_CHAR, 0, rule.max_chars))
        self.terms[term] = None
        if rule.max_tokens is None or not is_live(term):
            return Terminal(term, wins) if wins else self._folder.terminal(term)
        is_until = rule.is_lazy and rule.max_chars is None and not whole.nullable
        if is_until and (until := capped_until(whole, rule.max_tokens)):
            return self._embed(until, wins)
        return self._capped(Text(term), rule.max_tokens, rule, wins)

    def _capped(
        self, part: Constraint, max_tokens: int, rule: Limited, wins: Term | None = None
    ) -> Node:
        if not (isinstance(part, Text) and can_always_end(part.term)):
            message = "exceeded where the rule cannot end yet: it then ends as soon as it can"
            self.notes.append(rule.location.note("max_tokens", message, is_ignored=True))
        return self._embed(Capped(part, max_tokens), wins)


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
        elif isinstance(expression, Repetition | Limited):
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

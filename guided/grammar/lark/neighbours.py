"""Terminals that look at the character before or after them, such as `/\\bif\\b/`.

Between two terminals stands a *seam*: the kind of character before it, and what the last terminal
asks of the next. Each rule is split by the seams at its two ends, so that `/if\\b/ NAME` keeps only
the texts with something ignored in between. That is a grammar again, with no lookarounds in it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from guided.fsm.language import UNBOUNDED
from guided.grammar.rules import (
    Alternation,
    Concatenation,
    Expression,
    Location,
    Looking,
    Next,
    Reference,
    Repetition,
    Rule,
    Rules,
    all_of,
    any_of,
)
from guided.regex import charset, terms
from guided.regex.charset import NO_CHARS, CharSet
from guided.regex.derivatives import character_sets, starting_with
from guided.regex.kinds import ANY_TEXT, EMPTY, Term
from guided.regex.liveness import is_live
from guided.util.work import tick

ANY_NEXT = Next()


class _Seam(NamedTuple):
    before: CharSet | None  # None at the start, and empty where it is not known
    after: Next


_Split = dict[_Seam, Expression]  # by the seam at the end


def without_lookarounds(rules: Rules, terminals: Sequence[Looking]) -> Rules:
    splitter = _Splitter(rules, frozenset().union(*[each.tells_apart for each in terminals]))
    location = rules.by_name[rules.start].location
    first = _Seam(None if splitter.kinds else NO_CHARS, ANY_NEXT)
    ends = splitter.settle(Reference(rules.start, location), first)
    by_name = splitter.rules(location)
    by_name[""] = Rule(
        any_of([each for seam, each in ends.items() if seam.after.may_end]), location
    )
    return Rules("", by_name)


class _Splitter:
    """Finds the seams at which each rule may end, as a least fixed point."""

    def __init__(self, rules: Rules, tested: frozenset[CharSet]) -> None:
        self.kinds = charset.partition(tested) if tested else ()
        self._bodies: dict[Hashable, Expression] = {n: r.body for n, r in rules.by_name.items()}
        self._splits: dict[tuple[Hashable, _Seam], _Split] = {}
        self._callers: dict[tuple[Hashable, _Seam], dict[tuple[Hashable, _Seam], None]] = {}
        self._pending: dict[tuple[Hashable, _Seam], None] = {}
        self._current: tuple[Hashable, _Seam] | None = None
        self._names: dict[tuple[Hashable, _Seam, _Seam], str] = {}
        self._terminals: dict[tuple[Term, _Seam], _Split] = {}

    def settle(self, start: Reference, seam: _Seam) -> _Split:
        self._split(start, seam)
        while self._pending:
            key = self._current = self._pending.popitem()[0]
            known = len(self._splits[key])
            self._splits[key] = self._split(self._bodies[key[0]], key[1])
            if len(self._splits[key]) > known:
                self._pending.update(self._callers[key])
        return self._split(start, seam)

    def rules(self, location: Location) -> dict[str, Rule]:
        return {
            name: Rule(self._splits[rule, first][last], location)
            for (rule, first, last), name in self._names.items()
        }

    def _call(self, rule: Hashable, seam: _Seam) -> _Split:
        key = (rule, seam)
        if key not in self._splits:
            self._splits[key], self._callers[key], self._pending[key] = {}, {}, None
        if self._current is not None:
            self._callers[key][self._current] = None
        shown = rule if isinstance(rule, str) else "group"
        return {
            last: Reference(
                self._names.setdefault((rule, seam, last), f"{shown} ({len(self._names)})"),
                Location(1, 1),
            )
            for last in self._splits[key]
        }

    def _split(self, expression: Expression, seam: _Seam) -> _Split:
        tick()
        if isinstance(expression, Reference):
            return self._call(expression.name, seam)
        if isinstance(expression, Term):
            if (expression, seam) not in self._terminals:
                self._terminals[expression, seam] = dict(self._split_term(expression, seam))
            return self._terminals[expression, seam]
        if isinstance(expression, Alternation):
            return _merged([self._split(option, seam) for option in expression.options])
        if isinstance(expression, Concatenation):
            return self._split_sequence(expression, 0, seam)
        if isinstance(expression, Repetition):
            return self._split_repeat(expression, seam)
        if isinstance(expression, Looking):
            if seam.before == NO_CHARS and expression.tells_apart:
                return {}
            variants = expression.variants(seam.before[0] if seam.before else None)
            return _merged(
                [
                    {
                        last._replace(after=after): each
                        for last, each in self._split(text, seam).items()
                    }
                    for after, text in variants.items()
                ]
            )
        # Of another constraint, neither the first character nor the last is known.
        return {_Seam(NO_CHARS, ANY_NEXT): expression} if seam.after == ANY_NEXT else {}

    def _split_term(self, term: Term, seam: _Seam) -> Iterator[tuple[_Seam, Expression]]:
        found: dict[_Seam, list[Expression]] = {seam: [EMPTY]} if term.nullable else {}
        if not self.kinds and seam.after == ANY_NEXT:
            yield seam, term
            return
        term = starting_with(term, seam.after.chars)
        held = charset.union(*character_sets(term, first_only=False))
        kinds = [kind for kind in self.kinds if charset.intersection(kind, held)] or [NO_CHARS]
        endings = dict.fromkeys(kinds, term)
        if len(kinds) > 1 or (self.kinds and not term.exact):
            last_chars = {kind: terms.sequence(ANY_TEXT, terms.chars(kind)) for kind in self.kinds}
            endings = {kind: terms.both(term, last) for kind, last in last_chars.items()}
        live = {kind: each for kind, each in endings.items() if is_live(each)}
        for kind, each in live.items():
            found.setdefault(_Seam(kind, ANY_NEXT), []).append(each if len(live) > 1 else term)
        yield from ((last, any_of(options)) for last, options in found.items())

    def _split_sequence(self, sequence: Concatenation, start: int, seam: _Seam) -> _Split:
        before: list[Expression] = []
        for number, part in enumerate(sequence.parts[start:], start + 1):
            split = self._split(part, seam)
            if len(split) != 1:
                # The rest becomes a rule, or each seam here would need a copy of it.
                rest = (id(sequence), number)
                self._bodies.setdefault(rest, Concatenation(sequence.parts[number:]))
                return _merged(
                    [
                        {last: all_of([*before, head, tail]) for last, tail in tails.items()}
                        for middle, head in split.items()
                        for tails in [self._call(rest, middle)]
                    ]
                )
            ((seam, head),) = split.items()
            before.append(head)
        return {seam: all_of(before)}

    def _split_repeat(self, repeat: Repetition, seam: _Seam) -> _Split:
        body, least, most = repeat.body, repeat.least, repeat.most
        rounds = self._split(body, seam)
        if rounds.keys() <= {seam}:
            return {seam: Repetition(rounds[seam], least, most)} if rounds else _empty(seam, least)
        key = (id(body), least, most)
        if key not in self._bodies:
            rest = Repetition(body, max(least - 1, 0), most - (most < UNBOUNDED))
            again = [Concatenation((body, rest))] if most else []
            self._bodies[key] = Alternation((*again, *([] if least else [EMPTY])))
        return self._call(key, seam)


def _empty(seam: _Seam, least: int) -> _Split:
    return {} if least else {seam: EMPTY}


def _merged(splits: list[_Split]) -> _Split:
    options: dict[_Seam, list[Expression]] = {}
    for split in splits:
        for seam, expression in split.items():
            options.setdefault(seam, []).append(expression)
    return {seam: any_of(each) for seam, each in options.items()}

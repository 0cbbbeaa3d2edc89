"""*Gaps*: the text that `%ignore` allows before a terminal, and at the end of the text.

Lark skips only what `re.match` finds, never a shorter match. So a comment runs to the end of its
line, and what may be skipped depends on the character that comes next.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial

from guided.errors import ConstraintError
from guided.grammar.lark.machine import Machine, MachineState, TooLargeError, is_everything
from guided.grammar.lark.matching import first_and_every_match, ignored_tree
from guided.grammar.rules import Alternation, Concatenation, Expression, Looking, Next
from guided.regex import charset, terms
from guided.regex.charset import CharSet
from guided.regex.derivatives import first_chars, starting_with
from guided.regex.kinds import Term
from guided.regex.liveness import is_live
from guided.util.memo import TERMS


class Gaps:
    def __init__(self, regexes: tuple[str, ...]) -> None:
        matches = [first_and_every_match(regex, ignored_tree(regex)) for regex in regexes]
        first, every = (terms.repeat(terms.either(*each)) for each in zip(*matches, strict=True))
        try:
            machine = Machine(first, every)
        except TooLargeError:
            raise ConstraintError("the ignored terminals are too complex") from None

        by_ends: dict[frozenset[MachineState], list[CharSet]] = {}
        undecided = []
        for members in machine.classes:
            endings = {state: state.endings_before(members[0]) for state in machine.states}
            ends = frozenset(state for state, rest in endings.items() if is_everything(rest))
            by_ends.setdefault(ends, []).append(members)
            if any(is_live(rest) for state, rest in endings.items() if state not in ends):
                undecided.append(members)
        self._undecided = charset.union(*undecided)

        # The same states give the same term, so that a gap stays one terminal.
        at_end = frozenset(state for state in machine.states if state.ends_with_the_text())
        gaps = {ends: machine.term(ends) for ends in (*by_ends, at_end)}
        next_chars: dict[Term, list[CharSet]] = {}
        for ends, sets in by_ends.items():
            next_chars.setdefault(gaps[ends], []).extend(sets)
        self._next_chars = {gap: charset.union(*sets) for gap, sets in next_chars.items()}
        self.at_end = gaps[at_end]
        # The gap before most characters, for a constraint, whose first ones are not known.
        self.usual = max(self._next_chars, key=lambda gap: charset.size(self._next_chars[gap]))

    def before(self, terminal: Term) -> Expression:
        """`terminal` with its gap in front."""
        gaps = self._gaps_before(terminal)
        if len(gaps) == 1:
            return Concatenation((gaps[0], terminal))
        return Alternation(
            tuple(
                Concatenation((gap, starting_with(terminal, self._next_chars[gap]))) for gap in gaps
            )
        )

    def before_looking(self, terminal: Looking, texts: Term) -> Expression:
        """As `before`. `texts` has all that the terminal may match."""

        def starting(first: CharSet, before: int | None) -> dict[Next, Term]:
            variants = terminal.variants(before).items()
            return {after: starting_with(term, first) for after, term in variants}

        return Alternation(
            tuple(
                Concatenation(
                    (gap, replace(terminal, variants=partial(starting, self._next_chars[gap])))
                )
                for gap in self._gaps_before(texts)
            )
        )

    def _gaps_before(self, terminal: Term) -> list[Term]:
        first = first_chars(terminal)
        return [
            gap for gap, chars in self._next_chars.items() if charset.intersection(chars, first)
        ]

    def is_narrowed_before(self, terminal: Term) -> bool:
        """Whether Lark would need more than its first character to tell where a gap ends."""
        return bool(
            self._undecided and charset.intersection(self._undecided, first_chars(terminal))
        )


@lru_cache(maxsize=64)
def gaps_of(regexes: tuple[str, ...]) -> Gaps:
    return Gaps(regexes)


TERMS.cleaners.append(gaps_of.cache_clear)

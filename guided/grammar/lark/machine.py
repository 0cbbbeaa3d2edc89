"""The automaton of a term whose lookaheads see past its own end, into text that is not known."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from guided.regex import charset, terms
from guided.regex.charset import CharSet
from guided.regex.derivatives import character_sets, close, derive
from guided.regex.kinds import ANY_CHAR, ANY_TEXT, EMPTY, NOTHING, Term
from guided.regex.liveness import is_live

MAX_TRANSITIONS = 20_000


class TooLargeError(Exception):
    pass


class MachineState(NamedTuple):
    """What is left of the term, and the history that answers its lookbehinds."""

    term: Term
    history: tuple[tuple[Term, Term], ...]

    def after(self, char: int) -> MachineState:
        before = dict(self.history)
        history = tuple((body, derive(left, char, before)) for body, left in self.history)
        return MachineState(derive(self.term, char, before), history)

    def ends_with_the_text(self) -> bool:
        return close(self.term, dict(self.history)).nullable

    def matched_texts(self) -> Term:
        """The rests of the text that give a match, whether it ends here or further on."""
        return close(terms.sequence(self.term, ANY_TEXT), dict(self.history))

    def endings_before(self, char: int) -> Term:
        """What may follow `char` for a match to end here, just before it."""
        beyond = MachineState(terms.sequence(self.term, ANY_CHAR), self.history).after(char)
        ended = [option for option in terms.options(beyond.term) if option.longest == 0]
        return MachineState(terms.either(*ended), beyond.history).matched_texts()


def is_everything(term: Term) -> bool:
    return not is_live(terms.negation(term))


class Machine:
    """All the states of `term`. `plain` has the same matches and maybe more, in a simpler form."""

    def __init__(self, term: Term, plain: Term, before: int | None = None) -> None:
        """`before` is the character that precedes the text."""
        self._plain = plain
        sets = [character_sets(each, first_only=False) for each in (term, plain, *term.behinds)]
        self.classes = charset.partition(frozenset().union(*sets))
        history = tuple((body, terms.sequence(ANY_TEXT, body)) for body in term.behinds)
        if before is not None:
            history = MachineState(NOTHING, history).after(before).history
        dead = MachineState(NOTHING, history)
        self.states = [MachineState(term, history), dead]
        self._transitions: list[list[int]] = []  # by state, then by class
        numbers = {state: number for number, state in enumerate(self.states)}
        for state in self.states:
            if len(self.states) * len(self.classes) > MAX_TRANSITIONS:
                raise TooLargeError
            targets = [state.after(members[0]) for members in self.classes]
            targets = [dead if target.term is NOTHING else target for target in targets]
            for target in targets:
                if target not in numbers:
                    numbers[target] = len(self.states)
                    self.states.append(target)
            self._transitions.append([numbers[target] for target in targets])

    def term(self, accepted: Collection[MachineState]) -> Term:
        """The texts that lead to those states, as a term with no lookarounds."""
        accepting = [state in accepted for state in self.states]
        if not any(accepting[1:]) and not any(0 in row for row in self._transitions):
            return EMPTY if accepting[0] else NOTHING
        # The plain term shares its scans with other grammars, and knows its own counts.
        return self._plain if self._is_plain(accepting) else self._smallest(accepting)

    def _is_plain(self, accepting: list[bool]) -> bool:
        if self._plain.looks:
            return False
        pairs = [(0, self._plain)]
        seen = set(pairs)
        for number, plain in pairs:
            if (
                accepting[number] != plain.nullable
                or len(pairs) * len(self.classes) > MAX_TRANSITIONS
            ):
                return False
            for members, target in zip(self.classes, self._transitions[number], strict=True):
                if (pair := (target, derive(plain, members[0]))) not in seen:
                    seen.add(pair)
                    pairs.append(pair)
        return True

    def _smallest(self, accepting: list[bool]) -> Term:
        """Merge the states that no text tells apart, as each may cost a scan of the vocabulary."""
        blocks, count = list(map(int, accepting)), 0
        while count < (count := len(set(blocks))):
            numbers: dict[tuple[int, ...], int] = {}
            blocks = [
                numbers.setdefault((block, *[blocks[target] for target in row]), len(numbers))
                for block, row in zip(blocks, self._transitions, strict=True)
            ]
        transitions: list[list[tuple[CharSet, int]]] = [[] for _ in range(count)]
        for block, row in dict(zip(blocks, self._transitions, strict=True)).items():
            by_target: dict[int, list[CharSet]] = {}
            for members, target in zip(self.classes, row, strict=True):
                by_target.setdefault(blocks[target], []).append(members)
            transitions[block] = [
                (charset.union(*sets), target) for target, sets in by_target.items()
            ]
        ends = {block for block, accepts in zip(blocks, accepting, strict=True) if accepts}
        return terms.automaton(transitions, ends, blocks[0])

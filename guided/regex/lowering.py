"""From a pattern's tree to a term."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache

from guided import limits
from guided.fsm.language import UNBOUNDED
from guided.regex import charset, terms
from guided.regex.charset import NO_CHARS, CharSet
from guided.regex.derivatives import closed
from guided.regex.kinds import ANY_CHAR, ANY_TEXT, EMPTY, Chars, Term, Word
from guided.regex.parser import parse
from guided.regex.syntax import (
    Alternation,
    Anchor,
    Atomic,
    Lookaround,
    Node,
    OneOf,
    Place,
    Repeat,
    Sequence,
    Text,
    error_at,
    has_fixed_length,
    length_range,
)
from guided.regex.terms import ahead, behind, either, sequence
from guided.util.work import tick

# Each level repeats the lookaheads of the levels within it.
MAX_ATOMIC_NESTING = 12
# Inside an atomic group, some counted repeats are written out round by round.
MAX_UNROLLED_ROUNDS = 64
# Nested repeats multiply those rounds, so all of a pattern's share one allowance.
_MAX_UNROLLED_NODES = 20_000
FEW_WORDS = 32
SURROGATE = re.compile("[\ud800-\udfff]")


def pattern_term(pattern: str, flags: int = 0) -> Term:
    """The closed term for the texts that `pattern` matches in full."""
    try:
        return closed(Lowering(pattern).term(parse(pattern, flags)))
    except RecursionError:
        raise limits.exceeded("nesting", "regex: the pattern nests too deeply") from None


class Lowering:
    """The terms of one pattern's nodes, with anchors as lookarounds."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.allowance = _MAX_UNROLLED_NODES + 4 * len(pattern)
        # By node identity: atomic groups ask for the same term many times.
        self.lowered: dict[int, Term] = {}
        self._rewritten: list[Node] = []  # kept alive, or their identities could be reused
        # By offset, so that the two nodes of a possessive repeat count once.
        self.open_atomics: frozenset[int] = frozenset()

    def term(self, node: Node) -> Term:
        """Every way that `node` can match."""
        tick()
        term = self.lowered.get(id(node))
        if term is not None:
            return term
        match node:
            case Text():
                term = terms.literal(node.text)
            case OneOf():
                term = terms.chars(node.chars)
            case Sequence():
                term = sequence(*map(self.term, node.items))
            case Alternation():
                term = self._alternation(node.options)
            case Repeat():
                term = _repeat(self.term(node.body), node.least, node.most)
            case Anchor():
                term = _anchor(node.place, node.word_chars)
            case Lookaround():
                look = behind if node.behind else ahead
                term = look(self.term(node.body), negate=node.negate)
            case Atomic():
                term = self._atomic(node)
        self.lowered[id(node)] = term
        return term

    def _alternation(self, options: list[Node]) -> Term:
        words = list(map(_as_word, options)) if len(options) > FEW_WORDS else []
        listed = [word for word in words if word is not None]
        if len(listed) <= FEW_WORDS:
            return either(*map(self.term, options))
        others = [each for each, word in zip(options, words, strict=True) if word is None]
        return either(terms.word_list(listed), *map(self.term, others))

    def _atomic(self, node: Atomic) -> Term:
        enclosing = self.open_atomics
        self.open_atomics = enclosing | {node.offset}
        if len(self.open_atomics) > MAX_ATOMIC_NESTING:
            raise error_at(
                self.pattern,
                node.offset,
                f"atomic groups and possessive repeats nest at most {MAX_ATOMIC_NESTING} deep",
            )
        term = self.first(node.body, ANY_TEXT)
        self.open_atomics = enclosing
        return term

    def first(self, node: Node, then: Term) -> Term:
        """The match of `node` that backtracking finds first, of those that `then` can follow.

        `then` spans all the rest of the text. Each choice is guarded by a lookahead saying that
        the choices preferred to it fail. The result may let other matches through too, but `then`
        can follow none of them.
        """
        self.allowance -= 1
        if self.allowance < 0:
            raise error_at(self.pattern, node.offset, "this atomic group is too complex")
        # Matches that all end in one place need no ranking.
        if not has_fixed_length(node):
            match node:
                case Sequence():
                    return self._first_of_sequence(node.items, then)
                case Alternation():
                    return self._first_of_options(node.options, then)
                case Repeat():
                    return self._first_of_repeat(node, then)
        return self.term(node)

    def _first_of_sequence(self, items: list[Node], then: Term) -> Term:
        parts = []
        for item in reversed(items):
            parts.append(self.first(item, then))
            if isinstance(item, Repeat):
                then = _rounds_then(self.term(item.body), item.least, item.most, then)
            else:
                then = sequence(self.term(item), then)
        return sequence(*reversed(parts))

    def _first_of_options(self, options: list[Node], then: Term) -> Term:
        if len(options) == 1:
            return self.first(options[0], then)
        if has_fixed_length(Alternation(options[0].offset, options)):
            return either(*map(self.term, options))
        # Halving keeps the term shallow and small when there are thousands of options.
        preferred, others = options[: len(options) // 2], options[len(options) // 2 :]
        preferred_fail = _unless(sequence(either(*map(self.term, preferred)), then))
        return either(
            self._first_of_options(preferred, then),
            sequence(preferred_fail, self._first_of_options(others, then)),
        )

    def _first_of_repeat(self, node: Repeat, then: Term) -> Term:
        if (node.most is None or node.most - node.least > 1) and length_range(node.body)[0] == 0:
            # `re` leaves a loop after an empty round, so such a round is as good as none.
            node = replace(node, body=self._without_empty(node.body, node.offset), least=0)
            self._rewritten.append(node)
        body = self.term(node.body)
        spare = None if node.most is None else node.most - node.least
        ends_in_one_place = isinstance(node.body, Atomic) or has_fixed_length(node.body)
        if ends_in_one_place:
            required = _repeat(body, node.least, node.least)
        else:
            rounds = []
            for left in reversed(self._unrolled(node, node.least)):
                most = None if spare is None else left + spare
                rounds.append(self.first(node.body, _rounds_then(body, left, most, then)))
            required = sequence(*rounds)

        # Where the rounds that are left make no difference, one term serves for every round.
        if (
            spare is None
            or (then is ANY_TEXT and not node.lazy)
            or (ends_in_one_place and node.lazy)
        ):
            again, stop = self._round(node, _rounds_then(body, 0, None, then), then)
            optional = sequence(_repeat(again, 0, spare), stop)
            if spare is not None and not node.lazy:
                optional = either(optional, _repeat(again, spare, spare))
        else:
            optional = EMPTY
            for left in self._unrolled(node, spare):
                again, stop = self._round(node, _rounds_then(body, 0, left, then), then)
                optional = either(sequence(again, optional), stop)
        return sequence(required, optional)

    def _without_empty(self, node: Node, offset: int) -> Node:
        """The other matches of `node` in their order, if the empty one comes after them all."""
        if length_range(node)[0]:
            return node
        match node:
            case Repeat() if not node.lazy:
                body = self._without_empty(node.body, offset)
                return (
                    replace(node, body=body, least=1) if node.most != 0 else OneOf(offset, NO_CHARS)
                )
            case Sequence():
                options: list[Node] = [
                    Sequence(offset, [self._without_empty(item, offset), *node.items[number:]])
                    for number, item in enumerate(node.items, 1)
                ]
                return Alternation(offset, options) if options else OneOf(offset, NO_CHARS)
            case Alternation() if all(length_range(each)[0] for each in node.options[:-1]):
                last = self._without_empty(node.options[-1], offset)
                return Alternation(offset, [*node.options[:-1], last])
        raise error_at(
            self.pattern,
            offset,
            "an atomic group or possessive repeat cannot loop over what would rather be empty",
        )

    def _round(self, node: Repeat, rest: Term, then: Term) -> tuple[Term, Term]:
        """Going round once more, with `rest` to follow; and the condition for stopping instead."""
        again = self.first(node.body, rest)
        if node.lazy:
            return sequence(_unless(then), again), EMPTY
        return again, _unless(sequence(self.term(node.body), rest))

    def _unrolled(self, node: Repeat, rounds: int) -> range:
        if rounds > MAX_UNROLLED_ROUNDS:
            raise error_at(
                self.pattern,
                node.offset,
                f"inside an atomic group, this repeat can count only to {MAX_UNROLLED_ROUNDS}",
            )
        return range(rounds)


def _as_word(node: Node) -> Word | None:
    """The letters of a node that is nothing but characters and classes, if it is."""
    if isinstance(node, Text):
        return None if SURROGATE.search(node.text) else node.text
    if isinstance(node, OneOf):
        return (members,) if (members := _real_characters(node.chars)) else None
    if not isinstance(node, Sequence):
        return None
    parts = [_as_word(item) for item in node.items]
    return None if None in parts else tuple([letter for part in parts for letter in part or ()])


def _real_characters(members: CharSet) -> CharSet | None:
    term = terms.chars(members)
    return term.members if isinstance(term, Chars) else None


def _repeat(body: Term, least: int, most: int | None) -> Term:
    return terms.repeat(body, least, UNBOUNDED if most is None else most)


def _rounds_then(body: Term, least: int, most: int | None, then: Term) -> Term:
    """Optional rounds are left out when anything may follow: they would decide nothing."""
    return sequence(_repeat(body, least, least if then is ANY_TEXT else most), then)


def _unless(rest: Term) -> Term:
    return terms.guard(terms.negation(rest))


def _anchor(place: Place, word_chars: CharSet) -> Term:
    newline = charset.from_text("\n")
    at_end = ahead(ANY_CHAR, negate=True)
    match place:
        case Place.START:
            return behind(ANY_CHAR, negate=True)
        case Place.END:
            return at_end
        case Place.END_OR_FINAL_NEWLINE:
            return ahead(sequence(terms.optional(terms.chars(newline)), at_end))
        case Place.LINE_START:
            return behind(terms.chars(charset.complement(newline)), negate=True)
        case Place.LINE_END:
            return ahead(terms.chars(charset.complement(newline)), negate=True)
        case Place.WORD_BOUNDARY | Place.NOT_WORD_BOUNDARY:
            return _word_boundary(terms.chars(word_chars), place is Place.WORD_BOUNDARY)


def _word_boundary(word: Term, wanted: bool) -> Term:
    after_word = sequence(behind(word), ahead(word, negate=wanted))
    after_other = sequence(behind(word, negate=True), ahead(word, negate=not wanted))
    if not wanted and not _empty_text_has_a_non_boundary():
        after_other = sequence(after_other, either(behind(ANY_CHAR), ahead(ANY_CHAR)))
    return either(after_word, after_other)


@cache
def _empty_text_has_a_non_boundary() -> bool:
    """True from Python 3.14."""
    return re.fullmatch(r"\B", "") is not None

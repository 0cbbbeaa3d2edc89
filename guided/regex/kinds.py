"""The kinds of term. `terms.py` builds them."""

from __future__ import annotations

from collections.abc import Collection
from collections.abc import Sequence as SequenceOf
from itertools import count
from typing import TypeAlias

from guided.fsm.language import UNBOUNDED, LexerState
from guided.regex.charset import ALL_CHARS, CharSet

Word: TypeAlias = "str | tuple[str | CharSet, ...]"

_NO_TERMS: frozenset[Term] = frozenset()
_numbers = count(1)


class Term:
    """A language. Its fields are worked out once, from those of its parts."""

    __slots__ = (
        "__weakref__",
        "behinds",
        "distance",
        "exact",
        "gapless",
        "has_words",
        "longest",
        "looks",
        "nullable",
        "number",
        "shortest",
        "some_distance",
    )

    def __init__(
        self, shortest: int, longest: int, nullable: bool, parts: Collection[Term] = ()
    ) -> None:
        self.number = next(_numbers)  # for keys, which the collector passes over if all are numbers
        self.shortest = shortest if shortest < UNBOUNDED else UNBOUNDED - 1
        self.longest = longest if longest < UNBOUNDED else UNBOUNDED
        self.nullable = nullable  # matches the empty text, where the whole text ends
        self.exact = True  # texts as short and as long as the bounds exist
        self.gapless = False  # and so do texts of every length between
        self.looks = False  # depends on the text around it
        self.has_words = False  # there is a `WordList` within it
        self.behinds = _NO_TERMS  # the bodies of the lookbehinds within it
        # All that a search leaves behind: the length of the shortest match, and of some match.
        self.distance: int | None = None
        self.some_distance: int | None = None
        for part in parts:
            if not part.exact:
                self.exact = False
            if part.has_words:
                self.has_words = True
            if part.looks:
                self.looks = True
                if not part.behinds <= self.behinds:
                    self.behinds = self.behinds | part.behinds if self.behinds else part.behinds


class Chars(Term):
    __slots__ = ("members",)

    def __init__(self, members: CharSet) -> None:
        super().__init__(1, 1, False)
        self.members = members
        self.gapless = True


class Sequence(Term):
    """`head` is never itself a sequence, so sequences that end alike share their tails."""

    __slots__ = ("head", "tail")

    def __init__(self, head: Term, tail: Term) -> None:
        super().__init__(
            head.shortest + tail.shortest,
            head.longest + tail.longest,
            head.nullable and tail.nullable,
            (head, tail),
        )
        self.head = head
        self.tail = tail
        self.gapless = self.exact and (
            (head.gapless and (tail.gapless or head.longest == UNBOUNDED))
            or (tail.gapless and tail.longest == UNBOUNDED)
        )


class Either(Term):
    __slots__ = ("options",)

    def __init__(self, options: tuple[Term, ...]) -> None:
        super().__init__(
            min(option.shortest for option in options),
            max(option.longest for option in options),
            any(option.nullable for option in options),
            options,
        )
        self.options = options
        self.gapless = self.exact and any(
            option.gapless and option.shortest == self.shortest and option.longest == self.longest
            for option in options
        )


class Repeat(Term):
    __slots__ = ("body", "least", "most")

    def __init__(self, body: Term, least: int, most: int) -> None:
        nullable = least == 0 or body.nullable
        super().__init__(body.shortest * least, body.longest * most, nullable, (body,))
        self.body = body
        self.least = least
        self.most = most
        self.gapless = body.gapless and (body.shortest <= 1 or least == most)


class Ahead(Term):
    """Reads nothing, and holds where all the rest of the text is in `rest`."""

    __slots__ = ("rest",)

    def __init__(self, rest: Term) -> None:
        super().__init__(0, 0, rest.nullable, (rest,))
        self.rest = rest
        self.exact = False
        self.looks = True


class Behind(Term):
    """Reads nothing, and holds where the text so far ends with `body` (or, negated, does not)."""

    __slots__ = ("body", "negated")

    def __init__(self, body: Term, negated: bool) -> None:
        super().__init__(0, 0, False)
        self.body = body
        self.negated = negated
        self.exact = False
        self.looks = True
        self.behinds = body.behinds | {body}


class Both(Term):
    __slots__ = ("operands",)

    def __init__(self, operands: tuple[Term, ...]) -> None:
        super().__init__(
            max(operand.shortest for operand in operands),
            min(operand.longest for operand in operands),
            all(operand.nullable for operand in operands),
            operands,
        )
        self.operands = operands
        self.exact = False


class Negation(Term):
    __slots__ = ("operand",)

    def __init__(self, operand: Term) -> None:
        super().__init__(0, UNBOUNDED, not operand.nullable, (operand,))
        self.operand = operand
        self.exact = False


class WordList(Term):
    """Any of many words. As a union of so many terms, each derivative would go through them all.

    It is a trie that is built as it is visited. A letter is a character, or a class of them.
    """

    __slots__ = ("branches", "lexer", "words")

    def __init__(self, words: tuple[Word, ...]) -> None:
        shortest = min(map(len, words))
        super().__init__(shortest, max(map(len, words)), shortest == 0)
        self.words = words
        self.has_words = True
        self.lexer: LexerState | None = None  # of the words in UTF-8, once a scan has needed it
        self.branches: dict[CharSet, Term] | None = None  # as `word_branches` gives them

    def age(self) -> bool:
        self.clear()
        return False

    def clear(self) -> None:
        self.branches = None


class AutomatonState(Term):
    """A state of an explicit automaton, from which an accepting one can be reached."""

    __slots__ = ("transitions",)

    def __init__(self, accepting: bool, distance: int) -> None:
        super().__init__(distance, UNBOUNDED, accepting)
        self.transitions: tuple[tuple[CharSet, Term], ...] = ()
        self.exact = False

    def branches(self) -> SequenceOf[tuple[CharSet, Term]]:
        return self.transitions

    def later_terms(self) -> SequenceOf[Term]:
        """Terms that between them test for all the characters after the first."""
        return [target for _, target in self.transitions]


NOTHING = Term(UNBOUNDED, 0, False)
NOTHING.exact = False
EMPTY = Term(0, 0, True)
EMPTY.gapless = True
ANY_CHAR: Term = Chars(ALL_CHARS)
ANY_TEXT: Term = Repeat(ANY_CHAR, 0, UNBOUNDED)

"""Free text, and the markers that end it, which a vocabulary may hold as special tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from guided import limits
from guided.composition.tokens import TokenIfAny
from guided.constraint import Constraint, Either, Sequence
from guided.errors import ConstraintError
from guided.fsm.language import END, Before, ParserState
from guided.regex import terms
from guided.regex.finite import one_of_texts
from guided.regex.lexers import before_text, text_lexer
from guided.regex.liveness import always_finishes_with
from guided.regex.terms import ANY_CHAR, ANY_TEXT
from guided.util.work import COMPILE, metered

# How special tokens are named. Any other name is found only if it is a whole marker.
_TOKEN_NAME = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")


class FreeText(Constraint):
    """Any text that holds none of the strings in `excluding`."""

    @metered(COMPILE)
    def __init__(self, excluding: Iterable[str] = ()) -> None:
        self.excluding = _checked([excluding] if isinstance(excluding, str) else excluding)
        self.footprint = 2_000 + 400 * sum(map(len, self.excluding))
        self._term = self._find_term()

    def content(self) -> object:
        return self.__reduce__()[1]

    def _find_term(self) -> terms.Term:
        return terms.negation(terms.sequence(ANY_TEXT, one_of_texts(self.excluding), ANY_TEXT))

    def start(self, then: ParserState = END) -> ParserState:
        return before_text(self._term, then)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return always_finishes_with(self._term, single_bytes)

    def __repr__(self) -> str:
        return f"FreeText({list(self.excluding)!r})"

    def __reduce__(self) -> tuple[type[FreeText], tuple[object, ...]]:
        return type(self), (self.excluding,)


class _ThroughFirst(FreeText):
    """Text that ends where one of the strings first occurs."""

    def _find_term(self) -> terms.Term:
        ending = terms.sequence(ANY_TEXT, one_of_texts(self.excluding))
        return terms.both(ending, terms.negation(terms.sequence(ending, ANY_CHAR, ANY_TEXT)))


class FreeTextBefore(FreeText):
    """Free text in which no string of `excluding` begins that `following` would complete."""

    def __init__(self, excluding: Iterable[str], following: str) -> None:
        self.following = following
        super().__init__(excluding)

    def _find_term(self) -> terms.Term:
        begun = [
            text[:cut]
            for text in self.excluding
            for cut in range(1, len(text))
            if self.following.startswith(text[cut:])
        ]
        free = super()._find_term()
        if not begun:
            return free
        return terms.both(free, terms.negation(terms.sequence(ANY_TEXT, one_of_texts(begun))))

    def __reduce__(self) -> tuple[type[FreeText], tuple[object, ...]]:
        return type(self), (self.excluding, self.following)


class ShortFreeText(FreeText):
    """Free text of at most `most` characters, which must be one or more."""

    def __init__(self, excluding: Iterable[str], most: int) -> None:
        self.most = most
        super().__init__(excluding)

    def start(self, then: ParserState = END) -> ParserState:
        return Before((text_lexer(self._term, most=self.most),), True, then)

    def __reduce__(self) -> tuple[type[FreeText], tuple[object, ...]]:
        return type(self), (self.excluding, self.most)


class Marker(Sequence):
    """`text`, in which the name of a special token may also come as that token."""

    def __init__(self, text: str) -> None:
        (self.text,) = _checked([text])
        super().__init__(*_pieces(text))

    def __repr__(self) -> str:
        return f"Marker({self.text!r})"


class Until(Either):
    """Free text up to and including the first of `delimiters`, each of which is a `Marker`."""

    @metered(COMPILE)
    def __init__(self, *delimiters: str) -> None:
        if not delimiters:
            raise ConstraintError("Until needs a delimiter")
        self.delimiters = _checked(delimiters)
        with_tokens = [
            Sequence(FreeTextBefore(delimiters, text[:-1]), _with_a_token(text))
            for text in delimiters
            if not any(other in text[:-1] for other in delimiters)
        ]
        super().__init__(_ThroughFirst(delimiters), *with_tokens)

    def __repr__(self) -> str:
        return f"Until({', '.join(map(repr, self.delimiters))})"


def name_spans(text: str) -> list[tuple[int, int]]:
    """The stretches of a marker that may name a special token."""
    return [match.span() for match in _TOKEN_NAME.finditer(text)] or [(0, len(text))]


def _with_a_token(text: str) -> Constraint:
    """The spellings of a marker in which at least one name comes as a whole token."""
    options = [
        Sequence(text[:start], TokenIfAny(text[start:stop]), *_pieces(text[stop:]))
        for start, stop in name_spans(text)
    ]
    return Either(*options)


def _pieces(text: str) -> Iterator[Constraint | str]:
    done = 0
    for start, stop in name_spans(text) if text else ():
        if done < start:
            yield text[done:start]
        yield Either(text[start:stop], TokenIfAny(text[start:stop]))
        done = stop
    if done < len(text):
        yield text[done:]


def _checked(texts: Iterable[str]) -> tuple[str, ...]:
    if not isinstance(texts, Iterable):
        raise ConstraintError(f"expected strings, not {texts!r}")
    found = tuple(texts)
    for text in found:
        if not isinstance(text, str) or not text:
            raise ConstraintError(f"expected a string that is not empty, not {text!r}")
    limits.check_source_size(sum(map(len, found)), "the text")
    return found

"""Free text, and the markers that end it, which a vocabulary may hold as special tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from guided import limits
from guided.composition.caps import Capped, with_cap
from guided.composition.tokens import OtherSpecialToken, TokenIfAny
from guided.constraint import Constraint, Either, Sequence
from guided.errors import ConstraintError, LimitError
from guided.fsm.language import END, ParserState
from guided.fsm.language.states import Before
from guided.regex import terms
from guided.regex.finite import one_of_texts
from guided.regex.kinds import ANY_CHAR, ANY_TEXT, Term
from guided.regex.lexers import before_text, early_lexer, text_lexer
from guided.regex.liveness import always_finishes_with
from guided.regex.lowering import SURROGATE
from guided.regex.tables import bytes_held
from guided.util.work import COMPILE, metered

# Text that overlaps itself makes the automaton that watches for it slow to build.
MAX_WATCHED_LENGTH = 256
MAX_WATCHED_CHARACTERS = 4096
_FEW_DELIMITERS = 8
# More strings than this are watched for by a table, which is slower to make and quicker to scan.
_FEW_WATCHED = 16

# How special tokens are named, with two that stand within tags. Any other name is found only if it
# is a whole marker.
_DSML = "\uff5cDSML\uff5c"
_TOKEN_NAME = re.compile(rf"{_DSML}|\]<\]minimax\[>\[|<(?!/?{_DSML})[^<>\s]+>|\[[^\[\]\s]+\]")


class FreeText(Constraint):
    """Any text that holds none of the strings in `excluding`, and ends after `max_tokens`."""

    @metered(COMPILE)
    def __init__(self, excluding: Iterable[str] = (), max_tokens: int | None = None) -> None:
        self.excluding = _checked([excluding] if isinstance(excluding, str) else excluding)
        self.max_tokens = max_tokens
        self.footprint = 2_000 + 400 * sum(map(len, self.excluding))
        self._term = self._find_term()
        self._table = early_lexer(self._term)
        self.footprint += bytes_held([self._table])
        self._capped = None if max_tokens is None else Capped(FreeText(self.excluding), max_tokens)

    def content(self) -> object:
        return self.__reduce__()[1]

    def _find_term(self) -> Term:
        return terms.negation(terms.sequence(ANY_TEXT, _any_of(self.excluding), ANY_TEXT))

    def start(self, then: ParserState = END) -> ParserState:
        if self._capped is not None:
            return self._capped.start(then)
        return before_text(self._term, then, self._table)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return always_finishes_with(self._term, single_bytes)

    def __repr__(self) -> str:
        return f"FreeText({list(self.excluding)!r}{_shown_cap(self.max_tokens)})"

    def __reduce__(self) -> tuple[type[FreeText], tuple[object, ...]]:
        return type(self), (self.excluding, self.max_tokens)


class _ThroughFirst(FreeText):
    """Text that ends where one of the strings first occurs."""

    def _find_term(self) -> Term:
        ending = terms.sequence(ANY_TEXT, _any_of(self.excluding))
        return terms.both(ending, terms.negation(terms.sequence(ending, ANY_CHAR, ANY_TEXT)))


class FreeTextBefore(FreeText):
    """Free text in which no string of `excluding` begins that any of `following` ends."""

    def __init__(self, excluding: Iterable[str], *following: str) -> None:
        self.following = following
        super().__init__(excluding)

    def _find_term(self) -> Term:
        begun = [
            text[:cut]
            for following in self.following
            for text in self.excluding
            for cut in range(1, len(text))
            if following.startswith(text[cut:])
        ]
        free = super()._find_term()
        if not begun:
            return free
        return terms.both(
            free, terms.negation(terms.sequence(ANY_TEXT, _any_of((*dict.fromkeys(begun),))))
        )

    def __reduce__(self) -> tuple[type[FreeText], tuple[object, ...]]:
        return type(self), (self.excluding, *self.following)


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

    def content(self) -> object:
        return self.text

    def __repr__(self) -> str:
        return f"Marker({self.text!r})"


class Until(Either):
    """Free text up to and including the first of `delimiters`, each of which is a `Marker`.

    After `max_tokens` tokens of free text, only a delimiter may come.
    """

    @metered(COMPILE)
    def __init__(self, *delimiters: str, max_tokens: int | None = None) -> None:
        if not delimiters:
            raise ConstraintError("Until needs a delimiter")
        self.delimiters = _checked(delimiters)
        self.max_tokens = max_tokens
        firsts = [
            text
            for text in dict.fromkeys(delimiters)
            if not any(other in text[:-1] for other in delimiters)
        ]

        words = [text for text in firsts if max_tokens is None and not find_names(text)]
        options: list[Constraint] = []
        if max_tokens is None:  # One thread then reads the text and a delimiter that is spelt out.
            options.append(_ThroughFirst(delimiters))
        if len(words) > _FEW_DELIMITERS:
            # Hardly any names a token, so they share an automaton that is safe for them all.
            free = FreeTextBefore(delimiters, *[text[:-1] for text in words])
            options.append(Sequence(free, TokenIfAny(*words)))
            firsts = [text for text in firsts if find_names(text)]
        endings: dict[Term, tuple[FreeText, list[Constraint]]] = {}
        for text in firsts:
            free = FreeTextBefore(delimiters, text[:-1])
            ending = _with_a_token(text) if max_tokens is None else Marker(text)
            endings.setdefault(free._term, (free, []))[1].append(ending)
        for before, markers in endings.values():
            options.append(Sequence(with_cap(before, max_tokens), Either(*markers)))
        super().__init__(*options)

    def __repr__(self) -> str:
        return f"Until({', '.join(map(repr, self.delimiters))}{_shown_cap(self.max_tokens)})"


def _any_of(texts: tuple[str, ...]) -> Term:
    words = [text for text in texts if not SURROGATE.search(text)]  # no output can hold the others
    return terms.word_list(words) if len(words) > _FEW_WATCHED else one_of_texts(words)


def _shown_cap(max_tokens: int | None) -> str:
    return "" if max_tokens is None else f", max_tokens={max_tokens}"


def check_watched(texts: Iterable[str]) -> list[str]:
    """The distinct `texts`, if free text can be kept clear of them all."""
    distinct = list(dict.fromkeys(texts))
    lengths = [0, *map(len, distinct)]
    if max(lengths) > MAX_WATCHED_LENGTH or sum(lengths) > MAX_WATCHED_CHARACTERS:
        raise LimitError(
            "the triggers, excludes and ends that free text must avoid may have at most "
            f"{MAX_WATCHED_LENGTH} characters each, and {MAX_WATCHED_CHARACTERS:,} in all"
        )
    return distinct


def up_to_special_token(excluding: Iterable[str]) -> Constraint:
    """Free text, and then a special token that has no bearing on what is excluded."""
    free = FreeText(excluding)
    return Sequence(free, OtherSpecialToken(free.excluding))


def shared_marker(text: str) -> Marker:
    """For the short texts that recur in every tool of a request."""
    return _short_marker(text) if len(text) <= MAX_WATCHED_LENGTH else Marker(text)


_short_marker = lru_cache(maxsize=1024)(Marker)


def find_names(text: str) -> list[re.Match[str]]:
    """Whatever is spelt as special tokens are named."""
    return list(_TOKEN_NAME.finditer(text))


def name_spans(text: str) -> list[tuple[int, int]]:
    """The stretches of a marker that may name a special token."""
    return [match.span() for match in find_names(text)] or [(0, len(text))]


def starts_with_a_name(text: str) -> bool:
    return _TOKEN_NAME.match(text) is not None


def _with_a_token(text: str) -> Constraint:
    """The spellings of a marker in which at least one name comes as a whole token."""
    options = [
        Sequence(text[:start], TokenIfAny(text[start:stop]), *_pieces(text[stop:]))
        for start, stop in name_spans(text)
    ]
    return Either(*options)


def _name(text: str) -> Constraint:
    return Either(text, TokenIfAny(text))


_shared_name = lru_cache(maxsize=256)(_name)


def _pieces(text: str) -> Iterator[Constraint | str]:
    done = 0
    for start, stop in name_spans(text) if text else ():
        if done < start:
            yield text[done:start]
        yield (_shared_name if stop - start <= MAX_WATCHED_LENGTH else _name)(text[start:stop])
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

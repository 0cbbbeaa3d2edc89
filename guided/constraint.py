"""`Constraint`, and the kinds that its operators make: `Choice`, `Sequence` and `Either`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from guided import limits
from guided.errors import ConstraintError, brief
from guided.fsm.language import END, ParserState
from guided.fsm.language.states import Before, Union
from guided.fsm.language.tokens import PlacesTokens, TokenPlace
from guided.fsm.language.words import word_lexers
from guided.util.snapshots import digest_of
from guided.util.work import COMPILE, metered, tick


class Note(NamedTuple):
    """A place where a constraint is not enforced quite as it is written."""

    pointer: str
    keyword: str
    message: str
    # Whether output may break what was written here. Otherwise the output is at most narrowed.
    is_ignored: bool = False

    def __str__(self) -> str:
        return f"{self.pointer}: {self.keyword}: {self.message}"


class Constraint(ABC):
    """A language that output must belong to. It knows no vocabulary.

    Constraints are equal if they were made in the same way from the same content.
    """

    # False if it has no `WholeToken` and no cap on tokens, which spares the engine from looking.
    may_take_whole_tokens: bool = True
    # About the bytes that it keeps alive, besides its entries in the shared caches.
    footprint = 1_000
    _digest: bytes | None = b""  # until it is asked for

    def content(self) -> object:
        """Plain data that settles the language and the notes, or None if no data does."""
        return None

    @property
    def digest(self) -> bytes | None:
        """Of the content. Without one, a constraint equals only itself, and shares no index."""
        if self._digest == b"":
            kind = type(self)
            # A caller's subclass may have state that the `content` it inherits knows nothing of.
            content = self.content() if kind.__module__.startswith("guided.") else None
            vars(self)["_digest"] = None if content is None else digest_of((kind.__name__, content))
        return self._digest

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Constraint):
            return NotImplemented
        return self is other or (self.digest is not None and self.digest == other.digest)

    def __hash__(self) -> int:
        return hash(self.digest or id(self))

    @property
    def notes(self) -> tuple[Note, ...]:
        """Where the constraint is narrowed, or a part of it is ignored."""
        return ()

    @abstractmethod
    def start(self, then: ParserState = END) -> ParserState:
        """The parser state before a text of this language, which is followed by `then`.

        `then` is asked for its edges, or whether it can end, no sooner than this parser state is.
        """

    def may_be_empty(self) -> bool:
        return self.start().can_end

    def required_tokens(self) -> Iterable[int | str]:
        """The tokens, named or numbered, that a vocabulary must have."""
        return ()

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        """Whether these bytes are sure to be enough to finish any text that has been begun.

        False is always safe: the engine then searches before it allows a token, which is slower.
        """
        return False

    def __add__(self, other: Constraint | str) -> Constraint:
        return Sequence(self, other)

    def __radd__(self, other: str) -> Constraint:
        return Sequence(other, self)

    def __or__(self, other: Constraint | str) -> Constraint:
        return Either(self, other)

    def __ror__(self, other: str) -> Constraint:
        return Either(other, self)


class Choice(Constraint):
    """The output is exactly one of `options`."""

    may_take_whole_tokens = False

    def __init__(self, options: Iterable[str]) -> None:
        if isinstance(options, (str, bytes)) or not isinstance(options, Iterable):
            raise ConstraintError(f"options must be a list of strings, not {brief(options)}")
        self.options = tuple(options)
        if not self.options:
            raise ConstraintError("options is empty, so nothing can match")
        texts = [_encode(option, number) for number, option in enumerate(self.options)]
        size = sum(map(len, texts)) + len(texts)
        limits.check_source_size(size, "the list of options")
        self.footprint = 500 + 2 * size + 100 * len(texts)
        self._lexers = word_lexers(texts)
        self._may_be_empty = b"" in texts

    def content(self) -> object:
        return self.options

    def start(self, then: ParserState = END) -> ParserState:
        return Before(self._lexers, self._may_be_empty, then)

    def may_be_empty(self) -> bool:
        return self._may_be_empty

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return single_bytes.issuperset("".join(self.options).encode())

    def __repr__(self) -> str:
        return f"Choice({brief(list(self.options))})"

    def __reduce__(self) -> tuple[type[Choice], tuple[object, ...]]:
        return type(self), (self.options,)


def _encode(option: object, number: int) -> bytes:
    if not isinstance(option, str):
        raise ConstraintError(f"option {number} must be a string, not {brief(option)}")
    try:
        return option.encode()
    except UnicodeEncodeError:
        raise ConstraintError(
            f"option {number} holds a lone surrogate, which UTF-8 cannot spell: {option!r}"
        ) from None


class Composite(Constraint):
    """A constraint that is made of other constraints, its `parts`."""

    def __init__(self, parts: Iterable[Constraint | str]) -> None:
        self.parts = tuple(map(_as_constraint, parts))
        limits.check_source_size(len(self.parts), "the list of parts")
        self.footprint = 500 + sum(part.footprint for part in self.parts)
        self.depth: int = 1 + max(map(_depth, self.parts), default=0)
        self._check_depth()

    def _check_depth(self) -> None:
        # Parser states look through whatever may be empty, and do so by recursion.
        if self.depth > (most := limits.current.nesting):
            raise limits.exceeded(
                "nesting",
                f"constraints nest, or may be empty one after another, more than {most} deep",
            )

    def content(self) -> object:
        digests = [part.digest for part in self.parts]
        return None if None in digests else digests

    def _leaves(self) -> list[Constraint]:
        """Each once, since one part may be used many times over."""
        seen = set()
        pending: list[Constraint] = [self]
        for constraint in pending:
            for part in constraint.parts if isinstance(constraint, Composite) else ():
                if id(part) not in seen:
                    seen.add(id(part))
                    pending.append(part)
        return [each for each in pending if not isinstance(each, Composite)]

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(dict.fromkeys(note for leaf in self._leaves() for note in leaf.notes))

    def required_tokens(self) -> Iterable[int | str]:
        return [token for leaf in self._leaves() for token in leaf.required_tokens()]

    def token_places(self) -> Iterator[TokenPlace]:
        seen = set()
        pending: list[tuple[Constraint, bool]] = [(self, True)]
        for part, is_last in pending:
            if (id(part), is_last) in seen:
                continue
            seen.add((id(part), is_last))
            if isinstance(part, Composite):
                pending += [(inner, is_last and may_end) for inner, may_end in part._endings()]
            elif not is_last:
                yield from (TokenPlace(token, False) for token in part.required_tokens())
            elif isinstance(part, PlacesTokens):
                yield from part.token_places()
            else:
                yield from (TokenPlace(token, None) for token in part.required_tokens())

    def _endings(self) -> Iterator[tuple[Constraint, bool]]:
        """Each part, and whether this constraint's text may always end right after it."""
        return ((part, True) for part in self.parts)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return all(leaf.always_finishes_with(single_bytes) for leaf in self._leaves())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"


class Sequence(Composite):
    """Each of `parts` in turn. A string stands for itself. `a + b` is the same."""

    @metered(COMPILE)
    def __init__(self, *parts: Constraint | str) -> None:
        super().__init__(each for part in parts for each in _flattened(part, Sequence))
        run, self._may_be_empty = 0, True
        for part in reversed(self.parts):
            may_be_empty = part.may_be_empty()
            self._may_be_empty &= may_be_empty
            run = _depth(part) + 1 + (run if may_be_empty else 0)
            self.depth = max(self.depth, run)
        self._check_depth()

    def may_be_empty(self) -> bool:
        return self._may_be_empty

    def start(self, then: ParserState = END) -> ParserState:
        for part in reversed(self.parts):
            then = part.start(then)
        return then

    def _endings(self) -> Iterator[tuple[Constraint, bool]]:
        may_end = True
        for part in reversed(self.parts):
            yield part, may_end
            may_end = may_end and part.may_be_empty()


class Either(Composite):
    """Any one of `options`. A string stands for itself. `a | b` is the same."""

    def __init__(self, *options: Constraint | str) -> None:
        if not options:
            raise ConstraintError("Either needs an option, or nothing can match")
        super().__init__(each for option in options for each in _flattened(option, Either))

    def start(self, then: ParserState = END) -> ParserState:
        return Union([option.start(then) for option in self.parts])

    def may_be_empty(self) -> bool:
        return any(option.may_be_empty() for option in self.parts)


def _as_constraint(part: object) -> Constraint:
    tick()
    if isinstance(part, str):
        return Choice([part])
    if not isinstance(part, Constraint):
        raise ConstraintError(f"expected a constraint or literal text, not {brief(part)}")
    return part


def _flattened(part: Constraint | str, kind: type[Composite]) -> Iterable[Constraint | str]:
    return part.parts if isinstance(part, Composite) and type(part) is kind else (part,)


def _depth(part: Constraint) -> int:
    return part.depth if isinstance(part, Composite) else 0

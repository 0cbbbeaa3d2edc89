"""What every kind of constraint gives the engine."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from types import ModuleType
from typing import NamedTuple

from guided.fsm.position import END, Position
from guided.snapshots import digest_of


class Note(NamedTuple):
    """A place where a constraint is not enforced quite as it is written."""

    pointer: str
    keyword: str
    message: str

    def __str__(self) -> str:
        return f"{self.pointer}: {self.keyword}: {self.message}"


class Constraint(ABC):
    """A language that output must belong to. It knows no vocabulary.

    Constraints are equal if they were made in the same way from the same content.
    """

    # False if no edge is ever a `WholeToken`, which spares the engine from looking for them.
    may_take_whole_tokens: bool = True
    # About the bytes that it keeps alive, besides what ledgers count.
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
    def start(self, then: Position = END) -> Position:
        """The position before a text of this language, which is followed by `then`.

        `then` is asked for its edges, or whether it can end, no sooner than this position is.
        """

    def required_tokens(self) -> Iterable[int | str]:
        """The tokens, named or numbered, that a vocabulary must have."""
        return ()

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        """Whether these bytes are sure to be enough to finish any text that has been begun.

        False is always safe: the engine then searches before it allows a token, which is slower.
        """
        return False

    def __add__(self, other: Constraint | str) -> Constraint:
        return _composition().Sequence(self, other)  # type: ignore[no-any-return]

    def __radd__(self, other: str) -> Constraint:
        return _composition().Sequence(other, self)  # type: ignore[no-any-return]

    def __or__(self, other: Constraint | str) -> Constraint:
        return _composition().Either(self, other)  # type: ignore[no-any-return]

    def __ror__(self, other: str) -> Constraint:
        return _composition().Either(other, self)  # type: ignore[no-any-return]


def _composition() -> ModuleType:
    # The combinators are constraints themselves, so they cannot be imported before this module.
    return importlib.import_module("guided.composition")

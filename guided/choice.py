"""One of a list of texts."""

from __future__ import annotations

from collections.abc import Iterable

from guided import limits
from guided.constraint import Constraint
from guided.errors import ConstraintError, brief
from guided.fsm.position import END, Before, Position
from guided.fsm.words import word_lexemes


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
        self._lexemes = word_lexemes(texts)
        self._may_be_empty = b"" in texts

    def content(self) -> object:
        return self.options

    def start(self, then: Position = END) -> Position:
        return Before(self._lexemes, self._may_be_empty, then)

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

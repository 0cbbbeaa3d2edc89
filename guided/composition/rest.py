"""What is left of a constraint once some of its text is written."""

from __future__ import annotations

from collections.abc import Iterable

from guided.constraint import Constraint
from guided.errors import ConstraintError, brief
from guided.fsm.language import END, ParserState
from guided.fsm.language.states import Fixed
from guided.fsm.language.threads import feed


class Rest(Constraint):
    """The texts that complete `begun`, which is not empty, and of which no part is whole."""

    def __init__(self, whole: Constraint, begun: str) -> None:
        self._whole, self._begun = whole, begun
        self.may_take_whole_tokens = whole.may_take_whole_tokens
        self.footprint = whole.footprint + len(begun)
        if not may_begin(whole, begun):
            raise ConstraintError(f"no valid output begins with {brief(begun)}")

    def content(self) -> object:
        return self._whole.digest and (self._whole.digest, self._begun)

    def start(self, then: ParserState = END) -> ParserState:
        return Fixed(*feed(self._whole.start(then).expand(), self._begun.encode()))

    def required_tokens(self) -> Iterable[int | str]:
        return self._whole.required_tokens()

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return self._whole.always_finishes_with(single_bytes)


def may_begin(constraint: Constraint, text: str) -> bool:
    return any(feed(constraint.start().expand(), text.encode()))


def accepts(constraint: Constraint, text: str) -> bool:
    start = constraint.start()
    return feed(start.expand(), text.encode())[1] if text else start.can_end

"""A cap on the tokens that a part of the output may take."""

from __future__ import annotations

from guided.constraint import Composite, Constraint
from guided.errors import ConstraintError, brief
from guided.fsm.language import END, ParserState
from guided.fsm.language.parts import Part


class Capped(Composite):
    """`part`, which must end as soon as it can once `max_tokens` tokens have begun within it."""

    def __init__(self, part: Constraint, max_tokens: int) -> None:
        if type(max_tokens) is not int or max_tokens < 0:
            raise ConstraintError(
                f"max_tokens must be a whole number from 0 up, or None, not {brief(max_tokens)}"
            )
        super().__init__([part])
        self.max_tokens = max_tokens

    def content(self) -> object:
        parts = super().content()
        return parts and (parts, self.max_tokens)

    def start(self, then: ParserState = END) -> ParserState:
        start = self.parts[0].start()
        if self.max_tokens == 0 and start.can_end:
            return then
        return Part(then, max(self.max_tokens, 1)).wrap(start)


def with_cap(part: Constraint, max_tokens: int | None) -> Constraint:
    return part if max_tokens is None else Capped(part, max_tokens)

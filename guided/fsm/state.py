"""States of the token-level FSM."""

from __future__ import annotations

from itertools import count

from guided.fsm.position import Edges
from guided.fsm.rows import Mask, Patch

# `token << TOKEN_SHIFT | state.number` names a move. A dictionary of moves in each state would
# give the garbage collector twice as many objects to trace, and cycles among them.
TOKEN_SHIFT = 60

_numbers = count()


class State:
    """The ways in which the text so far may go on, with what has been worked out about them."""

    __slots__ = ("ample_room", "can_end", "ends", "mask", "number", "patch", "stay", "threads")

    def __init__(self, threads: Edges, can_end: bool, ends: tuple[int, ...]) -> None:
        self.threads = threads
        self.can_end = can_end
        # The end tokens that may come: all if it can end, or else those that complete the text.
        self.ends = ends
        self.mask: Mask | None = None
        self.patch: Patch | None = None  # of the mask, if it has many extra tokens
        self.stay: bytes | None = None  # if known, a bit for each token that leads back here
        self.ample_room: float | None = None  # kept here by `budget/judge.py`
        self.number = next(_numbers)


class FirstState(State):
    """The start, for a tokenizer that decodes the first token in a way of its own."""

    __slots__ = ("after_blank",)

    def __init__(self, start: State, after_blank: State | None) -> None:
        super().__init__(start.threads, start.can_end, start.ends)
        self.after_blank = after_blank

"""States of the token-level FSM."""

from __future__ import annotations

from guided.fsm.position import Edges


class State:
    """The ways in which the text so far may go on, with what has been worked out about them."""

    __slots__ = ("can_end", "mask", "successors", "threads")

    def __init__(self, threads: Edges, can_end: bool) -> None:
        self.threads = threads
        self.can_end = can_end
        self.mask: tuple[bytes, tuple[int, ...]] | None = None  # a shared row, and more token ids
        self.successors: dict[int, State] = {}

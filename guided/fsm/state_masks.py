"""The whole mask of a state: the tokens of its threads, and those that have no text."""

from __future__ import annotations

from guided.fsm.masks import Part, find_mask
from guided.fsm.pruning import Pruner
from guided.fsm.state import FirstState, Mask, State
from guided.fsm.tokens import TokenTable


def find_state_mask(
    table: TokenTable, pruner: Pruner | None, state: State, parts: list[Part] | None = None
) -> Mask:
    """Find and keep the mask. `parts` collects what it is made of, before any pruning."""
    scanner = table.scanner
    extras: tuple[int, ...] = ()
    if isinstance(state, FirstState):
        scanner = table.scanner_for(state)
        extras = table.blanks if state.after_blank else ()
    if state.can_end:
        extras += table.eos_token_ids
    if pruner is None or parts is not None:
        row, more = find_mask(scanner, state.threads, parts)
    if pruner is not None:
        row, more = pruner.find_mask(scanner, state.threads)
    state.mask = mask = (row, extras + more)
    return mask

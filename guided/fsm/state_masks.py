"""The whole mask of a state: the tokens of its threads, and those that have no text."""

from __future__ import annotations

from guided.fsm.masks import Trail, find_mask
from guided.fsm.pruning import Pruner
from guided.fsm.state import FirstState, Mask, State
from guided.fsm.tokens import TokenTable

# Up to this many tokens are quicker to set bit by bit.
_MAX_UNPATCHED = 6


def find_state_mask(
    table: TokenTable, pruner: Pruner | None, state: State, trail: Trail | None = None
) -> Mask:
    """Find and keep the mask. `trail` collects what it is made of, before any pruning."""
    scanner = table.scanner
    extras: tuple[int, ...] = ()
    if isinstance(state, FirstState):
        scanner = table.scanner_for(state)
        extras = table.blanks if state.after_blank else ()
    if state.can_end:
        extras += table.eos_token_ids
    if pruner is None or trail is not None:
        row, more = find_mask(scanner, state.threads, trail)
    if pruner is not None:
        row, more = pruner.find_mask(scanner, state.threads)
    elif len(state.threads) == 1 and not extras and scanner is table.scanner:
        lexeme, position = state.threads[0]
        scan = scanner.root.scans.get(lexeme)
        if scan is not None and scan.stay and scan.stay[0] is lexeme and not position.reads:
            state.stay = scan.stay[1]
    mask = (row, extras := extras + more)
    if len(extras) > _MAX_UNPATCHED:
        state.patch = scanner.rows.patch(mask)
    state.mask = mask
    return mask

"""The whole mask of a state: the tokens of its threads, and those that have no text."""

from __future__ import annotations

from guided.fsm.masks import Trail, find_mask
from guided.fsm.pruning import Pruner
from guided.fsm.scanner import NO_TOKENS
from guided.fsm.state import FirstState, Mask, State
from guided.fsm.tokens import TokenTable

# Up to this many tokens are quicker to set bit by bit.
_MAX_UNPATCHED = 6


def find_state_mask(
    table: TokenTable, pruner: Pruner | None, state: State, trail: Trail | None = None
) -> Mask:
    """Find and keep the mask. `trail` collects what it is made of, before any pruning."""
    scanner, threads = table.scanner, state.threads
    extras = table.eos_token_ids if state.can_end else ()
    if type(state) is FirstState:
        scanner = table.scanner_for(state)
        extras += table.blanks if state.after_blank else ()
    if pruner is not None:
        if trail is not None:
            find_mask(scanner, threads, trail)
        row, more = pruner.find_mask(scanner, threads)
    elif len(threads) == 1 and not threads[0][1].reads:
        lexeme, position = threads[0]
        scan = scanner.root.scans.get(lexeme) or scanner.scan(scanner.root, lexeme)
        if scan.exit is None:  # as within a key: the scan is all there is to it
            row, more = scan.row or scanner.rows.empty, scan.few
            if trail is not None and scan is not NO_TOKENS:
                trail.parts.append((scanner.root, lexeme, position, scan, False))
        else:
            row, more = find_mask(scanner, threads, trail)
        if scan.stay and scan.stay[0] is lexeme and not extras and scanner is table.scanner:
            state.stay = scan.stay[1]
    else:
        row, more = find_mask(scanner, threads, trail)
    mask = (row, extras := extras + more)
    if len(extras) > _MAX_UNPATCHED:
        state.patch = scanner.rows.patch(mask)
    state.mask = mask
    return mask

"""The whole mask of a state: the tokens of its threads, and those that have no text."""

from __future__ import annotations

from guided.fsm.masks import Trail, find_pieces
from guided.fsm.pruning import Pruner
from guided.fsm.rows import Mask, Pieces
from guided.fsm.scanner import NO_TOKENS
from guided.fsm.state import FirstState, State
from guided.fsm.tokens import TokenTable


def find_state_mask(
    table: TokenTable, pruner: Pruner | None, state: State, trail: Trail | None = None
) -> Mask:
    """Find and keep the mask. `trail` collects what it is made of, before any pruning."""
    scanner, threads = table.scanner, state.threads
    pieces: Pieces
    textless = state.ends
    if type(state) is FirstState:
        scanner = table.scanner_for(state)
        textless += table.blanks if state.after_blank else ()
    if pruner is not None:
        if trail is not None:
            find_pieces(scanner, threads, trail)
        row, extras = pruner.find_mask(scanner, threads)
        pieces = (row, *extras)
    elif len(threads) == 1 and not threads[0][1].reads:
        lexeme, position = threads[0]
        scan = scanner.root.scans.get(lexeme) or scanner.scan(scanner.root, lexeme)
        if scan.exit is None:  # as within a key: the scan is all there is to it
            pieces = scan.pieces
            if trail is not None and scan is not NO_TOKENS:
                trail.parts.append((scanner.root, lexeme, position, scan, False))
        else:
            pieces = find_pieces(scanner, threads, trail)
        if scan.stay and scan.stay[0] is lexeme and not textless and scanner is table.scanner:
            state.stay = scan.stay[1]
    else:
        pieces = find_pieces(scanner, threads, trail)
    mask, state.patch = scanner.rows.combine(pieces + textless)
    state.mask = mask
    return mask

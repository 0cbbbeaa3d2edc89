"""DFA states, the tokens that they are states over, and a state's whole mask."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import count

from guided.fsm.gaps.pruning import Pruner
from guided.fsm.gaps.search import Speller
from guided.fsm.language import Edges, ParserState
from guided.fsm.language.captures import Capture
from guided.fsm.language.lengths import COMMON_BYTES
from guided.fsm.language.parts import tokens_left
from guided.fsm.mask.assemble import assemble_mask
from guided.fsm.mask.trace import MaskTrace
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.strategies import STRATEGIES, scan_in_advance
from guided.fsm.scan.token_sets import Mask, Patch

# `token << TOKEN_SHIFT | state.number` names a move. A dictionary of moves in each state would
# give the garbage collector twice as many objects to trace, and cycles among them.
TOKEN_SHIFT = 60

_numbers = count()


class DfaState:
    """The ways in which the text so far may go on, with what has been worked out about them."""

    __slots__ = ("can_end", "ends", "mask", "number", "patch", "self_loops", "threads")

    def __init__(self, threads: Edges, can_end: bool, ends: tuple[int, ...]) -> None:
        self.threads = threads
        self.can_end = can_end
        # The end tokens that may come: all if it can end, or else those that complete the text.
        self.ends = ends
        self.mask: Mask | None = None
        self.patch: Patch | None = None  # of the mask, if it has many extra tokens
        self.self_loops: bytes | None = None  # if known, a bit for each token that leads back here
        self.number = next(_numbers)


class FirstState(DfaState):
    """The start, for a tokenizer that decodes the first token in a way of its own."""

    __slots__ = ("after_blank",)

    def __init__(self, start: DfaState, after_blank: DfaState | None) -> None:
        super().__init__(start.threads, start.can_end, start.ends)
        self.after_blank = after_blank


# The bytes that occur in UTF-8.
_TEXT_BYTES = frozenset([*range(0xC0), *range(0xC2, 0xF5)])


class TokenTable:
    """Tokens as they read within a text and, where that differs, at its start."""

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        eos_token_ids: tuple[int, ...],
        first_tokens: Sequence[bytes | None] | None,
        strips_until_text: bool,
        special_tokens: Mapping[str, int] | None = None,
    ) -> None:
        self.eos_token_ids = eos_token_ids
        # Nothing can follow an end token, so scans leave it out even where a constraint names it.
        named = (special_tokens or {}).items()
        special = {name: token for name, token in named if token not in eos_token_ids}
        ends: dict[int | str, int] = {token: token for token in eos_token_ids}
        ends.update((name, token) for name, token in named if token in eos_token_ids)
        self.scanner = Scanner(tokens, special, ends, STRATEGIES)
        self.first_scanner: Scanner | None = None
        if first_tokens is not None:
            self.first_scanner = Scanner(first_tokens, special, ends, STRATEGIES)
        for scanner in filter(None, [self.scanner, self.first_scanner]):
            scan_in_advance(scanner)
        # First tokens that decode to nothing, such as a lone space that is then stripped.
        self.blanks = tuple(token for token, text in enumerate(first_tokens or ()) if text == b"")
        self.strips_until_text = strips_until_text
        self.single_bytes = frozenset(text[0] for text in tokens if text and len(text) == 1)
        self.has_common_bytes = self.single_bytes.issuperset(COMMON_BYTES)
        self.spells_everything = self.single_bytes >= _TEXT_BYTES

    def scanner_for(self, state: DfaState) -> Scanner:
        return (type(state) is FirstState and self.first_scanner) or self.scanner

    @cached_property
    def longest_token(self) -> int:
        return max(map(len, filter(None, self.scanner.tokens)), default=1)

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.scanner, self.single_bytes)


def find_state_mask(
    table: TokenTable, pruner: Pruner | None, state: DfaState, trace: MaskTrace | None = None
) -> Mask:
    """Find and keep the mask. `trace` collects what it is made of, before any pruning."""
    scanner, threads = table.scanner, state.threads
    textless = state.ends
    if type(state) is FirstState:
        scanner = table.scanner_for(state)
        textless += table.blanks if state.after_blank else ()
    elif len(threads) == 1 and not textless and pruner is None:
        lexer, parser = threads[0]
        loops = (scanner.root.scans.get(lexer) or scanner.scan(scanner.root, lexer)).self_loops
        if loops and loops[0] is lexer and _is_steady(parser):
            state.self_loops = loops[1]
    if pruner is not None:
        if trace is not None:
            assemble_mask(scanner, threads, trace)
        row, extras = pruner.find_mask(scanner, threads)
        mask = row, extras + textless
    else:
        own = [*textless]
        pieces = assemble_mask(scanner, threads, trace, None, own)
        mask, state.patch = scanner.rows.combine(pieces, tuple(own))
    state.mask = mask
    return mask


def _is_steady(parser: ParserState) -> bool:
    """Whether an edge leads to the same place however many tokens are read on it."""
    return not isinstance(parser, Capture) and tokens_left(parser) == math.inf

"""A lazy DFA over tokens, for one constraint on one vocabulary."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from guided.errors import VocabularyError
from guided.fsm.gaps.pruning import Pruner
from guided.fsm.language import Edges, ParserState
from guided.fsm.language.parts import take_counted, tokens_left
from guided.fsm.language.states import Fixed
from guided.fsm.language.threads import feed
from guided.fsm.language.tokens import WholeToken
from guided.fsm.mask import forced
from guided.fsm.scan.token_sets import Mask
from guided.fsm.state import TOKEN_SHIFT, DfaState, FirstState, TokenTable, find_state_mask
from guided.util.memo import STATES, CacheAccount
from guided.util.work import METER, STEP, metered, raise_if_limit

_SUCCESSORS_PER_CHARGE = 32


class _States(dict[Edges, DfaState]):
    """Interned states, by their threads."""

    __slots__ = ()

    def pop(self, threads: Edges, default: Any = None) -> Any:
        # Edges lead forwards, so an early parser state that is still in use would keep alive all
        # that came after it. Every such chain runs through the threads of these states.
        for _, parser in threads:
            if not isinstance(parser, Fixed):
                parser.edges = None
        return super().pop(threads, default)

    def clear(self) -> None:
        for threads in list(self):
            self.pop(threads)


class Dfa:
    """A state is the threads that a text leaves. Its mask and successors are found on demand."""

    def __init__(
        self,
        find_start: Callable[[], ParserState],
        table: TokenTable,
        may_get_stuck: bool,
        may_take_whole_tokens: bool,
    ) -> None:
        """`may_get_stuck` says that some texts cannot be finished with this vocabulary."""
        self._states = (_States(), _States())  # where the text cannot end, and where it can
        self.successors: dict[int, DfaState] = {}  # by token and state: see `TOKEN_SHIFT`
        self.account = CacheAccount(STATES)
        self.size = len(table.scanner.tokens)
        self._find_start = find_start
        self.table = table
        self._may_take_whole_tokens = may_take_whole_tokens
        self._has_only_text = not may_get_stuck and not may_take_whole_tokens
        self._scanner = table.scanner
        self.pruner = Pruner(table.speller, self.account) if may_get_stuck else None
        # A memo like the others: parser states pile up under the start, and must go with it.
        self._start: dict[None, DfaState] = {}
        self.finished = DfaState((), True, table.eos_token_ids)
        if may_get_stuck or table.first_scanner is not None:
            self._check_spelling(self.start_state())

    def __del__(self) -> None:
        # Memos are what closes cycles here. Without them all is freed at once, and the garbage
        # collector, which would otherwise take a third of the time, has little to do.
        # `__init__` may have been interrupted, and at exit the modules are gone.
        if hasattr(self, "account") and sys is not None and not sys.is_finalizing():
            for states in self._states:
                dict.clear(states)
            self.account.evict()

    def start_state(self) -> DfaState:
        return self._start.get(None) or self._find_start_state()

    @metered(STEP)
    def _find_start_state(self) -> DfaState:
        parser = self._find_start()
        state = self._state(parser.expand(), parser.can_end)
        if self.table.first_scanner is not None:
            state = self._first_state(state)
        self.account.store(self._start, None, state, 0)
        self.account.track(parser, 0)
        return state

    def _first_state(self, start: DfaState) -> FirstState:
        """A blank token reads no text. At most one may come, or they could go on for ever."""
        after_blank = start
        if self.table.strips_until_text:
            after_blank = FirstState(start, after_blank=None)
        if not self._has_tokens(after_blank):
            return FirstState(start, after_blank=None)
        return FirstState(start, after_blank)

    def _has_tokens(self, state: DfaState) -> bool:
        row, extras = state.mask or self.find_mask(state)
        return bool(extras) or row != self._scanner.rows.empty

    def _check_spelling(self, start: DfaState) -> None:
        if not self._has_tokens(start):
            missing = self.table.speller.missing_text(start.threads)
            what = f"{missing!r} (U+{ord(missing):04X})" if missing else "the text"
            raise VocabularyError(
                f"this vocabulary cannot spell {what} where the constraint needs it, "
                "so no output can be valid"
            )

    def find_mask(self, state: DfaState) -> Mask:
        outer = METER.task  # `metered` is written out, here and below, as a call costs 3% of a step
        try:
            METER.task = outer or STEP
            mask = find_state_mask(self.table, self.pruner, state)
            METER.task = outer
        except BaseException as error:
            METER.task = outer
            raise_if_limit(error)
            raise
        return mask

    def find_successor(self, state: DfaState, token: int) -> DfaState | None:
        if not 0 <= token < self.size:
            return None
        loops = state.self_loops
        if loops is not None and loops[token >> 3] >> (token & 7) & 1:
            return state
        text = self._scanner.tokens[token]
        if text and self._has_only_text and type(state) is DfaState:
            outer = METER.task
            try:
                METER.task = outer or STEP
                threads, can_end = feed(state.threads, text)
                METER.task = outer
            except BaseException as error:
                METER.task = outer
                raise_if_limit(error)
                raise
            successor = self._state(threads, can_end) if threads or can_end else None
        else:
            successor = None if self._is_pruned(state, token) else self.step(state, token)
        if successor is not None:
            successors = self.successors
            if not len(successors) % _SUCCESSORS_PER_CHARGE:
                self.account.track(successors, 120 * _SUCCESSORS_PER_CHARGE)
            successors[token << TOKEN_SHIFT | state.number] = successor
        return successor

    def _is_pruned(self, state: DfaState, token: int) -> bool:
        if self.pruner is None:
            return False
        row, extras = state.mask or self.find_mask(state)
        return token not in extras and not self._scanner.rows.holds(row, token)

    @metered(STEP)
    def step(self, state: DfaState, token: int) -> DfaState | None:
        """Where a token leads, whether or not the vocabulary can finish from there."""
        text = self._scanner.tokens[token]
        if type(state) is FirstState:
            text = self.table.scanner_for(state).tokens[token]
            if text == b"":
                return state.after_blank
        if not text and token in self.table.eos_token_ids:
            return self.finished if token in state.ends else None
        if not self._may_take_whole_tokens:
            threads, can_end = feed(state.threads, text) if text else ((), False)
        elif any(tokens_left(parser) < math.inf for _, parser in state.threads):
            threads, can_end = take_counted(state.threads, partial(self._take, token, text))
        else:
            threads, can_end = self._take(token, text, state.threads)
        return self._state(threads, can_end) if threads or can_end else None

    def _take(self, token: int, text: bytes | None, threads: Edges) -> tuple[Edges, bool]:
        """As `feed`, with the edges that take the token whole."""
        left, can_end = feed(threads, text) if text else ((), False)
        for lexer, parser in threads:
            if isinstance(lexer, WholeToken) and self._scanner.takes(lexer, token):
                left += parser.expand()
                can_end |= parser.can_end
        return tuple(dict.fromkeys(left)), can_end

    @metered(STEP)
    def find_forced_bytes(self, state: DfaState) -> bytes:
        return forced.forced_text(state.threads, state.can_end)[0]

    @metered(STEP)
    def find_forced_tokens(self, state: DfaState, encode: forced.Encode | None) -> list[int]:
        """Tokens for the forced bytes, up to where the next might be merged with what follows."""
        text, threads = forced.forced_text(state.threads, state.can_end)
        left = forced.settled_length(self._scanner, text, threads)
        if not left:
            return []
        scanner = self.table.scanner_for(state)
        if encode is not None:
            tokens = list(encode(text.decode(errors="ignore")))
        elif scanner is self._scanner:
            tokens = forced.merged_tokens(scanner, text)
        else:  # such a tokenizer puts a space before the text, and strips it again
            tokens = forced.merged_tokens(self._scanner, b" " + text)
        for count, token in enumerate(tokens):
            left -= len(scanner.tokens[token] or b"") if 0 <= token < self.size else left + 1
            if left < 0:
                return tokens[:count]
            scanner = self._scanner
        return tokens

    def _state(self, threads: Edges, can_end: bool) -> DfaState:
        states = self._states[can_end]
        if (known := states.get(threads)) is not None:
            return known
        ends = self.table.eos_token_ids if can_end else ()
        if self._may_take_whole_tokens and not can_end:
            ends = self._completing_ends(threads)
        state = DfaState(threads, can_end, ends)
        return self.account.store(states, threads, state, 800 + 100 * len(threads))

    def _completing_ends(self, threads: Edges) -> tuple[int, ...]:
        """The end tokens that the constraint names here as the last of its text."""
        ends = {
            token
            for lexer, parser in threads
            if isinstance(lexer, WholeToken)
            for token in self._scanner.ends_of(lexer)
            if parser.can_end
        }
        return tuple(ends)

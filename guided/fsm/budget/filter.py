"""Decides which tokens of a state leave room to finish."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from guided.fsm.budget.completions import NO_WAY, NOTHING_LEFT, Routes, Tail, shorter
from guided.fsm.budget.costs import GroupNeeds, Needs
from guided.fsm.gaps.pruning import Pruner
from guided.fsm.language.lengths import Distances, length_of
from guided.fsm.language.lexer import WholeToken
from guided.fsm.language.parser import OneOfMany, Position
from guided.fsm.mask.assemble import Part, Trail, find_pieces
from guided.fsm.scan.scanner import NO_TOKENS, Scanner
from guided.fsm.scan.token_sets import Mask
from guided.fsm.state import FirstState, State, TokenTable, find_state_mask
from guided.util.memo import Ledger
from guided.util.work import STEP, metered

# Where each token has its own completion, writing one takes about the square of its length. Past
# this sum, the tokens that are left are judged by their bytes alone.
_MAX_CLOSE_WORK = 50_000


class Verdict(NamedTuple):
    """A mask, which holds for any room from `least` up to but not including `too_much`."""

    mask: Mask | None  # None if the budget takes nothing away
    least: float
    too_much: float


class _Appraisal:
    """A part of a mask, with what has been worked out about its needs so far."""

    __slots__ = ("by_group", "by_token", "in_bytes", "in_tokens", "part")

    def __init__(self, part: Part, in_bytes: float) -> None:
        self.part = part
        self.in_bytes = in_bytes
        self.in_tokens: float | None = None
        self.by_group: GroupNeeds | None = None
        self.by_token: dict[int, float] = {}


class _Tally:
    """The tokens that fit in `room`, and the range of rooms in which just those do."""

    def __init__(self, room: float) -> None:
        self.room = room
        self.least = -math.inf
        self.too_much = math.inf
        self.is_whole = True

    def admits(self, need: float) -> bool:
        if need <= self.room and need < math.inf:
            self.least = max(self.least, need)
            return True
        self.too_much = min(self.too_much, need)
        return False


def _has_token(scanner: Scanner, lexeme: WholeToken, then: Position) -> bool:
    if scanner.scan(scanner.root, lexeme) is not NO_TOKENS:
        return True
    return bool(scanner.ends_of(lexeme)) and then.can_end


class Judge:
    """*Room* is the number of tokens that may come between the next one and end-of-sequence."""

    def __init__(self, table: TokenTable, ledger: Ledger, pruner: Pruner | None) -> None:
        self._table = table
        self._ledger = ledger
        self._pruner = pruner
        self._distances = Distances(ledger, partial(_has_token, table.scanner))
        self._routes = Routes(table, self._distances, pruner, ledger)
        self._needs = Needs(table, self._distances, self._routes)
        self._appraisals: dict[State, list[_Appraisal]] = {}
        self._verdicts: dict[State, Verdict] = {}

    @metered(STEP)
    def find_ample_room(self, state: State) -> float:
        """Room in which every token surely fits. Every step asks, so it must be cheap."""
        trail = Trail(uses_outlines=True)
        find_state_mask(self._table, self._pruner, state, trail)
        ample = self._needs.of_trail(self._table.scanner_for(state), trail)
        if type(state) is FirstState and (blank := state.after_blank) is not None:
            ample = max(ample, 1 + max(self.find_ample_room(blank), -1))
        state.ample_room = ample
        return ample

    def verdict(self, state: State, room: float) -> Verdict:
        verdict = self._verdicts.get(state)
        if verdict is None or not verdict.least <= room < verdict.too_much:
            verdict = self._find_verdict(state, room)
            self._verdicts.pop(state, None)
            self._ledger.store(self._verdicts, state, verdict, 300)
        return verdict

    @metered(STEP)
    def _find_verdict(self, state: State, room: float) -> Verdict:
        scanner = self._table.scanner_for(state)
        tally = _Tally(room)
        rows: list[bytes] = []
        extras: list[int] = []
        spent = 0.0
        for appraisal in self._appraise(state):
            is_rough = False
            if room < appraisal.in_bytes < math.inf and self._has_own_route(appraisal.part):
                is_rough = spent > _MAX_CLOSE_WORK
                spent += (appraisal.in_bytes + 20) ** 2
            if is_rough and not tally.admits(appraisal.in_bytes):
                tally.is_whole = False
            else:
                self._judge(state, appraisal, tally, rows, extras)
        if isinstance(state, FirstState) and (blank := state.after_blank) is not None:
            if tally.admits(self.fewest_tokens(blank)):
                extras += self._table.blanks
            else:
                tally.is_whole = False
        if tally.is_whole:
            state.ample_room = tally.least
            return Verdict(None, tally.least, math.inf)
        extras += state.ends
        free = state.mask or find_state_mask(self._table, self._pruner, state)
        whole = scanner.rows.union([free[0], scanner.rows.of(free[1])])
        row = scanner.rows.common(scanner.rows.union([*rows, scanner.rows.of(extras)]), whole)
        return Verdict(None if row == whole else (row, ()), tally.least, tally.too_much)

    def _has_own_route(self, part: Part) -> bool:
        return isinstance(part.position, OneOfMany) and not self._routes.shared_tail(part.position)

    def is_empty(self, mask: Mask) -> bool:
        return not mask[1] and mask[0] == self._table.scanner.rows.empty

    def _appraise(self, state: State) -> list[_Appraisal]:
        appraisals = self._appraisals.get(state)
        if appraisals is None:
            scanner = self._table.scanner_for(state)
            trail = Trail(uses_outlines=False)
            find_pieces(scanner, state.threads, trail)
            parts = list(map(Part._make, trail.parts))
            appraisals = [_Appraisal(part, self._needs.in_bytes(scanner, part)) for part in parts]
            self._ledger.store(self._appraisals, state, appraisals, 200 + 600 * len(parts))
        return appraisals

    def _judge(
        self,
        state: State,
        appraisal: _Appraisal,
        tally: _Tally,
        rows: list[bytes],
        extras: list[int],
    ) -> None:
        """Add the part's tokens that fit, working out no more than it takes to tell."""
        scanner, part = self._table.scanner_for(state), appraisal.part
        if part.lexeme is not None:
            fits = tally.admits(appraisal.in_bytes)
            if not fits and (floor := self._floor(part)) > tally.room:
                tally.is_whole = tally.admits(floor)
                return
            if not fits:
                tally.admits(floor)
                if appraisal.in_tokens is None:
                    appraisal.in_tokens = self._needs.in_tokens(scanner, part)
                fits = tally.admits(appraisal.in_tokens)
            if fits:
                rows += [part.scan.row] if part.scan.row else []
                extras += part.scan.few
                return
            # All its tokens end a single byte, so no group of them can need less.
            is_one_byte = isinstance(part.lexeme, bytes) and len(part.lexeme) == 1
            if is_one_byte and not part.is_assumed and appraisal.in_tokens != math.inf:
                tally.is_whole = False
                return
        own = scanner.row_of(part.scan)
        unsettled = own
        if part.lexeme is not None:
            if appraisal.by_group is None:
                appraisal.by_group = self._needs.by_group(scanner, part)
            endings, needs = appraisal.by_group
            fitting = scanner.rows.common(endings.row([tally.admits(each) for each in needs]), own)
            rows.append(fitting)
            if fitting == own:
                return
            if self._table.has_common_bytes or not (part.position.reads or part.is_assumed):
                tally.is_whole = False
                return
            # The search that a vocabulary with wide gaps needs must know a reader's very text.
            unsettled = scanner.rows.common(endings.row(list(np.isinf(needs))), own)
            tally.is_whole = False
        for token in scanner.rows.tokens(unsettled):
            if token not in appraisal.by_token:
                tail = self._needs.after_text(state.threads, scanner.tokens[token] or b"")
                appraisal.by_token[token] = tail.count
            if tally.admits(appraisal.by_token[token]):
                extras.append(token)
            else:
                tally.is_whole = False

    def _floor(self, part: Part) -> float:
        """Fewer tokens cannot do. It spares writing out a completion that is far too long.

        A distance may be an overestimate, hence the wide margin.
        """
        position = part.position
        distance = self._distances.of(position.stand_in())
        if distance == math.inf:
            return distance
        return (length_of(part.lexeme or b"") + distance) // max(self._table.longest_token, 32) - 2

    @metered(STEP)
    def completion(self, state: State) -> Tail:
        if isinstance(state, FirstState):  # its tokens read otherwise
            return NO_WAY
        return NOTHING_LEFT if state.ends else self._needs.after_text(state.threads, b"")

    @metered(STEP)
    def fewest_tokens(self, state: State) -> float:
        """The least budget, end-of-sequence aside, that gives `state` a mask."""
        if state.ends:
            return 0
        direct = self.completion(state).count
        room: float = -1
        while room + 1 < direct:
            verdict = self._find_verdict(state, room)
            if verdict.mask is None or not self.is_empty(verdict.mask):
                return room + 1
            room = math.ceil(verdict.too_much) if verdict.too_much < math.inf else math.inf
        return direct

    @metered(STEP)
    def promise(self, state: State, token: int) -> Tail:
        """The completion for the sake of which `token` was allowed in `state`."""
        scanner: Scanner = self._table.scanner_for(state)
        tails = [
            tail
            for appraisal in self._appraise(state)
            if scanner.rows.holds(scanner.row_of(appraisal.part.scan), token)
            for tail in self._needs.promised_after(scanner, appraisal.part, state.threads, token)
        ]
        return reduce(shorter, tails, NO_WAY)

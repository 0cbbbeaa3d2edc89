"""Decides which tokens of a state leave room to finish."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from guided.fsm.budget.builder import NO_WAY, NOTHING_LEFT, Completion, shorter
from guided.fsm.budget.bulk import BulkCosts, TokenCosts, without_repeats
from guided.fsm.budget.completions import Completions
from guided.fsm.budget.costs import CompletionCosts, GroupCosts
from guided.fsm.gaps.pruning import Pruner
from guided.fsm.language import ParserState
from guided.fsm.language.captures import Capture, default_of
from guided.fsm.language.lengths import Distances, length_of
from guided.fsm.language.lookups import Lookup
from guided.fsm.language.measures import OneOfMany
from guided.fsm.language.tokens import WholeToken
from guided.fsm.mask.assemble import assemble_mask
from guided.fsm.mask.trace import MaskTerm, MaskTrace
from guided.fsm.scan.scanner import NO_TOKENS, Scanner
from guided.fsm.scan.token_sets import Mask
from guided.fsm.scan.trie import Indices
from guided.fsm.state import DfaState, FirstState, TokenTable, find_state_mask
from guided.util.memo import CacheAccount
from guided.util.work import STEP, metered

# Where each token has its own completion, writing one takes about the square of its length. Past
# this sum, the tokens that are left are judged by their bytes alone.
_MAX_CLOSE_WORK = 50_000


class BudgetMask(NamedTuple):
    """A mask, which holds for any room from `least` up to but not including `too_much`."""

    mask: Mask | None  # None if the budget takes nothing away
    least: float
    too_much: float


class _TermCosts:
    """A term of a mask, with what has been worked out about its costs so far."""

    __slots__ = ("by_group", "by_token", "in_bulk", "in_bytes", "in_tokens", "term")

    def __init__(self, term: MaskTerm, in_bytes: float) -> None:
        self.term = term
        self.in_bytes = in_bytes
        self.in_tokens: float | None = None
        self.in_bulk: TokenCosts | None = None
        self.by_group: GroupCosts | None = None
        self.by_token: dict[int, float] = {}


class _Room:
    """The tokens that fit in `room`, and the range of rooms in which just those do."""

    def __init__(self, room: float) -> None:
        self.room = room
        self.least = -math.inf
        self.too_much = math.inf
        self.is_whole = True

    def admits(self, cost: float) -> bool:
        if cost <= self.room and cost < math.inf:
            self.least = max(self.least, cost)
            return True
        self.too_much = min(self.too_much, cost)
        return False

    def select(self, bulk: TokenCosts) -> Indices:
        """Those of the tokens that fit."""
        fits = (bulk.costs <= self.room) & (bulk.costs < math.inf)
        if fits.any():
            self.admits(float(bulk.costs[fits].max()))
        if not fits.all():
            self.is_whole = self.admits(float(bulk.costs[~fits].min()))
        return bulk.tokens[fits]


def _has_token(scanner: Scanner, lexer: WholeToken, then: ParserState) -> bool:
    if scanner.scan(scanner.root, lexer) is not NO_TOKENS:
        return True
    return bool(scanner.ends_of(lexer)) and then.can_end


class BudgetFilter:
    """*Room* is the number of tokens that may come between the next one and end-of-sequence."""

    def __init__(self, table: TokenTable, account: CacheAccount, pruner: Pruner | None) -> None:
        self._table = table
        self._account = account
        self._pruner = pruner
        self._distances = Distances(account, partial(_has_token, table.scanner))
        self._completions = Completions(table, self._distances, pruner, account)
        self._costs = CompletionCosts(table, self._distances, self._completions)
        self._bulk = BulkCosts(table, self._completions)
        self._priced: dict[DfaState, list[_TermCosts]] = {}
        self.ample_rooms: dict[int, float] = {}  # by the number of each state
        self._budget_masks: dict[DfaState, BudgetMask] = {}

    @metered(STEP)
    def find_ample_room(self, state: DfaState) -> float:
        """Room in which every token surely fits. Every step asks, so it must be cheap."""
        trace = MaskTrace(uses_templates=True)
        find_state_mask(self._table, self._pruner, state, trace)
        ample = self._costs.of_trace(self._table.scanner_for(state), trace)
        if type(state) is FirstState and (blank := state.after_blank) is not None:
            ample = max(ample, 1 + max(self.find_ample_room(blank), -1))
        return self._keep_ample_room(state, ample)

    def _keep_ample_room(self, state: DfaState, room: float) -> float:
        self.ample_rooms.pop(state.number, None)
        return self._account.store(self.ample_rooms, state.number, room, 100)

    def budget_mask(self, state: DfaState, room: float) -> BudgetMask:
        budget_mask = self._budget_masks.get(state)
        if budget_mask is None or not budget_mask.least <= room < budget_mask.too_much:
            budget_mask = self._find_budget_mask(state, room)
            self._budget_masks.pop(state, None)
            self._account.store(self._budget_masks, state, budget_mask, 300)
        return budget_mask

    @metered(STEP)
    def _find_budget_mask(self, state: DfaState, room: float) -> BudgetMask:
        scanner = self._table.scanner_for(state)
        fit = _Room(room)
        rows: list[bytes] = []
        extras: list[int] = []
        spent = 0.0
        for priced in self._price(state):
            is_rough = False
            if room < priced.in_bytes < math.inf and self._has_own_completion(priced.term):
                is_rough = spent > _MAX_CLOSE_WORK
                spent += (priced.in_bytes + 20) ** 2
            if is_rough and not fit.admits(priced.in_bytes):
                fit.is_whole = False
            else:
                self._judge(state, priced, fit, rows, extras)
        if isinstance(state, FirstState) and (blank := state.after_blank) is not None:
            if fit.admits(self.fewest_tokens(blank)):
                extras += self._table.blanks
            else:
                fit.is_whole = False
        if fit.is_whole:
            self._keep_ample_room(state, fit.least)
            return BudgetMask(None, fit.least, math.inf)
        extras += state.ends
        free = state.mask or find_state_mask(self._table, self._pruner, state)
        whole = scanner.rows.union([free[0], scanner.rows.of(free[1])])
        row = scanner.rows.common(scanner.rows.union([*rows, scanner.rows.of(extras)]), whole)
        return BudgetMask(None if row == whole else (row, ()), fit.least, fit.too_much)

    def _has_own_completion(self, term: MaskTerm) -> bool:
        return isinstance(term.parser, OneOfMany) and not self._completions.shared_completion(
            term.parser
        )

    def is_empty(self, mask: Mask) -> bool:
        return not mask[1] and mask[0] == self._table.scanner.rows.empty

    def _price(self, state: DfaState) -> list[_TermCosts]:
        terms_priced = self._priced.get(state)
        if terms_priced is None:
            scanner = self._table.scanner_for(state)
            trace = MaskTrace(uses_templates=False)
            assemble_mask(scanner, state.threads, trace)
            terms = without_repeats(list(map(MaskTerm._make, trace.terms)))
            terms_priced = [_TermCosts(term, self._costs.in_bytes(scanner, term)) for term in terms]
            self._account.store(self._priced, state, terms_priced, 200 + 600 * len(terms))
        return terms_priced

    def _judge(
        self,
        state: DfaState,
        priced: _TermCosts,
        fit: _Room,
        rows: list[bytes],
        extras: list[int],
    ) -> None:
        """Add the term's tokens that fit, working out no more than it takes to tell."""
        scanner, term = self._table.scanner_for(state), priced.term
        if term.lexer is not None:
            fits = fit.admits(priced.in_bytes)
            if not fits and not isinstance(term.parser, Lookup):
                if not fit.admits(self._floor(term)):
                    fit.is_whole = False
                    return
                if priced.in_tokens is None:
                    priced.in_tokens = self._costs.in_tokens(scanner, term)
                fits = fit.admits(priced.in_tokens)
            if fits:
                rows += [term.scan.row] if term.scan.row else []
                extras += term.scan.few
                return
            if (bulk := self._in_bulk(scanner, priced)) is not None:
                rows.append(scanner.rows.of(scanner.with_duplicates(fit.select(bulk))))
                return
        own = scanner.row_of(term.scan)
        unsettled = own
        if term.lexer is not None:
            if priced.by_group is None:
                priced.by_group = self._costs.by_group(scanner, term)
            grouped, costs = priced.by_group
            fitting = scanner.rows.common(grouped.row([fit.admits(each) for each in costs]), own)
            rows.append(fitting)
            if fitting == own:
                return
            if self._table.has_common_bytes or not (
                isinstance(term.parser, Capture) or term.is_assumed
            ):
                fit.is_whole = False
                return
            # The search that a vocabulary with wide gaps needs must know a capture's very text.
            unsettled = scanner.rows.common(grouped.row(list(np.isinf(costs))), own)
            fit.is_whole = False
        for token in scanner.rows.tokens(unsettled):
            if token not in priced.by_token:
                completion = self._costs.after_text(state.threads, scanner.tokens[token] or b"")
                priced.by_token[token] = completion.count
            if fit.admits(priced.by_token[token]):
                extras.append(token)
            else:
                fit.is_whole = False

    def _in_bulk(self, scanner: Scanner, priced: _TermCosts) -> TokenCosts | None:
        if priced.in_bulk is None and priced.by_group is None:
            priced.in_bulk = self._bulk.of(scanner, priced.term)
            self._account.spent += 24 * len(priced.in_bulk.tokens) if priced.in_bulk else 0
        return priced.in_bulk

    def _floor(self, term: MaskTerm) -> float:
        """Fewer tokens cannot do. It spares writing out a completion that is far too long.

        A distance may be an overestimate, hence the wide margin.
        """
        distance = self._distances.of(default_of(term.parser))
        if distance == math.inf:
            return distance
        return (length_of(term.lexer or b"") + distance) // max(self._table.longest_token, 32) - 2

    @metered(STEP)
    def completion(self, state: DfaState) -> Completion:
        if isinstance(state, FirstState):  # its tokens read otherwise
            return NO_WAY
        return NOTHING_LEFT if state.ends else self._costs.after_text(state.threads, b"")

    @metered(STEP)
    def fewest_tokens(self, state: DfaState) -> float:
        """The least budget, end-of-sequence aside, that gives `state` a mask."""
        if state.ends:
            return 0
        direct = self.completion(state).count
        room: float = -1
        while room + 1 < direct:
            budget_mask = self._find_budget_mask(state, room)
            if budget_mask.mask is None or not self.is_empty(budget_mask.mask):
                return room + 1
            room = math.ceil(budget_mask.too_much) if budget_mask.too_much < math.inf else math.inf
        return direct

    @metered(STEP)
    def promise(self, state: DfaState, token: int) -> Completion:
        """The completion for the sake of which `token` was allowed in `state`."""
        scanner: Scanner = self._table.scanner_for(state)
        promised: list[Completion] = []
        for priced in self._price(state):
            term = priced.term
            if not scanner.rows.holds(scanner.row_of(term.scan), token):
                continue
            if term.lexer is not None and (bulk := self._in_bulk(scanner, priced)) is not None:
                promised += self._bulk.promised_after(scanner, term, bulk, token)
            else:
                promised += self._costs.promised_after(scanner, term, state.threads, token)
        return reduce(shorter, promised, NO_WAY)

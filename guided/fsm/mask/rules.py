"""Finds a grammar's template masks rule by rule, with a memo for each rule state and frontier."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, TypeAlias, TypeVar

from guided.fsm.language.lexer import first_bytes
from guided.fsm.language.rules import Call, RuleEdges, Rules, RuleState
from guided.fsm.scan.exits import useful_part
from guided.fsm.scan.scanner import Frontier, Scanner
from guided.fsm.scan.token_sets import TokenSetUnion
from guided.util.memo import CacheAccount

# The tokens that stop within a move, and where others run past one, with the state after it.
_Moved: TypeAlias = tuple[TokenSetUnion, tuple[tuple[Frontier, RuleState], ...]]
# The tokens that stop within a call, and where others run past a rule of it, with its number.
_Called: TypeAlias = tuple[TokenSetUnion, tuple[tuple[Frontier, int], ...]]
Found = TypeVar("Found", _Moved, _Called)


class _Known:
    """The moves from a rule state or into a call. A set of bytes is an integer, a bit for each."""

    __slots__ = ("below", "call", "edges", "first_bytes", "returns")

    def __init__(self, edges: RuleEdges) -> None:
        self.edges = [(first_bytes(lexer), lexer, state) for lexer, state in edges]
        self.first_bytes = reduce(or_, [edge[0] for edge in self.edges], 0)
        self.call: Call | None = None
        self.returns: Sequence[RuleState] = ()
        self.below: dict[Frontier, Any] = {}  # a `_Moved`, or for a call a `_Called`


class RuleScanner:
    """For one template."""

    def __init__(self, scanner: Scanner, account: CacheAccount, rules: Rules) -> None:
        self._scanner = scanner
        self._account = account
        self._rules = rules

    def opening(self) -> tuple[int, tuple[int, ...]]:
        """The bytes that may come first, and the rules that may end before any."""
        call, state, is_resumed, _ = self._rules
        live, ended = (
            (state, ()) if is_resumed else call.resumed.get(state) or self._resume(call, state)
        )
        return (live.scanned or self._learn(live)).first_bytes if live else 0, ended

    def scan(self, frontier: Frontier) -> _Called:
        call, state, is_resumed, _ = self._rules
        if not is_resumed:
            return self._within(call, ((), ((frontier, state),)))
        known = state.scanned or self._learn(state)
        return self._within(call, known.below.get(frontier) or self._move(known, frontier))

    def _within(self, call: Call, moved: _Moved) -> _Called:
        """Go on after some moves, up to the ends of the call's rules."""
        found, pending = set(moved[0]), list(moved[1])
        resumed, seen = call.resumed, set()
        ends: dict[tuple[Frontier, int], None] = {}
        for frontier, state in pending:
            live, ended = resumed.get(state) or self._resume(call, state)
            for number in ended:
                ends[frontier, number] = None
            if live is None:
                continue
            known = live.scanned or self._learn(live)
            labels = frontier.labels or self._scanner.labels(frontier)
            if known.first_bytes & labels and (frontier, live) not in seen:
                seen.add((frontier, live))
                pieces, reached = known.below.get(frontier) or self._move(known, frontier)
                found.update(pieces)
                pending += reached
        return tuple(found), tuple(ends)

    def _resume(self, call: Call, state: RuleState) -> tuple[RuleState | None, tuple[int, ...]]:
        return self._account.store(call.resumed, state, call.resume(state), 150)

    def _move(self, known: _Known, frontier: Frontier) -> _Moved:
        pieces, reached = self._scan(known, frontier)
        if (call := known.call) is not None:
            first = call.scanned or self._learn_call(call)
            if first.first_bytes & frontier.labels:
                more, ends = first.below.get(frontier) or self._keep(
                    first, frontier, self._within(call, self._scan(first, frontier))
                )
                pieces += more
                reached += tuple([(end, known.returns[number]) for end, number in ends])
        return self._keep(known, frontier, (pieces, reached))

    def _scan(self, known: _Known, frontier: Frontier) -> _Moved:
        scans, labels = frontier.scans, frontier.labels
        pieces: TokenSetUnion = ()
        reached, names = [], None
        for first, lexer, state in known.edges:
            if first & labels:
                scan = scans.get(lexer) or self._scanner.scan(frontier, lexer)
                pieces += (scan,)
                if scan.is_name:
                    names = scan.row
                if scan.exit is not None:
                    reached.append((scan.exit, state))
        if names is not None:
            useful = [
                (
                    useful_part(self._scanner, frontier, exit_, names, self._rules.after_letters),
                    state,
                )
                for exit_, state in reached
            ]
            reached = [(exit_, state) for exit_, state in useful if exit_ is not None]
        return pieces, tuple(reached)

    def _keep(self, known: _Known, frontier: Frontier, found: Found) -> Found:
        self._account.store(
            known.below, frontier, found, 250 + 8 * len(found[0]) + 70 * len(found[1])
        )
        return found

    def _learn(self, state: RuleState) -> _Known:
        edges, call, returns = state.moves()
        known = _Known(edges)
        if call is not None:
            known.call, known.returns = call, returns
            known.first_bytes |= (call.scanned or self._learn_call(call)).first_bytes
        self._account.track(state, 300 + 130 * len(edges))
        state.scanned = known
        return known

    def _learn_call(self, call: Call) -> _Known:
        known = _Known(call.first_edges())
        self._account.track(call, 300 + 130 * len(known.edges))
        call.scanned = known
        return known

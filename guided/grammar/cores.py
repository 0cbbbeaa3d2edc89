"""Cores: sets of dotted rules that began at the same point of the text, like LR(0) item sets.

With `s: "a" x | "a" y`, the core after "a" is {`s: "a" . x`, `s: "a" . y`}. A core knows nothing of
what lies around its rules, so all that is worked out here serves every context and every depth.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from heapq import heappop, heappush
from typing import NamedTuple, TypeAlias, cast

from guided import limits
from guided.fsm.language import LexerState
from guided.fsm.language.rules import Call, Moves, RuleEdges, RuleState
from guided.fsm.language.templates import hole
from guided.fsm.language.words import word_lexers
from guided.grammar.dotted_rules import Arc, DottedRule, DottedRules, Symbol
from guided.grammar.laziness import without_losers
from guided.grammar.nodes import Cost, Embedded, Nonterminal, Terminal
from guided.regex.lexers import literal_text, text_lexer
from guided.util.memo import CacheAccount

Label: TypeAlias = "LexerState | bytes | Terminal | Embedded"


def check_partial_parses(work: int) -> None:
    if work > (most := limits.current.partial_parses):
        raise limits.exceeded(
            "partial_parses",
            f"the grammar is too ambiguous for this text: one step takes over {most:,} "
            "partial parses; rewrite rules such as `e: e e` so that a text has one parse",
        )


class Core(RuleState):
    __slots__ = ("completes", "cores", "dotted_rules", "memo", "steps")

    def __init__(self, cores: Cores, dotted_rules: tuple[DottedRule, ...]) -> None:
        self.scanned = None
        self.cores = cores
        self.dotted_rules = dotted_rules
        self.completes = tuple({dotted.rule: None for dotted in dotted_rules if dotted.rest == 0})
        self.steps: Steps | None = None
        self.memo: dict[object, object] = {}

    def moves(self) -> Moves:
        scans, calls, _ = self.steps or self.cores.steps(self)
        call = self.cores.call(tuple(calls)) if calls else None
        return Moves(cast(RuleEdges, scans), call, tuple(calls.values()))

    def clear(self) -> None:
        self.steps = self.scanned = None


class CalledRules(Call):
    __slots__ = ("_numbers", "prediction")

    def __init__(self, rules: tuple[Nonterminal, ...], prediction: Core) -> None:
        super().__init__()
        self._numbers = {rule: number for number, rule in enumerate(rules)}
        self.prediction = prediction

    def first_edges(self) -> RuleEdges:
        core = self.prediction
        return cast(RuleEdges, (core.steps or core.cores.steps(core)).scans)

    def resume(self, reached: RuleState) -> tuple[RuleState | None, tuple[int, ...]]:
        core, rules = self.prediction.cores.completion(cast(Core, reached), self.prediction)
        return core, tuple([self._numbers[rule] for rule in rules if rule in self._numbers])


class Steps(NamedTuple):
    """Where a core leads: over each terminal (`scans`), and over each rule (`calls`)."""

    scans: tuple[tuple[Label, Core], ...]
    calls: dict[Nonterminal, Core]
    labels: dict[Symbol, Label]


def hole_core(cores: Cores, number: int) -> Core:
    """A core of no dotted rules, which offers just a hole."""
    core = Core(cores, ())
    core.steps = Steps(((hole(number), core),), {}, {})
    return core


class Completion(NamedTuple):
    """All that goes on from a core with the same origin, and the rules that it thereby ends."""

    core: Core | None
    rules: tuple[Nonterminal, ...]


class Cores:
    def __init__(self, account: CacheAccount, has_winners: bool) -> None:
        """With winners, what a terminal reads depends on its rivals, so it is its own label."""
        self._account = account
        self._has_winners = has_winners
        self._contests: dict[tuple[Label, ...], list[Label | None]] = {}
        self._dotted = DottedRules(account)
        self._interned: dict[frozenset[DottedRule], Core] = {}
        self._calls: dict[tuple[Nonterminal, ...], CalledRules] = {}
        self._corners: dict[Nonterminal, dict[Nonterminal, Cost]] = {}
        self._first_terminals: dict[Nonterminal, Symbol] = {}
        self._lexers: dict[object, tuple[LexerState | bytes, ...]] = {}

    def start(self, rule: Nonterminal) -> Core:
        return self._core([self._dotted.start(rule)])

    def steps(self, core: Core) -> Steps:
        """Hot loops write `core.steps or cores.steps(core)`."""
        targets: dict[Symbol, list[DottedRule]] = {}
        work = 0
        for dotted in core.dotted_rules:
            arcs = self._dotted.arcs(dotted)
            check_partial_parses(work := work + len(arcs))
            for symbol, then in arcs:
                targets.setdefault(symbol, []).append(then)
        calls = {}
        terminals: dict[Core, list[Terminal | Embedded]] = {}
        for symbol, dotted_rules in targets.items():
            if isinstance(symbol, Nonterminal):
                calls[symbol] = self._core(dotted_rules)
            else:
                terminals.setdefault(self._core(dotted_rules), []).append(symbol)
        labels: dict[Symbol, Label] = {}
        scans = []
        for target, symbols in terminals.items():
            own = self._labels(symbols)
            labels.update(own)
            scans += [(label, target) for label in dict.fromkeys(own.values())]
        self._account.track(core, 400 + 150 * len(targets))
        steps = core.steps = Steps(tuple(scans), calls, labels)
        return steps

    def _labels(self, symbols: list[Terminal | Embedded]) -> dict[Symbol, Label]:
        """Each symbol's label. All lead to one core, so many literals can share a lexer state."""
        if self._has_winners:
            return {symbol: symbol for symbol in symbols}
        labels: dict[Symbol, Label] = {symbol: self._label(symbol) for symbol in symbols}
        texts = frozenset(label for label in labels.values() if isinstance(label, bytes))
        if len(texts) < 2:
            return labels
        words = self._lexers.get(texts) or self._account.store(
            self._lexers, texts, word_lexers(texts), 100 * len(texts)
        )
        if len(words) > 1:
            return labels
        return {symbol: words[0] if label in texts else label for symbol, label in labels.items()}

    def contest(self, symbols: tuple[Label, ...]) -> list[Label | None]:
        """The labels of terminals that begin at one place, as the winners among them leave them."""
        known = self._contests.get(symbols)
        if known is None:
            left = without_losers(cast("tuple[Terminal | Embedded, ...]", symbols))
            known = [symbol and self._label(symbol) for symbol in left]
            self._account.store(self._contests, symbols, known, 200 * len(symbols))
        return known

    def _label(self, terminal: Terminal | Embedded) -> Label:
        if isinstance(terminal, Embedded):
            return terminal
        known = self._lexers.get(terminal)
        if known is None:
            lexer = literal_text(terminal.term) or text_lexer(terminal.term)
            known = self._account.store(self._lexers, terminal, (lexer,), 150)
        return known[0]

    def call(self, called: tuple[Nonterminal, ...]) -> CalledRules:
        """Its prediction is the start of every rule that a text of one of them may begin with."""
        call = self._calls.get(called)
        if call is None:
            rules: dict[Nonterminal, Cost] = {}
            for each in called:
                if each not in rules:  # or else so are all its corners
                    rules.update(self._left_corners(each))
            call = CalledRules(called, self._core(map(self._dotted.start, rules)))
            call = self._account.store(self._calls, called, call, 500 + 50 * len(called))
        return call

    def completion(self, core: Core, prediction: Core) -> Completion:
        """Follow the rules that end in `core` into those of `prediction` that begin with them."""
        known = core.memo.get(prediction)
        if isinstance(known, Completion):
            return known
        calls = (prediction.steps or self.steps(prediction)).calls
        dotted_rules = list(core.dotted_rules)
        rules, seen = list(core.completes), set(core.completes)
        for rule in rules:
            if (following := calls.get(rule)) is not None:
                dotted_rules += following.dotted_rules
                for each in following.completes:
                    if each not in seen:
                        seen.add(each)
                        rules.append(each)
        # Dropping the dotted rules that are at an end is what turns a tail call into a jump.
        live = [dotted for dotted in dotted_rules if dotted.then is not None]
        found = Completion(self._core(live) if live else None, tuple(rules))
        self._account.store(core.memo, prediction, found, 200 + 8 * len(rules))
        return found

    def cheapest_ending(self, core: Core, called: Nonterminal) -> tuple[Cost, Arc | None]:
        """The cheapest way to read something in `core`, and then to end the rule `called`."""
        known = core.memo.get(called)
        if isinstance(known, tuple):
            return known
        corners = self._left_corners(called)
        best: tuple[Cost, Arc | None] = (math.inf, None)
        for dotted in core.dotted_rules:
            if dotted.rest and (cost := dotted.rest + corners.get(dotted.rule, math.inf)) < best[0]:
                best = (cost, self._cheapest_arc(dotted))
        self._account.store(core.memo, called, best, 200)
        return best

    def first_terminal(self, symbol: Symbol) -> Symbol:
        """What the shortest text of a symbol starts with. That text must not be empty."""
        seen = set()
        while isinstance(symbol, Nonterminal) and symbol not in seen:
            if (known := self._first_terminals.get(symbol)) is not None:
                symbol = known
                break
            seen.add(symbol)  # costs too large to tell apart may lead in a circle
            symbol, _ = self._cheapest_arc(self._dotted.start(symbol))
        self._first_terminals.update(dict.fromkeys(seen, symbol))
        return symbol

    def _cheapest_arc(self, dotted: DottedRule) -> Arc:
        return min(
            self._dotted.arcs(dotted), key=lambda arc: (arc[0].cost or math.inf) + arc[1].rest
        )

    def _left_corners(self, called: Nonterminal) -> dict[Nonterminal, Cost]:
        """The rules that `called` may begin with, and the least that it then still costs."""
        corners = self._corners.get(called)
        if corners is None:
            corners = {}
            queue: list[tuple[Cost, int, Nonterminal]] = [(0, 0, called)]
            pushed = 0
            while queue:
                cost, _, rule = heappop(queue)
                if rule not in corners:
                    corners[rule] = cost
                    for symbol, then in self._dotted.arcs(self._dotted.start(rule)):
                        if isinstance(symbol, Nonterminal) and symbol not in corners:
                            heappush(queue, (cost + then.rest, pushed := pushed + 1, symbol))
            self._account.store(self._corners, called, corners, 200 + 80 * len(corners))
        return corners

    def _core(self, dotted_rules: Iterable[DottedRule]) -> Core:
        ordered = dict.fromkeys(dotted_rules)
        key = frozenset(ordered)
        return self._interned.get(key) or self._account.store(
            self._interned, key, Core(self, tuple(ordered)), 500 + 60 * len(key)
        )

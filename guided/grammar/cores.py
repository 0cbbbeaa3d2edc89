"""Cores: sets of places that began at the same point of the text.

A core knows nothing of what lies around its rules, so all that is worked out here serves every
context and every depth of nesting.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from heapq import heappop, heappush
from typing import NamedTuple, TypeAlias

from guided import limits
from guided.fsm.language import Lexeme, hole, word_lexemes
from guided.grammar.dotted_rules import Arc, Place, Places, Symbol
from guided.grammar.folding import literal_text
from guided.grammar.nodes import Cost, Embedded, Nonterminal, Terminal
from guided.regex.lexers import text_lexeme
from guided.util.memo import Ledger

Label: TypeAlias = "Lexeme | bytes | Embedded"


def check_work(work: int) -> None:
    if work > (most := limits.current.partial_parses):
        raise limits.exceeded(
            "partial_parses",
            f"the grammar is too ambiguous for this text: one step takes over {most:,} "
            "partial parses; rewrite rules such as `e: e e` so that a text has one parse",
        )


class Core:
    __slots__ = ("completes", "memo", "places", "steps")

    def __init__(self, places: tuple[Place, ...]) -> None:
        self.places = places
        self.completes = tuple({place.rule: None for place in places if place.rest == 0})
        self.steps: Steps | None = None
        self.memo: dict[object, object] = {}

    def clear(self) -> None:
        self.steps = None


class Steps(NamedTuple):
    """Where a core leads."""

    scans: tuple[tuple[Label, Core], ...]
    calls: dict[Nonterminal, Core]
    labels: dict[Symbol, Label]


def hole_core(number: int) -> Core:
    """A core of no places, which offers just a hole."""
    core = Core(())
    core.steps = Steps(((hole(number), core),), {}, {})
    return core


class Completion(NamedTuple):
    """All that goes on from a core with the same origin, and the rules that it thereby ends."""

    core: Core | None
    rules: tuple[Nonterminal, ...]


class Cores:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._places = Places(ledger)
        self._interned: dict[frozenset[Place], Core] = {}
        self._predictions: dict[tuple[Nonterminal, ...], Core] = {}
        self._corners: dict[Nonterminal, dict[Nonterminal, Cost]] = {}
        self._first_terminals: dict[Nonterminal, Symbol] = {}
        self._lexemes: dict[object, tuple[Lexeme | bytes, ...]] = {}

    def start(self, rule: Nonterminal) -> Core:
        return self._core([self._places.start(rule)])

    def steps(self, core: Core) -> Steps:
        """Hot loops write `core.steps or cores.steps(core)`."""
        targets: dict[Symbol, list[Place]] = {}
        work = 0
        for place in core.places:
            arcs = self._places.arcs(place)
            check_work(work := work + len(arcs))
            for symbol, then in arcs:
                targets.setdefault(symbol, []).append(then)
        calls = {}
        terminals: dict[Core, list[Terminal | Embedded]] = {}
        for symbol, places in targets.items():
            if isinstance(symbol, Nonterminal):
                calls[symbol] = self._core(places)
            else:
                terminals.setdefault(self._core(places), []).append(symbol)
        labels: dict[Symbol, Label] = {}
        scans = []
        for target, symbols in terminals.items():
            own = self._labels(symbols)
            labels.update(own)
            scans += [(label, target) for label in dict.fromkeys(own.values())]
        self._ledger.track(core, 400 + 150 * len(targets))
        steps = core.steps = Steps(tuple(scans), calls, labels)
        return steps

    def _labels(self, symbols: list[Terminal | Embedded]) -> dict[Symbol, Label]:
        """Each symbol's label. They all lead to one core, so many words can be one lexeme."""
        labels: dict[Symbol, Label] = {
            symbol: symbol if isinstance(symbol, Embedded) else self._lexeme(symbol)
            for symbol in symbols
        }
        texts = frozenset(label for label in labels.values() if isinstance(label, bytes))
        if len(texts) < 2:
            return labels
        words = self._lexemes.get(texts) or self._ledger.store(
            self._lexemes, texts, word_lexemes(texts), 100 * len(texts)
        )
        if len(words) > 1:
            return labels
        return {symbol: words[0] if label in texts else label for symbol, label in labels.items()}

    def _lexeme(self, terminal: Terminal) -> Lexeme | bytes:
        known = self._lexemes.get(terminal)
        if known is None:
            lexeme = literal_text(terminal.term) or text_lexeme(terminal.term)
            known = self._ledger.store(self._lexemes, terminal, (lexeme,), 150)
        return known[0]

    def prediction(self, called: tuple[Nonterminal, ...]) -> Core:
        """The start of every rule that a text of one of `called` may begin with."""
        core = self._predictions.get(called)
        if core is None:
            rules: dict[Nonterminal, Cost] = {}
            for each in called:
                if each not in rules:  # or else so are all its corners
                    rules.update(self._left_corners(each))
            core = self._core(map(self._places.start, rules))
            self._ledger.store(self._predictions, called, core, 150)
        return core

    def completion(self, core: Core, prediction: Core) -> Completion:
        """Follow the rules that end in `core` into those of `prediction` that begin with them."""
        known = core.memo.get(prediction)
        if isinstance(known, Completion):
            return known
        calls = (prediction.steps or self.steps(prediction)).calls
        places = list(core.places)
        rules, seen = list(core.completes), set(core.completes)
        for rule in rules:
            if (following := calls.get(rule)) is not None:
                places += following.places
                for each in following.completes:
                    if each not in seen:
                        seen.add(each)
                        rules.append(each)
        # Dropping the places that are at an end is what turns a tail call into a jump.
        live = [place for place in places if place.then is not None]
        found = Completion(self._core(live) if live else None, tuple(rules))
        self._ledger.store(core.memo, prediction, found, 200 + 8 * len(rules))
        return found

    def way_out(self, core: Core, called: Nonterminal) -> tuple[Cost, Arc | None]:
        """The cheapest way to read something in `core`, and then to end the rule `called`."""
        known = core.memo.get(called)
        if isinstance(known, tuple):
            return known
        corners = self._left_corners(called)
        best: tuple[Cost, Arc | None] = (math.inf, None)
        for place in core.places:
            if place.rest and (cost := place.rest + corners.get(place.rule, math.inf)) < best[0]:
                best = (cost, self._cheapest_arc(place))
        self._ledger.store(core.memo, called, best, 200)
        return best

    def first_terminal(self, symbol: Symbol) -> Symbol:
        """What the shortest text of a symbol starts with. That text must not be empty."""
        seen = set()
        while isinstance(symbol, Nonterminal) and symbol not in seen:
            if (known := self._first_terminals.get(symbol)) is not None:
                symbol = known
                break
            seen.add(symbol)  # costs too large to tell apart may lead in a circle
            symbol, _ = self._cheapest_arc(self._places.start(symbol))
        self._first_terminals.update(dict.fromkeys(seen, symbol))
        return symbol

    def _cheapest_arc(self, place: Place) -> Arc:
        return min(
            self._places.arcs(place), key=lambda arc: (arc[0].cost or math.inf) + arc[1].rest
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
                    for symbol, then in self._places.arcs(self._places.start(rule)):
                        if isinstance(symbol, Nonterminal) and symbol not in corners:
                            heappush(queue, (cost + then.rest, pushed := pushed + 1, symbol))
            self._ledger.store(self._corners, called, corners, 200 + 80 * len(corners))
        return corners

    def _core(self, places: Iterable[Place]) -> Core:
        ordered = dict.fromkeys(places)
        key = frozenset(ordered)
        return self._interned.get(key) or self._ledger.store(
            self._interned, key, Core(tuple(ordered)), 500 + 60 * len(key)
        )

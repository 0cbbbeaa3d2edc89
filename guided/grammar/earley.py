"""Earley's parser, as positions.

An item's origin is not an offset into the text but a *frame*: what follows once the rules called
there end. Frames and sets of items are interned, so a text that comes back to the same context
comes back to the same position, and no step ever looks further down the stack than one frame.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import cast

from guided.fsm.language import (
    END,
    Edge,
    Edges,
    Lexeme,
    NonEmpty,
    Outline,
    Outlined,
    Position,
    Shortcuts,
)
from guided.grammar.cores import Core, Cores, Label, check_work, hole_core
from guided.grammar.dotted_rules import Symbol
from guided.grammar.nodes import Cost, Embedded, Nonterminal, length_for
from guided.util.memo import STATES, Ledger


class Earley:
    """What all the texts of one grammar share."""

    def __init__(self, start: Nonterminal) -> None:
        self.ledger = Ledger(STATES)
        self.cores = Cores(self.ledger)
        self.start = start
        self.charts: dict[Position, Chart] = {}
        self._loose_chart = Chart(self, END)
        self._loose_frames: dict[tuple[Nonterminal, ...], Frame] = {}

    def loose_frame(self, called: tuple[Nonterminal, ...]) -> Frame:
        """A frame in which each of the rules `called` returns into a hole."""
        frame = self._loose_frames.get(called)
        if frame is None:
            chart = self._loose_chart
            returns = {rule: chart.hole(number) for number, rule in enumerate(called)}
            frame = self.ledger.store(self._loose_frames, called, Frame(chart, returns), 800)
        return frame

    def before(self, then: Position) -> Position:
        chart = self.charts.get(then) or self.ledger.store(
            self.charts, then, Chart(self, then), 900
        )
        return chart.start


class Chart:
    """The sets of items on the way to one `then`."""

    def __init__(self, earley: Earley, then: Position) -> None:
        self.earley = earley
        self.ledger = earley.ledger
        self.cores = earley.cores
        self.then = then
        self._frames: dict[Hashable, Frame] = {}
        self._sets: dict[Hashable, ItemSet] = {}
        self._kernels: dict[Hashable, Kernel] = {}
        bottom = self.frame({earley.start: self.set_of({}, leaves=True)})
        self.start = bottom.item(self.cores.start(earley.start))

    def frame(self, returns: dict[Nonterminal, ItemSet]) -> Frame:
        key = frozenset(returns.items())
        return self._frames.get(key) or self.ledger.store(
            self._frames, key, Frame(self, returns), 700 + 100 * len(key)
        )

    def hole(self, number: int) -> ItemSet:
        known = self._sets.get(number)
        if known is None:
            known = ItemSet(self, {Item(hole_core(number), self.frame({})): None}, leaves=False)
            self.ledger.store(self._sets, number, known, 1000)
        return known

    def set_of(self, items: dict[Item, None], leaves: bool) -> ItemSet:
        key = (frozenset(items), leaves)
        return self._sets.get(key) or self.ledger.store(
            self._sets, key, ItemSet(self, items, leaves), 600 + 100 * len(items)
        )

    def union(self, sets: Sequence[ItemSet], own: Item | None = None) -> ItemSet:
        if len(sets) == 1 and own is None:
            return sets[0]
        items = {} if own is None else {own: None}
        leaves, work = False, 0
        for each in sets:
            items.update(each.items)
            leaves |= each.leaves
            work += len(each.items)
        check_work(work)
        return self.set_of(items, leaves)

    def kernel(self, items: Iterable[Item]) -> Position:
        ordered = tuple(dict.fromkeys(items))
        if len(ordered) == 1:
            return ordered[0]
        key = frozenset(ordered)
        return self._kernels.get(key) or self.ledger.store(
            self._kernels, key, Kernel(self, ordered), 400 + 60 * len(key)
        )


class Frame:
    """A point where rules were called, with the items that each of them returns to."""

    __slots__ = ("chart", "items", "loose", "prediction", "returns")

    def __init__(self, chart: Chart, returns: dict[Nonterminal, ItemSet]) -> None:
        self.chart = chart
        self.returns = returns
        self.prediction = chart.cores.prediction(tuple(returns))
        self.items: dict[Core, Item] = {}
        self.loose: tuple[Frame, tuple[ItemSet, ...]] | None = None

    def item(self, core: Core) -> Item:
        return self.items.get(core) or self.chart.ledger.store(
            self.items, core, Item(core, self), 200
        )


class _AfterTerminal(Position):
    """Where an edge leads. Its completions wait until a token gets this far, as few do."""

    __slots__ = ("chart", "closure")

    may_have_outlines = True
    chart: Chart
    closure: ItemSet | None

    def close(self) -> ItemSet:
        raise NotImplementedError

    def members(self) -> Iterable[Item]:
        raise NotImplementedError

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return (self.closure or self.close()).leaves and self.chart.then.can_end

    def find_edges(self) -> Edges:
        closure = self.closure or self.close()
        self.chart.ledger.track(self, 8)
        return closure.edges or closure.expand()

    def shortcuts(self) -> Shortcuts:
        return ((length_for((self.closure or self.close()).cost), self.chart.then),)

    def clear(self) -> None:
        self.edges = None

    def merge_key(self) -> Hashable:
        return self.chart

    def merged(self, others: Sequence[Position]) -> Position:
        merging = cast("Sequence[_AfterTerminal]", (self, *others))
        return self.chart.kernel(item for each in merging for item in each.members())


class Item(_AfterTerminal):
    """The places of `core`, in rules that began at `frame`."""

    __slots__ = ("core", "frame", "outline")

    def __init__(self, core: Core, frame: Frame) -> None:
        self.edges = self.closure = None
        self.outline: Outline | None = None  # if this item is in a loose frame
        self.chart = frame.chart
        self.core = core
        self.frame = frame

    def members(self) -> Iterable[Item]:
        return (self,)

    def outlines(self) -> Sequence[Outlined]:
        frame = self.frame
        if frame.loose is None:
            returns = frame.returns
            frame.loose = self.chart.earley.loose_frame(tuple(returns)), tuple(returns.values())
        loose, beyond = frame.loose
        twin = loose.items.get(self.core) or loose.item(self.core)
        if twin.outline is None:
            twin.outline = Outline(twin, self.chart.ledger)
        return ((twin.outline, beyond),)

    def close(self) -> ItemSet:
        frame = self.frame
        core, rules = self.chart.cores.completion(self.core, frame.prediction)
        below = [frame.returns[rule] for rule in rules if rule in frame.returns]
        closure = self.closure = self.chart.union(below, frame.item(core) if core else None)
        return closure


class Kernel(_AfterTerminal):
    """Several items that have read the same lexeme."""

    __slots__ = ("items",)

    def __init__(self, chart: Chart, items: tuple[Item, ...]) -> None:
        self.edges = self.closure = None
        self.chart = chart
        self.items = items

    def members(self) -> Iterable[Item]:
        return self.items

    def outlines(self) -> Sequence[Position]:
        return self.items

    def close(self) -> ItemSet:
        closure = self.closure = _closure(self.chart, self.items)
        return closure


def _closure(chart: Chart, items: Iterable[Item]) -> ItemSet:
    return chart.union([item.closure or item.close() for item in items])


class ItemSet(Position):
    """Items with all their completions. If it `leaves`, the grammar's text may end here."""

    __slots__ = ("chart", "cost", "items", "leaves", "nearest")

    def __init__(self, chart: Chart, items: dict[Item, None], leaves: bool) -> None:
        self.edges = None
        self.chart = chart
        self.items = items
        self.leaves = leaves
        # Found at once, from sets that know theirs, since on demand it would take recursion.
        self.cost: Cost = 0 if leaves else math.inf
        self.nearest: tuple[Item, Symbol] | None = None
        for item in () if leaves else items:
            if not item.core.places:  # a hole
                self.cost = 0
            for called, below in item.frame.returns.items():
                cost, arc = chart.cores.way_out(item.core, called)
                if arc is not None and cost + below.cost < self.cost:
                    self.cost, self.nearest = cost + below.cost, (item, arc[0])

    def clear(self) -> None:
        self.edges = None

    def outlines(self) -> Sequence[Position]:
        return (*self.items, self.chart.then) if self.leaves else tuple(self.items)

    def shortcuts(self) -> Shortcuts:
        return ((length_for(self.cost), self.chart.then),)

    def find_edges(self) -> Edges:
        chart = self.chart
        cores = chart.cores
        callers: dict[Nonterminal, list[Item]] = {}
        for item in self.items:
            for rule, core in (item.core.steps or cores.steps(item.core)).calls.items():
                callers.setdefault(rule, []).append(item.frame.item(core))
        scanning = [(item.core, item.frame) for item in self.items]
        if callers:
            frame = chart.frame({rule: _closure(chart, each) for rule, each in callers.items()})
            scanning.append((frame.prediction, frame))

        targets: dict[Label, Position] = {}
        shared: dict[Label, list[Item]] = {}
        for core, frame in scanning:
            known = frame.items
            for label, following in (core.steps or cores.steps(core)).scans:
                item = known.get(following) or frame.item(following)
                if (other := targets.setdefault(label, item)) is not item:
                    shared.setdefault(label, [cast(Item, other)]).append(item)
        for label, items in shared.items():
            targets[label] = chart.kernel(items)

        if self.nearest is not None:
            item, symbol = self.nearest
            core = scanning[-1][0] if isinstance(symbol, Nonterminal) else item.core
            first = (core.steps or cores.steps(core)).labels.get(cores.first_terminal(symbol))
            if first in targets:
                targets = {first: targets[first], **targets}
        edges: list[Edge] = list(chart.then.expand()) if self.leaves else []
        for label, target in targets.items():
            if isinstance(label, bytes | Lexeme):
                edges.append((label, target))
            else:
                edges += _edges_into(label, target)
        chart.ledger.track(self, 100 + 70 * len(edges))
        return tuple(edges)


def _edges_into(embedded: Embedded, then: Position) -> Edges:
    if embedded.cost:
        return embedded.constraint.start(then).expand()
    return NonEmpty(then).edges_from(embedded.constraint.start())

"""Earley's parser, as parser states.

An item's origin is not an offset into the text but a node of a graph-structured stack (GSS): what
follows once the rules called there end. Nodes and sets of items are interned, so a text that comes
back to the same context comes back to the same parser state. With `list: "[" x ("," x)* "]"`, the
texts `[1,` and `[1,2,` end in one state. No step looks further down the stack than one node.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import cast

from guided.fsm.language import END, Edge, Edges, LexerState, ParserState
from guided.fsm.language.hints import Mergeable
from guided.fsm.language.lengths import DOUBT
from guided.fsm.language.measures import DistanceEdges, HasDistance
from guided.fsm.language.parts import Part
from guided.fsm.language.rules import Rules
from guided.fsm.language.templates import FilledTemplate, HasTemplates, Template
from guided.grammar.cores import Core, Cores, Label, check_partial_parses, hole_core
from guided.grammar.dotted_rules import Symbol
from guided.grammar.nodes import Cost, Embedded, Nonterminal, length_for
from guided.util.memo import STATES, CacheAccount


class Earley:
    """What all the texts of one grammar share."""

    def __init__(
        self, start: Nonterminal, after_letters: LexerState | None, has_winners: bool
    ) -> None:
        """`after_letters` holds for every `then`. It is None if a terminal is a constraint.

        With winners (see `laziness.py`) only a whole set of items can tell its edges. So there are
        no templates and no merging, and a shortest text may have lost.
        """
        self.has_winners = has_winners
        self.doubt = DOUBT if has_winners else 0
        self.after_letters = after_letters
        self.account = CacheAccount(STATES)
        self.cores = Cores(self.account, has_winners)
        self.start = start
        self.charts: dict[ParserState, Chart] = {}
        self._template_chart = Chart(self, END)
        self._template_nodes: dict[tuple[Nonterminal, ...], GssNode] = {}

    def template_node(self, called: tuple[Nonterminal, ...]) -> GssNode:
        """A GSS node in which each of the rules `called` returns into a hole."""
        gss_node = self._template_nodes.get(called)
        if gss_node is None:
            chart = self._template_chart
            returns = {rule: chart.hole(number) for number, rule in enumerate(called)}
            gss_node = self.account.store(
                self._template_nodes, called, GssNode(chart, returns), 800
            )
        return gss_node

    def before(self, then: ParserState) -> ParserState:
        chart = self.charts.get(then) or self.account.store(
            self.charts, then, Chart(self, then), 900
        )
        return chart.start


class Chart:
    """The sets of items on the way to one `then`."""

    def __init__(self, earley: Earley, then: ParserState) -> None:
        self.earley = earley
        self.account = earley.account
        self.cores = earley.cores
        self.then = then
        self._gss_nodes: dict[Hashable, GssNode] = {}
        self._sets: dict[Hashable, ItemSet] = {}
        self._kernels: dict[Hashable, KernelItems] = {}
        bottom = self.gss_node({earley.start: self.set_of({}, leaves=True)})
        self.start = bottom.item(self.cores.start(earley.start))

    def gss_node(self, returns: dict[Nonterminal, ItemSet]) -> GssNode:
        key = frozenset(returns.items())
        return self._gss_nodes.get(key) or self.account.store(
            self._gss_nodes, key, GssNode(self, returns), 700 + 100 * len(key)
        )

    def hole(self, number: int) -> ItemSet:
        known = self._sets.get(number)
        if known is None:
            known = ItemSet(
                self, {Item(hole_core(self.cores, number), self.gss_node({})): None}, leaves=False
            )
            self.account.store(self._sets, number, known, 1000)
        return known

    def set_of(self, items: dict[Item, None], leaves: bool) -> ItemSet:
        key = (frozenset(items), leaves)
        return self._sets.get(key) or self.account.store(
            self._sets, key, ItemSet(self, items, leaves), 600 + 160 * len(items)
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
        check_partial_parses(work)
        return self.set_of(items, leaves)

    def kernel(self, items: Iterable[Item]) -> ParserState:
        ordered = tuple(dict.fromkeys(items))
        if len(ordered) == 1:
            return ordered[0]
        key = frozenset(ordered)
        return self._kernels.get(key) or self.account.store(
            self._kernels, key, KernelItems(self, ordered), 400 + 60 * len(key)
        )


class GssNode:
    """A point where rules were called, with the items that each of them returns to."""

    __slots__ = ("call", "chart", "items", "prediction", "returns", "with_holes")

    def __init__(self, chart: Chart, returns: dict[Nonterminal, ItemSet]) -> None:
        self.chart = chart
        self.returns = returns
        self.call = chart.cores.call(tuple(returns))
        self.prediction = self.call.prediction
        self.items: dict[Core, Item] = {}
        # The same node for templates, and the sets that fill its holes.
        self.with_holes: tuple[GssNode, tuple[ItemSet, ...]] | None = None

    def item(self, core: Core) -> Item:
        return self.items.get(core) or self.chart.account.store(
            self.items, core, Item(core, self), 200
        )


class _AfterTerminal(HasDistance, HasTemplates, Mergeable):
    """Where an edge leads. Its completions wait until a token gets this far, as few do."""

    __slots__ = ("chart", "closure")

    chart: Chart
    closure: ItemSet | None

    @property
    def after_letters(self) -> LexerState | None:  # type: ignore[override]
        return self.chart.earley.after_letters

    def close(self) -> ItemSet:
        raise NotImplementedError

    def members(self) -> Iterable[Item]:
        raise NotImplementedError

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return (self.closure or self.close()).leaves and self.chart.then.can_end

    def find_edges(self) -> Edges:
        closure = self.closure or self.close()
        self.chart.account.track(self, 8)
        return closure.edges or closure.expand()

    def distance_edges(self) -> DistanceEdges:
        return (self.closure or self.close()).distance_edges()

    def clear(self) -> None:
        self.edges = None

    def merge_key(self) -> Hashable:
        return self if self.chart.earley.has_winners else self.chart

    def merged(self, others: Sequence[ParserState]) -> ParserState:
        merging = cast("Sequence[_AfterTerminal]", (self, *others))
        return self.chart.kernel(item for each in merging for item in each.members())


class Item(_AfterTerminal):
    """The dotted rules of `core`, in rules that began at `gss_node`."""

    __slots__ = ("core", "gss_node", "own_templates")

    def __init__(self, core: Core, gss_node: GssNode) -> None:
        self.edges = self.closure = None
        # In a template's GSS node: its template before its completions, and within a set.
        self.own_templates: tuple[Template | None, Template | None] = None, None
        self.chart = gss_node.chart
        self.core = core
        self.gss_node = gss_node

    def members(self) -> Iterable[Item]:
        return (self,)

    def templates(self) -> Sequence[FilledTemplate] | None:
        return None if self.chart.earley.has_winners else (self.filled_template(is_in_set=False),)

    def filled_template(self, is_in_set: bool) -> FilledTemplate:
        gss_node, earley = self.gss_node, self.chart.earley
        if gss_node.with_holes is None:
            node = earley.template_node(tuple(gss_node.returns))
            gss_node.with_holes = node, tuple(gss_node.returns.values())
        node, beyond = gss_node.with_holes
        shared = node.items.get(self.core) or node.item(self.core)
        if (template := shared.own_templates[is_in_set]) is None:
            hint = earley.after_letters
            rules = Rules(node.call, self.core, is_in_set, hint) if hint else None
            template = Template(shared, earley.account, rules=rules)
            alone, in_set = shared.own_templates
            shared.own_templates = (alone, template) if is_in_set else (template, in_set)
        return template, beyond

    def close(self) -> ItemSet:
        gss_node = self.gss_node
        core, rules = self.chart.cores.completion(self.core, gss_node.prediction)
        below = [gss_node.returns[rule] for rule in rules if rule in gss_node.returns]
        closure = self.closure = self.chart.union(below, gss_node.item(core) if core else None)
        return closure


class KernelItems(_AfterTerminal):
    """Several items that have just scanned the same terminal, before their completions."""

    __slots__ = ("items",)

    def __init__(self, chart: Chart, items: tuple[Item, ...]) -> None:
        self.edges = self.closure = None
        self.chart = chart
        self.items = items

    def members(self) -> Iterable[Item]:
        return self.items

    def templates(self) -> Sequence[ParserState] | None:
        return None if self.chart.earley.has_winners else self.items

    def close(self) -> ItemSet:
        closure = self.closure = _closure(self.chart, self.items)
        return closure


def _closure(chart: Chart, items: Iterable[Item]) -> ItemSet:
    return chart.union([item.closure or item.close() for item in items])


class ItemSet(HasDistance, HasTemplates):
    """Items with all their completions. If it `leaves`, the grammar's text may end here."""

    __slots__ = ("_templates", "chart", "cost", "items", "leaves", "nearest")

    def __init__(self, chart: Chart, items: dict[Item, None], leaves: bool) -> None:
        self.edges = None
        self.chart = chart
        self.items = items
        self.leaves = leaves
        self._templates: Sequence[FilledTemplate | ParserState] | None = None
        # Found at once, from sets that know theirs, since on demand it would take recursion.
        self.cost: Cost = 0 if leaves else math.inf
        self.nearest: tuple[Item, Symbol] | None = None
        for item in () if leaves else items:
            if not item.core.dotted_rules:  # a hole
                self.cost = 0
            for called, below in item.gss_node.returns.items():
                cost, arc = chart.cores.cheapest_ending(item.core, called)
                if arc is not None and cost + below.cost < self.cost:
                    self.cost, self.nearest = cost + below.cost, (item, arc[0])

    def clear(self) -> None:
        self.edges = None

    def templates(self) -> Sequence[FilledTemplate | ParserState]:
        if self._templates is None:
            own = [item.filled_template(is_in_set=True) for item in self.items]
            self._templates = (*own, self.chart.then) if self.leaves else tuple(own)
        return self._templates

    def distance_edges(self) -> DistanceEdges:
        return ((length_for(self.cost) + self.chart.earley.doubt, self.chart.then),)

    def find_edges(self) -> Edges:
        chart = self.chart
        cores = chart.cores
        callers: dict[Nonterminal, list[Item]] = {}
        for item in self.items:
            for rule, core in (item.core.steps or cores.steps(item.core)).calls.items():
                callers.setdefault(rule, []).append(item.gss_node.item(core))
        scanning = [(item.core, item.gss_node) for item in self.items]
        if callers:
            returns = {rule: _closure(chart, each) for rule, each in callers.items()}
            gss_node = chart.gss_node(returns)
            scanning.append((gss_node.prediction, gss_node))

        targets: dict[Label, ParserState] = {}
        shared: dict[Label, list[Item]] = {}
        for core, gss_node in scanning:
            known = gss_node.items
            for label, following in (core.steps or cores.steps(core)).scans:
                item = known.get(following) or gss_node.item(following)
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
        labels = cores.contest(tuple(targets)) if chart.earley.has_winners else targets
        for left, target in zip(labels, targets.values(), strict=True):
            if isinstance(left, bytes | LexerState):
                edges.append((left, target))
            elif isinstance(left, Embedded):
                edges += _edges_into(left, target)
        chart.account.track(self, 100 + 70 * len(edges))
        return tuple(edges)


def _edges_into(embedded: Embedded, then: ParserState) -> Edges:
    if embedded.cost:
        return embedded.constraint.start(then).expand()
    return Part(then).edges_from(embedded.constraint.start())

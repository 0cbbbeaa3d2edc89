"""Dotted rules: a rule, and how far into it the text has come. They are made on demand.

Repeats stay as they are written. After one round of `s: x~3 y`, the dot is before `x~2 y`.
"""

from __future__ import annotations

import math
from typing import TypeAlias

from guided.fsm.language import UNBOUNDED
from guided.grammar.nodes import (
    Chain,
    Cost,
    Embedded,
    Fork,
    Loop,
    Node,
    Nonterminal,
    Terminal,
    repeated_cost,
)
from guided.regex.kinds import EMPTY
from guided.util.memo import CacheAccount

Symbol: TypeAlias = Terminal | Embedded | Nonterminal
# An arc reads a text of its symbol that is not empty. Where it may be, the next arcs count too.
Arc: TypeAlias = "tuple[Symbol, DottedRule]"


class DottedRule:
    """Before `least` to `most` rounds of `node`, and then `then`; or at the end of `rule`."""

    __slots__ = ("least", "most", "node", "rest", "rule", "then")

    def __init__(
        self, rule: Nonterminal, node: Node, least: int, most: int, then: DottedRule | None
    ) -> None:
        self.rule = rule
        self.node = node
        self.least = least
        self.most = most
        self.then = then
        self.rest: Cost = 0 if then is None else repeated_cost(node.cost, least) + then.rest


class DottedRules:
    def __init__(self, account: CacheAccount) -> None:
        self._account = account
        self._interned: dict[tuple[Node, int, int, DottedRule], DottedRule] = {}
        self._starts: dict[Nonterminal, DottedRule] = {}
        self._arcs: dict[DottedRule, tuple[Arc, ...]] = {}

    def start(self, rule: Nonterminal) -> DottedRule:
        dotted = self._starts.get(rule)
        if dotted is None:
            end = DottedRule(rule, rule, 0, 0, None)
            dotted = self._starts.setdefault(rule, self._before(rule.body, 1, 1, end))
        return dotted

    def arcs(self, dotted: DottedRule) -> tuple[Arc, ...]:
        arcs = self._arcs.get(dotted)
        if arcs is None:
            arcs = self._find_arcs(dotted)
            self._account.store(self._arcs, dotted, arcs, 100 + 70 * len(arcs))
        return arcs

    def _find_arcs(self, dotted: DottedRule) -> tuple[Arc, ...]:
        pending: list[tuple[Node, DottedRule]] = []
        while dotted.then is not None:
            pending.append(
                (dotted.node, self._after(dotted.node, dotted.least, dotted.most, dotted.then))
            )
            if dotted.least and dotted.node.cost:
                break
            dotted = dotted.then
        arcs: dict[Arc, None] = {}
        for node, then in pending:
            if node.cost == math.inf:  # this is what prunes the rules that never finish
                continue
            if isinstance(node, Chain):
                afters = [then]
                for part in node.parts[:0:-1]:
                    afters.append(self._before(part, 1, 1, afters[-1]))
                for part in node.parts:
                    pending.append((part, afters.pop()))
                    if part.cost:
                        break
            elif isinstance(node, Fork):
                pending += [(option, then) for option in node.options]
            elif isinstance(node, Loop):
                if node.most:
                    pending.append((node.body, self._after(node.body, node.least, node.most, then)))
            elif isinstance(node, Symbol) and not (
                isinstance(node, Terminal) and node.term is EMPTY
            ):
                arcs[node, then] = None
        return tuple(arcs)

    def _after(self, node: Node, least: int, most: int, then: DottedRule) -> DottedRule:
        """The dotted rule after one more round of `node`."""
        least = least - 1 if least and node.cost else 0
        return self._before(node, least, most - (most < UNBOUNDED), then)

    def _before(self, node: Node, least: int, most: int, then: DottedRule) -> DottedRule:
        if isinstance(node, Loop) and least == most == 1:
            least, most, node = node.least, node.most, node.body
        if most == 0:
            return then
        key = (node, least, most, then)
        return self._interned.get(key) or self._account.store(
            self._interned, key, DottedRule(then.rule, *key), 250
        )

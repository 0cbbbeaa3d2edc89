"""A grammar as the parser runs it: rules that point at each other, and terminals."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from guided.constraint import Constraint
from guided.fsm.language.lengths import DOUBT, distance_of
from guided.regex import liveness
from guided.regex.bounds import completion_bound
from guided.regex.kinds import Term

# A cost is that of the shortest text: 0 if it is empty, and infinite if there is none.
Cost: TypeAlias = float
# Far above the 1 that a rule adds, which only serves to break cycles such as `a: b`, `b: a`.
_BYTE_COST = 64
_MAX_COST = 2.0**50


class Node:
    """`size` and `depth` count through the rules that a regular node refers to."""

    __slots__ = ("cost", "depth", "is_regular", "size")

    def __init__(self, parts: Sequence[Node] = ()) -> None:
        self.cost: Cost = math.inf
        self.is_regular: bool = all(part.is_regular for part in parts)
        self.size: int = 1 + sum(part.size for part in parts)
        self.depth: int = 1 + max((part.depth for part in parts), default=0)

    def find_cost(self) -> Cost:
        """Work `cost` out again from what is known of the rules so far."""
        return self.cost


class Terminal(Node):
    """`wins` is for a lazy one that puts others out once a text of `wins` has come."""

    __slots__ = ("term", "wins")

    def __init__(self, term: Term, wins: Term | None = None) -> None:
        super().__init__()
        self.term = term
        self.wins = wins
        self.is_regular = wins is None  # so that it is folded into no other
        if term.nullable:
            self.cost = 0
        elif liveness.is_live(term):
            is_sure = term.exact and completion_bound(term).is_ascii
            self.cost = _BYTE_COST * (max(term.shortest, 1) + (0 if is_sure else DOUBT))


class Embedded(Node):
    """A terminal that is another constraint. `wins` is as in a `Terminal`."""

    __slots__ = ("constraint", "wins")

    def __init__(self, constraint: Constraint, wins: Term | None = None) -> None:
        super().__init__()
        self.constraint = constraint
        self.wins = wins
        self.is_regular = False
        start = constraint.start()
        self.cost = 0 if start.can_end else _BYTE_COST * min(distance_of(start), _MAX_COST)


class Nonterminal(Node):
    """A rule. It counts as not regular until it is defined, and so do those that recurse."""

    __slots__ = ("body",)

    def __init__(self) -> None:
        super().__init__()
        self.is_regular = False
        self.body: Node = Fork(())

    def define(self, body: Node) -> None:
        self.body = body
        if body.is_regular:
            self.is_regular, self.size, self.depth = True, body.size, body.depth + 1


class Chain(Node):
    __slots__ = ("parts",)

    def __init__(self, parts: Sequence[Node]) -> None:
        super().__init__(parts)
        self.parts = parts

    def find_cost(self) -> Cost:
        self.cost = sum([part.find_cost() for part in self.parts])
        return self.cost


class Fork(Node):
    __slots__ = ("options",)

    def __init__(self, options: Sequence[Node]) -> None:
        super().__init__(options)
        self.options = options

    def find_cost(self) -> Cost:
        self.cost = min([option.find_cost() for option in self.options], default=math.inf)
        return self.cost


class Loop(Node):
    __slots__ = ("body", "least", "most")

    def __init__(self, body: Node, least: int, most: int) -> None:
        super().__init__((body,))
        self.body = body
        self.least = least
        self.most = most

    def find_cost(self) -> Cost:
        self.cost = repeated_cost(self.body.find_cost(), self.least)
        return self.cost


def repeated_cost(cost: Cost, count: int) -> Cost:
    return 0 if count == 0 else _capped(cost * count)


def length_for(cost: Cost) -> float:
    """The bytes that a cost allows for, with `DOUBT` added if that is only an estimate."""
    return cost if cost == math.inf else cost // _BYTE_COST + (DOUBT if cost % 1 else 0)


def _capped(cost: Cost) -> Cost:
    return cost if cost == math.inf else min(cost, _MAX_COST)


def settle_costs(callers: Mapping[Nonterminal, Iterable[Nonterminal]]) -> None:
    """Lower each rule's cost until none changes. It is quickest with callers listed last."""
    pending = dict.fromkeys(callers)
    while pending:
        current, pending = pending, {}
        for rule in list(current):
            del current[rule]
            cost = rule.body.find_cost()
            cost = cost and _capped(cost + 1)
            if cost < rule.cost:
                rule.cost = cost
                pending.update({caller: None for caller in callers[rule] if caller not in current})

"""Follows an object through the diagram of its conditions, whatever the order of its keys.

Each arc has a bit, and an object remembers those that are `alive`. A member leaves alive only the
paths that allow it. Every question is then one pass over the arcs, from the top level down.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from guided.fsm.language.lookups import bits_of, numbers_in
from guided.schema.algebra.cells import ABSENT
from guided.schema.algebra.conditions import Conditions
from guided.schema.algebra.diagrams import (
    ACCEPT,
    DUE,
    LATE,
    MARK_BITS,
    NAMED,
    PLACED,
    Node,
    nodes_of,
)
from guided.schema.algebra.ir import ANYTHING, NEVER, Objects, Schema, all_of
from guided.util.work import check_work

_START, _END = 0, 1
_NO_KEY = -1

# What it costs to write the named key of some number, with a value of a schema.
Price = Callable[[int, Schema], float]


class Position(NamedTuple):
    alive: int  # a bit for each arc that the members so far allow
    used: int  # a bit for each key that has come
    first: int  # no key with a lower number can come any more


class _Arc(NamedTuple):
    place: int
    source: int
    target: int
    skips: int  # a bit for each level that it passes over, and whose key may come all the same
    number: int = _NO_KEY  # of the key that it needs, if any
    cells: int = 0
    test: Schema = ANYTHING
    value: Schema = ANYTHING  # all that is asked of that key
    marks: int = 0
    waits_for: int = 0  # a bit for each key of its branch that comes before it

    @property
    def is_last(self) -> bool:
        """Whether it waits for every key that has a place, on its own path too."""
        return self.marks & (LATE | DUE) == LATE

    def is_ready(self, position: Position, is_late: bool) -> bool:
        waits = self.marks & PLACED or self.is_last
        return (is_late or not waits) and not self.waits_for & ~position.used


_Priced = list[tuple[_Arc, float, bool]]  # each with its cost, and whether its key is yet to come


class Paths:
    def __init__(self, shape: Objects, numbers: Mapping[str, int], in_order: int) -> None:
        """`in_order` has a bit for each key whose place the shape itself settles."""
        conditions: Conditions = shape.conditions[0]
        self._is_loose = conditions.is_loose
        self.tested = {numbers[key]: cells for key, cells in conditions.keys.items()}
        self.tested_bits = bits_of(list(self.tested))
        levels = enumerate(conditions.levels)
        self._levels = {numbers[key]: level for level, key in levels if key in conditions.keys}
        self._numbers = {level: number for number, level in self._levels.items()}
        self._stated = {numbers[key]: shape.value(key) for key in conditions.keys}
        self._arcs: list[_Arc] = []
        self._add_arcs(shape, numbers, in_order)
        self.all = (1 << len(self._arcs)) - 1
        self._has_last = any(arc.is_last for arc in self._arcs)
        # For each node, the arcs on the ways to it and on the ways from it.
        self._above: dict[int, int] = {_START: 0}
        self._below: dict[int, int] = {_END: 0}
        above, below = self._above, self._below
        for place, arc in enumerate(self._arcs):
            above[arc.target] = above.get(arc.target, 0) | above.get(arc.source, 0) | 1 << place
        for place, arc in reversed([*enumerate(self._arcs)]):
            below[arc.source] = below.get(arc.source, 0) | below.get(arc.target, 0) | 1 << place
        check_work(len(self._arcs) * (200 + len(above) // 4))

    def _add_arcs(self, shape: Objects, numbers: Mapping[str, int], in_order: int) -> None:
        conditions: Conditions = shape.conditions[0]
        keys = conditions.levels
        required = bits_of([level for level in self._numbers if keys[level] in shape.required])
        free = bits_of([level for level in self._numbers if keys[level] not in conditions.unnamed])

        def skips(level: int, child: Node) -> int:
            return free & (1 << min(child.level, len(keys))) - (1 << level + 1)

        def add(*fields: Any) -> None:
            self._arcs.append(_Arc(len(self._arcs), *fields))

        nodes = nodes_of(conditions.root)
        places = {node: place for place, node in enumerate([ACCEPT, *nodes], _END)}
        add(_START, places[conditions.root], skips(-1, conditions.root))
        for node in nodes:
            if node.run:
                passed = skips(node.level, node.past_run) & ~node.run
                if not node.run & required:
                    add(places[node], places[node.past_run], passed)
                continue
            key = keys[node.level]
            number, stated = numbers[key], shape.value(key)
            for cells, test, marks, child in node.arcs:
                way = places[node], places[child], skips(node.level, child)
                if cells & ABSENT and key not in shape.required:
                    add(*way)
                cells &= ~ABSENT
                if not cells or (key in conditions.unnamed and not marks & NAMED):
                    continue
                if (value := all_of(stated, self.tested[number].schema(cells), test)) is NEVER:
                    continue
                marks = 0 if in_order >> number & 1 else marks
                earlier = [self._numbers[level] for level in numbers_in(marks >> MARK_BITS)]
                waits_for = bits_of(earlier) & ~in_order
                add(*way, number, cells, test, value, marks, waits_for)

    def values(self) -> list[Schema]:
        return [arc.value for arc in self._arcs]

    def _open(self, position: Position) -> Iterator[tuple[_Arc, bool]]:
        """Each arc that can still be taken, with whether its key is yet to come."""
        alive, used, first = position
        digits, place = f"{alive:b}"[::-1], -1  # far quicker than `numbers_in` for many bits
        while (place := digits.find("1", place + 1)) >= 0:
            arc = self._arcs[place]
            if arc.number == _NO_KEY or used >> arc.number & 1:
                yield arc, False
            elif arc.number >= first:
                yield arc, True

    def can_be_met(self, position: Position, test: Callable[[Schema], bool]) -> bool:
        reached = {_START}
        for arc, is_owed in self._open(position):
            # The test comes first, since it must hear of every schema that is still in doubt.
            if (not is_owed or arc.value.inhabited or test(arc.value)) and arc.source in reached:
                reached.add(arc.target)
        return _END in reached

    def fewest_keys(
        self, position: Position, test: Callable[[Schema], bool], optional: int, wanted: int
    ) -> float:
        """The fewest of the `optional` keys that a path needs, if it allows `wanted` of them."""
        tested = numbers_in(optional & self.tested_bits) if wanted else ()
        spare = bits_of([self._levels[n] for n in tested if test(self._stated[n])])
        # For each node, by how many keys a way to it allows: the fewest that such a way needs.
        needs: dict[int, dict[int, int]] = {_START: {0: 0}}
        for arc, is_owed in self._open(position):
            if arc.source in needs and (not is_owed or test(arc.value)):
                own = is_owed and optional >> arc.number & 1
                more = own + (arc.skips & spare).bit_count()
                below = needs.setdefault(arc.target, {})
                for allowed, needed in needs[arc.source].items():
                    allowed = min(allowed + more, wanted)
                    below[allowed] = min(needed + own, below.get(allowed, needed + own))
        return needs.get(_END, {}).get(wanted, math.inf)

    def are_met(self, position: Position, only_due: bool = False) -> bool:
        """Whether some path needs no more keys, or none that is due."""
        reached = {_START}
        for arc, is_owed in self._open(position):
            if arc.source in reached and (not is_owed or (only_due and not arc.marks & DUE)):
                reached.add(arc.target)
        return _END in reached

    def least_cost(self, position: Position, price: Price) -> float:
        return self._costs_down(self._priced(position, price)).get(_END, math.inf)

    def cheapest(self, position: Position, price: Price) -> tuple[int, dict[int, _Arc]]:
        """The arcs of a cheapest path, as bits, and by their keys those that are yet to come."""
        arcs = self._priced(position, price)
        costs, node = self._costs_down(arcs), _END
        into = {
            arc.target: (arc, is_owed)
            for arc, cost, is_owed in reversed(arcs)
            if costs.get(arc.source, math.inf) + cost == costs.get(arc.target)
        }
        alive, owed = 0, {}
        while node in into:
            arc, is_owed = into[node]
            alive, node = alive | 1 << arc.place, arc.source
            if is_owed:
                owed[arc.number] = arc
        return alive, owed

    def skipped(self, path: int) -> int:
        """A bit for each key that the arcs of `path` leave free to come."""
        levels = sum([self._arcs[place].skips for place in numbers_in(path)])
        return bits_of([self._numbers[level] for level in numbers_in(levels)])

    def _priced(self, position: Position, price: Price) -> _Priced:
        return [
            (arc, price(arc.number, arc.value) if is_owed else 0, is_owed)
            for arc, is_owed in self._open(position)
        ]

    @staticmethod
    def _costs_down(arcs: _Priced) -> dict[int, float]:
        costs: dict[int, float] = {_START: 0}
        for arc, cost, _ in arcs:
            if (total := costs.get(arc.source, math.inf) + cost) < costs.get(arc.target, math.inf):
                costs[arc.target] = total
        return costs

    def costs_by_key(self, position: Position, is_late: bool, price: Price) -> dict[int, float]:
        """For each tested key that can come next, the least cost of it and of all after it."""
        arcs = self._priced(position, price)
        found = self._costs_by_key(arcs, position, is_late, price, False)
        if self._has_last and is_late:
            arcs = [each for each in arcs if not (each[2] and each[0].marks & PLACED)]
            for number, cost in self._costs_by_key(arcs, position, is_late, price, True).items():
                found[number] = min(cost, found.get(number, math.inf))
        return found

    def _costs_by_key(
        self, arcs: _Priced, position: Position, is_late: bool, price: Price, is_last: bool
    ) -> dict[int, float]:
        down = self._costs_down(arcs)
        up: dict[int, float] = {_END: 0}
        found: dict[int, float] = {}
        skipping: dict[float, int] = {}
        for arc, cost, is_owed in reversed(arcs):
            onward = cost + up.get(arc.target, math.inf)
            if onward < up.get(arc.source, math.inf):
                up[arc.source] = onward
            total = down.get(arc.source, math.inf) + onward
            if total < math.inf:
                if arc.skips and not is_last:
                    skipping[total] = skipping.get(total, 0) | arc.skips
                is_better = is_owed and total < found.get(arc.number, math.inf)
                if is_better and arc.is_last == is_last and arc.is_ready(position, is_late):
                    found[arc.number] = total
        settled = 0
        for total in sorted(skipping):
            for level in numbers_in(skipping[total] & ~settled):
                number = self._numbers[level]
                cost = total + price(number, self._stated[number])
                found[number] = min(cost, found.get(number, math.inf))
            settled |= skipping[total]
        return found

    def split(self, number: int, position: Position, is_late: bool) -> list[tuple[Schema, int]]:
        """The kinds of value for a tested key, each with the arcs that are alive after it."""
        cells, stated = self.tested[number], self._stated[number]
        level, arcs = self._levels[number], list(self._open(position))
        placed = bits_of([arc.place for arc, is_owed in arcs if is_owed and arc.marks & PLACED])
        # By test and by `is_last`: for some cells, the arcs on the paths that allow them.
        kinds: dict[tuple[Schema, bool], dict[int, int]] = {(stated, False): {}}
        for arc, _ in arcs:
            if arc.number == number and arc.is_ready(position, is_late):
                ways = kinds.setdefault((all_of(stated, arc.test), arc.is_last and placed > 0), {})
                allowed = arc.cells
            elif arc.skips >> level & 1:
                ways, allowed = kinds[stated, False], cells.present
            else:
                continue
            around = self._above.get(arc.source, 0) | self._below.get(arc.target, 0)
            ways[allowed] = ways.get(allowed, 0) | around | 1 << arc.place
        indifferent = kinds[stated, False].get(cells.present, 0) if self._is_loose else 0
        alive = {False: position.alive, True: position.alive & ~placed}
        return [
            (all_of(test, cells.schema(some)), alive[is_last] & (kept | indifferent))
            for (test, is_last), ways in kinds.items()
            for some, kept in _disjoint(ways).items()
        ]


def is_next(number: int, owed: Mapping[int, _Arc], position: Position, is_late: bool) -> bool:
    """Whether a key can come now, on a path that lacks the keys of the `owed` arcs."""
    if (arc := owed.get(number)) is None:
        return True
    is_early = arc.is_last and any(each.marks & PLACED for each in owed.values())
    return arc.is_ready(position, is_late) and not is_early


def _disjoint(ways: dict[int, int]) -> dict[int, int]:
    """Cut overlapping sets of cells apart, so that a value is read by one thread."""
    parts: dict[int, int] = {}
    taken = 0
    for cells, arcs in ways.items():
        for part in [part for part in parts if part & cells] if cells & taken else ():
            others = parts.pop(part)
            parts[part & cells] = others | arcs
            if part & ~cells:
                parts[part & ~cells] = others
        if cells & ~taken:
            parts[cells & ~taken] = arcs
        taken |= cells
    return parts

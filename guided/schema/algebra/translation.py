"""Turns many conditions on one object into one diagram, where their branches would multiply.

Fifteen keys that each need `id` make 32,768 shapes. The diagram asks about `id`: if it is there all
is well, and if not, a row of fifteen nodes asks that the others be absent.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_
from typing import cast

from guided.fsm.language.lookups import numbers_in
from guided.schema.algebra.cells import ABSENT, Cells
from guided.schema.algebra.conditions import (
    Conditions,
    graph_of,
    keys_of,
    leaves_others_alone,
    objects_of,
    stated_objects,
)
from guided.schema.algebra.diagrams import (
    ACCEPT,
    DUE,
    LATE,
    MARK_BITS,
    NAMED,
    PLACED,
    REJECT,
    Arc,
    Diagrams,
    Node,
    nodes_of,
)
from guided.schema.algebra.ir import (
    ALL_OBJECTS,
    ANYTHING,
    AllOf,
    AnyOf,
    Between,
    Combination,
    Conditional,
    Not,
    Objects,
    OneOf,
    Schema,
    negation,
)
from guided.schema.algebra.operations import intersect


def _clauses(sources: Sequence[Schema]) -> list[list[str]]:
    """The keys of each condition and of each option, without those of the ones within it."""
    starts = list(sources)
    for each in graph_of(*sources):
        if isinstance(each, (Conditional, OneOf)):
            starts += each.parts if isinstance(each, OneOf) else (each,)
    clauses = []
    for start in dict.fromkeys(starts):
        shapes: list[Objects] = []
        pending = [start]
        seen: set[Schema] = set()
        while pending:
            each = pending.pop()
            is_inner = isinstance(each, OneOf) or (isinstance(each, Conditional) and seen)
            if each not in seen and not is_inner:
                seen.add(each)
                if isinstance(each, Combination):
                    pending += reversed(each.parts)
                else:
                    shapes += objects_of(each)
        clauses.append([*{key: None for s in shapes for key in (*s.properties, *s.required)}])
    return clauses


def _level_order(clauses: list[list[str]]) -> dict[str, None]:
    """A diagram stays small if a key comes before, and close to, the keys that it decides about."""
    uses: dict[str, list[list[str]]] = {}
    for clause in clauses:
        for key in clause:
            uses.setdefault(key, []).append(clause)
    for clause in clauses:
        clause.sort(key=lambda key: -len(uses[key]))
    order: dict[str, None] = {}

    def loose_ends(clause: list[str]) -> int:
        return sum([key not in order and len(uses[key]) > 1 for key in clause])

    pending = [iter(clause) for clause in reversed(clauses)]
    while pending:
        if (found := next((key for key in pending[-1] if key not in order), None)) is None:
            pending.pop()
            continue
        order[found] = None
        if len(uses[found]) > 1:
            pending += map(iter, sorted(uses[found], key=loose_ends)[::-1])
    return order


class Translation:
    """Makes the diagram of `sources`, for objects that are known to be in `stated`."""

    def __init__(
        self, sources: Sequence[Schema], stated: Objects, is_loose: bool, most_steps: int
    ) -> None:
        self._sources, self._stated, self._is_loose = tuple(sources), stated, is_loose
        tests: dict[str, list[Schema]] = {key: [] for key in _level_order(_clauses(sources))}
        shapes = stated_objects(graph_of(*sources))
        for shape in shapes:
            for key in keys_of(shape):
                tests.setdefault(key, []).append(shape.value(key))
        # Most keys are tested alike.
        alike = {key: (stated.value(key), *dict.fromkeys(each)) for key, each in tests.items()}
        cells = {each: Cells(each[0], each[1:]) for each in set(alike.values())}
        self._keys = {key: cells[each] for key, each in alike.items()}
        self._levels = {key: level for level, key in enumerate(tests)}
        self._absent = {key: 0 if key in stated.required else ABSENT for key in tests}
        everything = [each.present | self._absent[key] for key, each in self._keys.items()]
        self.diagrams = Diagrams([*everything, ABSENT], most_steps)
        # What branches say of the whole object. Each has a mark at a last level, below the keys.
        self._wholes: dict[Objects | tuple[bool, bool], tuple[int, Objects]] = {}
        places_keys = any(
            key not in stated.order for shape in shapes for key in self._placed(shape)
        )
        has_order = places_keys or any(map(stated.required.get, stated.order))
        self._late = LATE if has_order and not is_loose else 0
        self._has_strays = False
        self._known: dict[tuple[Schema, bool], Node] = {}

    def shapes(self) -> Iterator[Objects]:
        """One for each thing that paths say of the other keys, such as that none may come."""
        root = self.diagrams.both(*[self._node(source, True) for source in self._sources])
        levels = list(self._keys)
        wholes = [whole for _, whole in self._wholes.values()]
        for marks, part in (self.diagrams.by_last_marks(root) if wholes else {0: root}).items():
            if part is not REJECT:
                asked = reduce(or_, [node.run | 1 << node.level for node in nodes_of(part)], 0)
                keys = {levels[level]: self._keys[levels[level]] for level in numbers_in(asked)}
                found = Conditions(
                    self._sources, part, levels, keys, self._is_loose, self._has_strays
                )
                chosen = [wholes[number] for number in numbers_in(marks >> MARK_BITS)]
                yield reduce(_common, chosen, Objects(conditions=(found,)))

    def _node(self, schema: Schema, holds: bool) -> Node:
        if (schema, holds) not in self._known:
            self._known[schema, holds] = self._find_node(schema, holds)
        return self._known[schema, holds]

    def _find_node(self, schema: Schema, holds: bool) -> Node:
        both, either = self.diagrams.both, self.diagrams.either
        if not isinstance(schema, Combination):
            if not (objects := objects_of(schema)):
                return REJECT if holds else ACCEPT
            return self._within(objects[0]) if holds else self._outside(objects[0])
        parts = schema.parts
        if isinstance(schema, Not):
            return self._node(parts[0], not holds)
        if isinstance(schema, Between):
            return self._node(parts[0 if holds else 1], holds)
        if isinstance(schema, OneOf):
            if holds:
                return self._one_and_none(parts)[0]
            return either(both(*[self._node(each, False) for each in parts]), self._several(parts))
        if isinstance(schema, AllOf) and holds:
            # As one shape, their keys have one order.
            leaves = [each for each in parts if type(each) is Schema and objects_of(each)]
            common = reduce(_common, stated_objects(leaves), ALL_OBJECTS)
            others = [self._node(each, True) for each in parts if each not in leaves]
            return both(self._within(common), *others)
        nodes = [self._node(part, holds) for part in parts]
        if isinstance(schema, AnyOf) and not holds:
            return both(*nodes)
        if type(schema) is AnyOf:  # each option that holds names its keys
            return both(either(*nodes), *[either(node, ACCEPT) for node in nodes])
        return either(*nodes)

    def _one_and_none(self, options: Sequence[Schema]) -> tuple[Node, Node]:
        """Where exactly one of them holds, and where none does."""
        if len(options) == 1:
            return self._node(options[0], True), self._node(options[0], False)
        both, half = self.diagrams.both, len(options) // 2
        one, none = self._one_and_none(options[:half])
        other, no_other = self._one_and_none(options[half:])
        return self.diagrams.either(both(one, no_other), both(none, other)), both(none, no_other)

    def _several(self, options: Sequence[Schema]) -> Node:
        if len(options) < 2:
            return REJECT
        either = self.diagrams.either
        halves = options[: len(options) // 2], options[len(options) // 2 :]
        in_each = [either(*[self._node(option, True) for option in half]) for half in halves]
        return either(self.diagrams.both(*in_each), *map(self._several, halves))

    def _within(self, shape: Objects) -> Node:
        whole = (ABSENT, ANYTHING, self._whole_mark(shape), ACCEPT)
        node = self.diagrams.node(len(self._keys), [whole])
        order_marks = self._order_marks(shape)
        for key in sorted(set(keys_of(shape)), key=self._levels.__getitem__, reverse=True):
            is_named = key in shape.names.keys and not self._stated.names.has(key)
            marks = order_marks.get(key, 0) | NAMED * is_named
            absent = (0 if key in shape.required else self._absent[key], ANYTHING, 0, node)
            present = self._arc(key, shape.value(key), marks, node)
            node = self.diagrams.node(self._levels[key], [absent, present])
        return node

    def _arc(self, key: str, value: Schema, marks: int, child: Node) -> Arc:
        cells, test = self._keys[key].test(value)
        return cells, self.diagrams.interned(test), marks, child

    def _whole_mark(self, shape: Objects) -> int:
        names, known = shape.names._replace(keys={}), self._stated.names
        name: Objects | tuple[bool, bool] = shape
        if not leaves_others_alone(shape):
            exempt = dict.fromkeys(shape.properties, ANYTHING)
            whole = Objects(shape.rest, exempt, shape.rules, names=names)
        elif known.speaks_of_others or not (
            names.speaks_of_others or names.has_properties > known.has_properties
        ):
            return 0
        else:
            name, whole = (names.has_properties, names.speaks_of_others), Objects(names=names)
        return self._wholes.setdefault(name, (1 << MARK_BITS + len(self._wholes), whole))[0]

    def _placed(self, shape: Objects) -> list[str]:
        stated = self._stated
        return [key for key in shape.order if shape.required.get(key) or stated.required.get(key)]

    def _order_marks(self, shape: Objects) -> dict[str, int]:
        """The rules of `object_plan.py`, for the keys that the object does not declare itself."""
        if self._is_loose:
            return {}
        marks = dict.fromkeys(shape.order, DUE if self._late else 0)
        for key, has_place in shape.required.items():
            marks[key] = DUE if has_place else marks.get(key) or self._lateness(key)
        earlier = 0
        for key in self._placed(shape):
            if key not in self._stated.order:
                marks[key] = DUE | PLACED | earlier << MARK_BITS
                earlier |= 1 << self._levels[key]
        return {key: each for key, each in marks.items() if key not in self._stated.order}

    def _lateness(self, key: str) -> int:
        return 0 if key in self._stated.order or self._stated.required.get(key) else self._late

    def _outside(self, shape: Objects) -> Node:
        ways = [(key, (self._absent[key], ANYTHING, 0, ACCEPT)) for key in shape.required]
        for key, value in shape.properties.items():
            ways.append((key, self._arc(key, negation(value), self._lateness(key), ACCEPT)))
            self._has_strays |= not self._stated.names.has(key)
        nodes = [self.diagrams.node(self._levels[key], [arc]) for key, arc in ways]
        return self.diagrams.either(*nodes)


def _common(first: Objects, second: Objects) -> Objects:
    return cast(Objects, intersect(first, second))

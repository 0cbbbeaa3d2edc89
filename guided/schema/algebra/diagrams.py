"""Decision diagrams over the keys of an object. They know nothing of conditions or of text.

Each key has a *level*. A node asks about one key, and each of its arcs allows some values of that
key, or its absence. An object fits if some path to `ACCEPT` allows all that it has and lacks. A
path that skips a level allows anything there. Arcs may overlap, so nothing is ever negated.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import product, starmap
from typing import TypeAlias

from guided.fsm.language import UNBOUNDED
from guided.schema.algebra.cells import ABSENT
from guided.schema.algebra.ir import ALL_SHAPES, ANYTHING, NEVER, Schema, Shape, Strings, all_of
from guided.schema.algebra.operations import intersect
from guided.schema.numerals.sets import Numbers
from guided.util.work import tick

# The marks of an arc say how its key is written, and have no say in what is valid.
NAMED = 1  # a closed object may have the key
LATE = 2  # it follows the object's own required keys, unless it is due
DUE = 4  # undeclared keys cannot put it off for long
PLACED = 8  # it follows those required keys, and the keys whose levels are the higher bits
MARK_BITS = 4

# The cells of `cells.py`, a schema that the value must fit too, marks, and where it leads.
Arc: TypeAlias = "tuple[int, Schema, int, Node]"
_Job: TypeAlias = "tuple[bool, Node, Node]"  # whether both must fit, or either


@dataclass(eq=False, slots=True)
class Node:
    level: int
    arcs: tuple[Arc, ...]
    # A *run* stands for a row of nodes that only forbid their keys, and has a bit for each level.
    # Its one arc leads past them all. Without runs, n kinds that forbid n keys take n * n nodes.
    run: int = 0

    @property
    def past_run(self) -> Node:
        return self.arcs[0][3] if self.run else self


ACCEPT = Node(UNBOUNDED, ())
REJECT = Node(UNBOUNDED, ())


def nodes_of(root: Node) -> list[Node]:
    """From the top level down, and without `ACCEPT`."""
    found, seen = [root], {root, ACCEPT}
    for node in found:
        for _, _, _, child in node.arcs:
            if child not in seen:
                seen.add(child)
                found.append(child)
    return sorted(found, key=lambda node: node.level) if root.arcs else []


class TooLarge(Exception):
    """The diagram takes more steps than it was given."""


class Diagrams:
    """Makes and combines nodes. `everything` has the cells of each level that can occur at all."""

    def __init__(self, everything: Sequence[int], most_steps: int) -> None:
        self._everything = everything
        self._most_steps = most_steps
        self._steps = 0
        self._nodes: dict[tuple[int, frozenset[Arc]], Node] = {}
        self._runs: dict[tuple[int, Node], Node] = {}
        self._tests: dict[tuple[Shape, ...], Schema] = {(): NEVER}
        self._done: dict[_Job, Node] = {}

    def node(self, level: int, arcs: Iterable[Arc]) -> Node:
        joined: dict[tuple[Schema, int, Node], int] = {}
        for cells, schema, marks, child in arcs:
            if cells and child is not REJECT:
                joined[schema, marks, child] = joined.get((schema, marks, child), 0) | cells
        found = tuple([(cells, *rest) for rest, cells in joined.items()])
        if not found:
            return REJECT
        if len(found) == 1 and found[0][:3] == (self._everything[level], ANYTHING, 0):
            return found[0][3]
        if len(found) == 1 and found[0][:3] == (ABSENT, ANYTHING, 0):
            return self._forbidding(1 << level, found[0][3])
        return self._nodes.setdefault((level, frozenset(found)), Node(level, found))

    def _forbidding(self, run: int, child: Node) -> Node:
        if not run or child is REJECT:
            return child
        run, child = run | child.run, child.past_run
        if (run, child) not in self._runs:
            level = (run & -run).bit_length() - 1
            self._runs[run, child] = Node(level, ((ABSENT, ANYTHING, 0, child),), run)
        return self._runs[run, child]

    def interned(self, test: Schema) -> Schema:
        """Equal tests of scalars become one, or there would be an arc for each subset of them."""
        return self._tests.setdefault(test.shapes or (), test) if _tests_scalars(test) else test

    def _common(self, first: Schema, second: Schema) -> Schema:
        if first is second or second is ANYTHING:
            return first
        if not (_tests_scalars(first) and _tests_scalars(second)):
            return all_of(first, second)
        self._spend(4)
        pairs = product(first.shapes or (), second.shapes or ())
        return self.interned(Schema(tuple(filter(None, starmap(intersect, pairs)))))

    def by_last_marks(self, root: Node) -> dict[int, Node]:
        """Divide the paths by the marks that they have at the last level, and drop that level."""
        last = len(self._everything) - 1
        parts: dict[Node, dict[int, Node]] = {ACCEPT: {0: ACCEPT}, REJECT: {}}
        for node in reversed(nodes_of(root)):
            ways: dict[int, list[Arc]] = {}
            for cells, test, marks, child in node.arcs:
                self._spend(len(parts[child]))
                for ending, part in parts[child].items():
                    ways.setdefault(ending, []).append((cells, test, marks, part))
            if node.level == last:
                parts[node] = {marks: ACCEPT for _, _, marks, _ in node.arcs}
            elif node.run:
                parts[node] = {n: self._forbidding(node.run, way[0][3]) for n, way in ways.items()}
            else:
                parts[node] = {n: self.node(node.level, way) for n, way in ways.items()}
        return parts[root]

    def both(self, *nodes: Node) -> Node:
        return self._by_halves(True, nodes) if nodes else ACCEPT

    def either(self, *nodes: Node) -> Node:
        return self._by_halves(False, nodes) if nodes else REJECT

    def _by_halves(self, is_both: bool, nodes: Sequence[Node]) -> Node:
        """One after another, each would go through all that has been built so far."""
        if len(nodes) == 1:
            return nodes[0]
        half = len(nodes) // 2
        first = self._by_halves(is_both, nodes[:half])
        return self._work_out((is_both, first, self._by_halves(is_both, nodes[half:])))

    def _known(self, job: _Job) -> Node | None:
        is_both, first, second = job
        neutral = ACCEPT if is_both else REJECT
        if first is second or second is neutral:
            return first
        if first is neutral:
            return second
        if is_both and (first is REJECT or second is REJECT):
            return REJECT
        return self._done.get(job)

    def _work_out(self, job: _Job) -> Node:
        """With a stack of its own, as there may be more levels than Python has room for."""
        result = self._known(job)
        stack = [] if result else [(job, self._combine(job))]
        while stack:
            job, work = stack[-1]
            try:
                inner = work.send(result)  # type: ignore[arg-type]
            except StopIteration as stop:
                result = self._done[job] = stop.value
                stack.pop()
            else:
                result = None
                stack.append((inner, self._combine(inner)))
        assert result is not None
        return result

    def _combine(self, job: _Job) -> Generator[_Job, Node, Node]:
        is_both, first, second = job
        if first.run or second.run:
            cut = min(first.past_run.level, second.past_run.level, len(self._everything))
            if not is_both and (differences := first.run ^ second.run):
                cut = min(cut, (differences & -differences).bit_length() - 1)
            if run := (first.run | second.run) & (1 << cut) - 1:
                inner = (is_both, self._from(cut, first), self._from(cut, second))
                return self._forbidding(run, self._known(inner) or (yield inner))
        level = min(first.level, second.level)
        lefts, rights = self._arcs_at(level, first), self._arcs_at(level, second)
        self._spend(1 + len(lefts) * len(rights) // 16)
        arcs = [] if is_both else [*lefts, *rights]
        for cells, schema, marks, child in lefts if is_both else ():
            for others, other_schema, more, other_child in rights:
                if cells & others and (common := self._common(schema, other_schema)) is not NEVER:
                    inner = (True, child, other_child)
                    # The first to place a key decides, so no two keys wait for each other.
                    joint = marks | (more % PLACED if marks & PLACED else more)
                    below = self._known(inner) or (yield inner)
                    arcs.append((cells & others, common, joint, below))
        self._spend(len(arcs))
        # Arcs that differ only in their cells must not overlap, or equal paths would pile up.
        apart: list[Arc] = []
        taken: dict[tuple[Schema, int], int] = {}
        for cells, schema, marks, child in arcs:
            earlier = taken.get((schema, marks), 0)
            taken[schema, marks] = earlier | cells
            for place, (others, *label, rival) in enumerate(apart[:] if cells & earlier else ()):
                if cells & others and label == [schema, marks]:
                    inner = (False, rival, child)
                    below = self._known(inner) or (yield inner)
                    apart[place] = (others & ~cells, schema, marks, rival)
                    apart.append((others & cells, schema, marks, below))
            apart.append((cells & ~earlier, schema, marks, child))
        return self.node(level, apart)

    def _from(self, level: int, node: Node) -> Node:
        return self._forbidding(node.run >> level << level, node.past_run)

    def _arcs_at(self, level: int, node: Node) -> tuple[Arc, ...]:
        if node.level > level:
            return ((self._everything[level], ANYTHING, 0, node),)
        return ((ABSENT, ANYTHING, 0, self._from(level + 1, node)),) if node.run else node.arcs

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._most_steps:
            raise TooLarge
        tick()


def _tests_scalars(test: Schema) -> bool:
    if type(test) is not Schema or test is ANYTHING:
        return False
    return all(isinstance(s, (Strings, Numbers)) or s in ALL_SHAPES for s in test.shapes or ())

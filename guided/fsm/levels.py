"""A tree of bytes, flat in arrays."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.intp]

ROOT = 0


class Levels:
    """Nodes are numbered level by level, so the children of a node are a run of numbers.

    Some arrays also come in a form that Python indexes quickly. Neither gives the garbage
    collector anything to trace.
    """

    def __init__(self, labels: NDArray[np.uint8], parents: Indices, token_nodes: Indices) -> None:
        """`parents` leaves out the root. A token with no text has the root for its node."""
        self.label_array = labels
        self.labels = labels.tobytes()
        self.parent_array: Indices = np.concatenate(([ROOT], parents))
        self.parent = self.parent_array.data
        self.child_counts: Indices = np.bincount(parents, minlength=len(labels))
        self.first_child_array: Indices = np.concatenate(([1], 1 + np.cumsum(self.child_counts)))
        self.first_child = self.first_child_array.data
        self.node_array = token_nodes
        self._levels: dict[int, list[slice]] = {}
        self._past: dict[tuple[int, int], tuple[Indices, Indices]] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def levels_below(self, node: int = ROOT) -> list[slice]:
        """Kept, so ask only about a few nodes."""
        if node not in self._levels:
            levels, first_child = [], self.first_child
            start, stop = first_child[node], first_child[node + 1]
            while start < stop:
                levels.append(slice(start, stop))
                start, stop = first_child[start], first_child[stop]
            self._levels[node] = levels
        return self._levels[node]

    def nodes_past(self, node: int, depth: int) -> tuple[Indices, Indices]:
        """The nodes more than `depth` levels below `node`, and the ancestor of each at `depth`."""
        if (node, depth) not in self._past:
            levels = self.levels_below(node)[depth:]
            ancestors = np.arange(len(self))
            for level in levels:
                ancestors[level] = ancestors.take(self.parent_array[level])
            nodes = np.concatenate([np.arange(level.start, level.stop) for level in levels])
            self._past[node, depth] = (nodes, ancestors.take(nodes))
        return self._past[node, depth]

"""The token trie."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from guided.fsm.levels import ROOT, Indices, Levels
from guided.fsm.skeleton import Skeleton

# Fewer nodes than this never make a subtree heavy.
_MIN_HEAVY = 5000


class Trie(Levels):
    def __init__(self, tokens: Sequence[bytes | None]) -> None:
        ids = sorted(
            (id_ for id_, text in enumerate(tokens) if text), key=lambda id_: tokens[id_] or b""
        )
        texts = [tokens[id_] or b"" for id_ in ids]
        labels, parents, ends = _build_levels(texts)
        id_array = np.array(ids, dtype=np.intp)
        token_nodes = np.zeros(len(tokens), dtype=np.intp)
        token_nodes[id_array] = ends
        super().__init__(labels, parents, token_nodes)

        # Where several ids have the same bytes, the node holds one and `twins` the others.
        self.token_array: Indices = np.full(len(labels), -1, dtype=np.intp)
        self.token_array[ends] = id_array
        self.token = self.token_array.data
        self.twins: dict[int, list[int]] = {}
        for place in np.flatnonzero(self.token_array[ends] != id_array):
            self.twins.setdefault(self.token[ends[place]], []).append(ids[place])

        self.skeleton = Skeleton(self)
        self.heights, sizes = self._measure_subtrees()
        is_heavy = sizes > max(len(labels) // 8, _MIN_HEAVY)
        self._heavy = frozenset(is_heavy.nonzero()[0].tolist())
        self._paths_to: dict[int, dict[int, list[int]]] = {}

    def _measure_subtrees(self) -> tuple[NDArray[np.int32], Indices]:
        """For each node, how many levels and how many nodes lie below it."""
        levels = [slice(ROOT, ROOT + 1), *self.levels_below()]
        heights = np.zeros(len(self), dtype=np.int32)
        sizes = np.zeros(len(self), dtype=np.intp)
        for above, level in reversed(list(pairwise(levels))):
            inner = above.start + self.child_counts[above].nonzero()[0]
            offsets = self.first_child_array[inner] - level.start
            heights[inner] = np.maximum.reduceat(heights[level], offsets) + 1
            sizes[inner] = np.add.reduceat(sizes[level] + 1, offsets)
        return heights, sizes

    def find(self, text: bytes) -> int:
        """The node of `text`, or -1."""
        node = ROOT
        for byte in text:
            node = self.labels.find(byte, self.first_child[node], self.first_child[node + 1])
            if node < 0:
                break
        return node

    def is_heavy(self, node: int) -> bool:
        """Whether a good part of the trie is below `node`, as below the root and a space."""
        return node in self._heavy

    def heavy_among(self, nodes: Indices) -> list[int]:
        """`nodes` are sorted, and the heavy ones are near the root."""
        near = nodes[: nodes.searchsorted(max(self._heavy, default=ROOT), side="right")]
        return [node for node in near.tolist() if node in self._heavy]

    def children(self, nodes: Indices) -> tuple[Indices, Indices]:
        """The children of all `nodes`, in order, and the place in `nodes` of each one's parent."""
        counts = self.child_counts.take(nodes)
        shifts = self.first_child_array.take(nodes) - counts.cumsum()
        shifts += counts
        parents = np.arange(len(nodes)).repeat(counts)
        children = shifts.take(parents)
        children += np.arange(len(children))
        return children, parents

    def at_or_above(self, nodes: Indices) -> NDArray[np.bool_]:
        """For each node, whether it is one of `nodes` or has one below it."""
        parent = self.parent
        marks = bytearray(len(self))
        marks[ROOT] = True
        for node in set(nodes.tolist()):
            while not marks[node]:
                marks[node] = True
                node = parent[node]
        return np.frombuffer(marks, dtype=np.bool_)

    def tokens_at(self, nodes: Indices) -> Indices:
        tokens = self.token_array[nodes]
        return tokens[tokens >= 0]

    def tokens_below(self, nodes: Indices) -> list[int]:
        found: list[int] = []
        while len(nodes):
            nodes, _ = self.children(nodes)
            found += self.tokens_at(nodes).tolist()
        return found

    def paths_to(self, byte: int) -> dict[int, list[int]]:
        """For each node, the children that are labelled `byte` or have such a node below."""
        paths = self._paths_to.get(byte)
        if paths is None:
            paths = {}
            linked = {ROOT}
            for node in np.flatnonzero(self.label_array == byte).tolist():
                while node not in linked:
                    linked.add(node)
                    parent = self.parent[node]
                    paths.setdefault(parent, []).append(node)
                    node = parent
            self._paths_to[byte] = paths
        return paths


def _build_levels(texts: list[bytes]) -> tuple[NDArray[np.uint8], Indices, Indices]:
    """Each node's label, the parent of each but the root, and the node where each text ends."""
    lengths = np.fromiter(map(len, texts), dtype=np.intp, count=len(texts))
    offsets = lengths.cumsum() - lengths
    data = np.frombuffer(b"".join(texts), dtype=np.uint8)
    ends = np.zeros(len(texts), dtype=np.intp)
    edges = [np.zeros(1, dtype=np.intp)]  # parent * 256 + label; the first is the root's
    node_count = 1
    unfinished = np.arange(len(texts))
    depth = 0
    while len(unfinished):
        keys = ends[unfinished] * 256 + data[offsets[unfinished] + depth]
        # The texts are sorted, so those that share an edge are next to each other.
        is_new = np.concatenate(([True], keys[1:] != keys[:-1]))
        ends[unfinished] = node_count - 1 + is_new.cumsum()
        edges.append(keys[is_new])
        node_count += len(edges[-1])
        depth += 1
        unfinished = unfinished[lengths[unfinished] > depth]
    joined = np.concatenate(edges)
    return (joined & 255).astype(np.uint8), joined[1:] >> 8, ends

"""The token trie, flat in arrays, and a smaller one over classes of bytes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.intp]

ROOT = 0

# Kinds of byte that runs are often made of. Each has a bit, and all other bytes share the last.
_KINDS = [
    each.encode() for each in (ascii_lowercase, ascii_uppercase, digits, "_", " ", "\t\n\r", "-.")
]
# For each set of those bits, all its bytes. None are given for a set with the last.
BYTES_OF_KINDS = [
    b"".join(kind for n, kind in enumerate(_KINDS) if bits >> n & 1) if bits < 128 else b""
    for bits in range(256)
]


def spread(starts: Indices, stops: Indices) -> Indices:
    """All the numbers of some ranges."""
    counts = stops - starts
    numbers: Indices = (stops - counts.cumsum()).repeat(counts)
    numbers += np.arange(len(numbers))
    return numbers


class FlatTrie:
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
        self._steps: dict[int, list[tuple[slice, Indices, NDArray[np.int32]]]] = {}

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

    def steps_below(self, node: int) -> list[tuple[slice, Indices, NDArray[np.int32]]]:
        """Each of those levels, with its parents and labels as a sweep takes them."""
        if node not in self._steps:
            self._steps[node] = [
                (level, self.parent_array[level], self.label_array[level].astype(np.int32))
                for level in self.levels_below(node)
            ]
        return self._steps[node]


# Each range of bytes is folded into its first. The last three are parts of UTF-8 characters.
BYTE_CLASSES = (
    range(ord("a"), ord("z") + 1),
    range(ord("A"), ord("Z") + 1),
    range(0x80, 0xC0),
    range(0xC3, 0xE0),
    range(0xE4, 0xED),
)
# Nothing is folded after these, since what follows them is often told apart: escapes, characters
# that may be white space, and those whose second byte UTF-8 restricts. It matters only for speed.
_LEADS_TO_DETAIL = b"\\%\xc2\xe0\xe1\xe2\xe3\xed\xef\xf0\xf4"


class ClassTrie(FlatTrie):
    """The trie with each class of bytes as one label, so that `cat` and `dog` share a node.

    It has about an eighth of the nodes, and serves lexer states that treat all letters alike.
    """

    def __init__(self, trie: FlatTrie) -> None:
        class_label = np.arange(256)
        class_number = np.full(256, -1)
        for number, byte_class in enumerate(BYTE_CLASSES):
            class_label[byte_class], class_number[byte_class] = byte_class.start, number
        leads_to_detail = np.isin(np.arange(256), list(_LEADS_TO_DETAIL))

        self.node_of: Indices = np.zeros(len(trie), dtype=np.intp)  # for each node of the trie
        edges = [np.zeros(1, dtype=np.intp)]  # parent * 256 + label; the first is the root's
        classes = [np.full(1, -1)]
        is_detailed = np.zeros(len(trie), dtype=np.bool_)  # whether its children stay apart
        count = 1
        for level in trie.levels_below():
            parents = self.node_of.take(trie.parent_array[level])
            labels = trie.label_array[level]
            labels = np.where(is_detailed.take(parents), labels, class_label.take(labels))
            keys, places = np.unique(parents * 256 + labels, return_inverse=True)
            self.node_of[level] = count + places
            kept_apart = is_detailed.take(keys >> 8)
            is_detailed[count : count + len(keys)] = kept_apart | leads_to_detail.take(keys & 255)
            classes.append(np.where(kept_apart, -1, class_number.take(keys & 255)))
            edges.append(keys)
            count += len(keys)
        joined, class_numbers = np.concatenate(edges), np.concatenate(classes)
        labels = (joined & 255).astype(np.uint8)
        super().__init__(labels, joined[1:] >> 8, self.node_of.take(trie.node_array))

        # For each node that stands for a range of bytes: its parent, and which range.
        (by_class,) = (class_numbers >= 0).nonzero()
        self.class_parents: Indices = self.parent_array.take(by_class)
        self.class_numbers: Indices = class_numbers.take(by_class)
        self._sizes = np.bincount(self.node_of)
        self._members = self.node_of.argsort(kind="stable")
        self._stops = self._sizes.cumsum()

    def members_of(self, nodes: Indices) -> tuple[Indices, Indices]:
        """The trie nodes that `nodes` stand for, and the one that stands for each."""
        sizes, stops = self._sizes.take(nodes), self._stops.take(nodes)
        return self._members.take(spread(stops - sizes, stops)), nodes.repeat(sizes)

    def node_for(self, trie_node: int) -> int | None:
        """The node that stands for `trie_node`, if it stands for no other."""
        node = int(self.node_of[trie_node])
        return node if self._sizes[node] == 1 else None


# Fewer nodes than this never make a subtree heavy.
_MIN_HEAVY = 5000
# These are quicker to follow in Python than in NumPy.
_FEW_NODES = 30


class Trie(FlatTrie):
    def __init__(self, tokens: Sequence[bytes | None]) -> None:
        ids = sorted(
            (id_ for id_, text in enumerate(tokens) if text), key=lambda id_: tokens[id_] or b""
        )
        texts = [tokens[id_] or b"" for id_ in ids]
        labels, parents, ends, firsts = _build_levels(texts)
        id_array = np.array(ids, dtype=np.intp)
        token_nodes = np.zeros(len(tokens), dtype=np.intp)
        token_nodes[id_array] = ends
        super().__init__(labels, parents, token_nodes)

        # Where several ids have the same bytes, the node holds one and `duplicate_ids` the others.
        self.token_array: Indices = np.full(len(labels), -1, dtype=np.intp)
        self.token_array[ends] = id_array
        self.token = self.token_array.data
        self.duplicate_ids: dict[int, list[int]] = {}
        for place in np.flatnonzero(self.token_array[ends] != id_array):
            self.duplicate_ids.setdefault(self.token[ends[place]], []).append(ids[place])

        self.class_trie = ClassTrie(self)
        self.heights, sizes, counts, classes = self._measure_subtrees(ends)
        self.height = self.heights.data
        self.kinds_below = classes.tobytes()  # for each node, as `BYTES_OF_KINDS` takes them
        # In sorted order, the tokens at or below a node have the places of one range.
        self.ordered, self.first_place, self.stop_place = id_array, firsts, firsts + counts
        self.places = self.first_place.data, self.stop_place.data
        self.is_in_word, self.foreign_nodes = self._find_words()
        is_heavy = sizes > max(len(labels) // 8, _MIN_HEAVY)
        self._heavy = frozenset(is_heavy.nonzero()[0].tolist())
        for node in self._heavy:  # now, so that no step waits for it
            self.class_trie.steps_below(int(self.class_trie.node_of[node]))
        self._paths_to: dict[int, dict[int, tuple[int, ...]]] = {}

    def _measure_subtrees(self, ends: Indices) -> tuple[NDArray[Any], ...]:
        """For each node: the levels, nodes, tokens (its own too) and kinds of byte below it."""
        levels = [slice(ROOT, ROOT + 1), *self.levels_below()]
        heights = np.zeros(len(self), dtype=np.int32)
        sizes = np.zeros(len(self), dtype=np.intp)
        counts = np.bincount(ends, minlength=len(self))
        classes = np.zeros(len(self), dtype=np.uint8)
        bits = np.full(256, 1 << len(_KINDS), dtype=np.uint8)
        for number, members in enumerate(_KINDS):
            bits[list(members)] = 1 << number
        for above, level in reversed(list(pairwise(levels))):
            inner = above.start + self.child_counts[above].nonzero()[0]
            offsets = self.first_child_array[inner] - level.start
            heights[inner] = np.maximum.reduceat(heights[level], offsets) + 1
            sizes[inner] = np.add.reduceat(sizes[level] + 1, offsets)
            counts[inner] += np.add.reduceat(counts[level], offsets)
            own = bits.take(self.label_array[level])
            classes[inner] = np.bitwise_or.reduceat(classes[level] | own, offsets)
        return heights, sizes, counts, classes

    def _find_words(self) -> tuple[NDArray[np.bool_], Indices]:
        """Which nodes spell an ASCII byte and then letters, and their children beyond ASCII."""
        is_letter = np.isin(self.label_array | 0x20, list(_KINDS[0]))
        is_in_word = np.zeros(len(self), dtype=np.bool_)
        for depth, level in enumerate(self.levels_below()):
            goes_on = is_in_word.take(self.parent_array[level]) & is_letter[level]
            is_in_word[level] = goes_on if depth else self.label_array[level] < 0x80
        is_foreign = is_in_word.take(self.parent_array) & (self.label_array >= 0x80)
        return is_in_word, is_foreign.nonzero()[0]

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

    def heavy_among(self, nodes: tuple[int, ...] | Indices) -> list[int]:
        """`nodes` are in order."""
        places = [(node, bisect_left(nodes, node)) for node in self._heavy]
        return [node for node, place in places if place < len(nodes) and nodes[place] == node]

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
        marks = np.zeros(len(self), dtype=np.bool_)
        marks[ROOT] = True
        while len(nodes) > _FEW_NODES:
            marks[nodes] = True
            nodes = self.parent_array.take(nodes)
            nodes = nodes[~marks.take(nodes)]
        parent, is_marked = self.parent, marks.data
        for node in nodes.tolist():
            while not is_marked[node]:
                is_marked[node] = True
                node = parent[node]
        return marks

    def holds_any(self, nodes: Indices, places: Indices) -> NDArray[np.bool_]:
        """For each node, whether a token at or below it has one of `places`, which are in order."""
        firsts, stops = self.first_place.take(nodes), self.stop_place.take(nodes)
        holds: NDArray[np.bool_] = places.searchsorted(firsts) < places.searchsorted(stops)
        return holds

    def ids_at(self, node: int) -> list[int]:
        """All the tokens that `node` spells."""
        token = self.token[node]
        return [token, *self.duplicate_ids.get(token, ())] if token >= 0 else []

    def tokens_at(self, nodes: Indices) -> Indices:
        tokens = self.token_array[nodes]
        return tokens[tokens >= 0]

    def tokens_below(self, nodes: Indices) -> list[int]:
        found: list[int] = []
        while len(nodes):
            nodes, _ = self.children(nodes)
            found += self.tokens_at(nodes).tolist()
        return found

    def paths_to(self, byte: int) -> dict[int, tuple[int, ...]]:
        """For each node, the children that are labelled `byte` or have such a node below."""
        paths = self._paths_to.get(byte)
        if paths is None:
            paths = {}
            linked = {ROOT}
            for node in np.flatnonzero(self.label_array == byte).tolist():
                while node not in linked:
                    linked.add(node)
                    parent = self.parent[node]
                    paths[parent] = (*paths.get(parent, ()), node)
                    node = parent
            self._paths_to[byte] = paths
        return paths


def _build_levels(texts: list[bytes]) -> tuple[NDArray[np.uint8], Indices, Indices, Indices]:
    """Each node's label and parent, the node where each text ends, and each node's first text."""
    lengths = np.fromiter(map(len, texts), dtype=np.intp, count=len(texts))
    offsets = lengths.cumsum() - lengths
    data = np.frombuffer(b"".join(texts), dtype=np.uint8)
    ends = np.zeros(len(texts), dtype=np.intp)
    edges = [np.zeros(1, dtype=np.intp)]  # parent * 256 + label; the first is the root's
    firsts = [np.zeros(1, dtype=np.intp)]
    node_count = 1
    unfinished = np.arange(len(texts))
    depth = 0
    while len(unfinished):
        keys = ends[unfinished] * 256 + data[offsets[unfinished] + depth]
        # The texts are sorted, so those that share an edge are next to each other.
        is_new = np.concatenate(([True], keys[1:] != keys[:-1]))
        ends[unfinished] = node_count - 1 + is_new.cumsum()
        edges.append(keys[is_new])
        firsts.append(unfinished[is_new])
        node_count += len(edges[-1])
        depth += 1
        unfinished = unfinished[lengths[unfinished] > depth]
    joined = np.concatenate(edges)
    return (joined & 255).astype(np.uint8), joined[1:] >> 8, ends, np.concatenate(firsts)

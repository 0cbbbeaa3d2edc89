"""The trie with its letters folded together, which leaves about an eighth of its nodes.

Most wide lexemes treat all lowercase letters alike, all capitals, and most of what is not ASCII.
They go through the skeleton just as they do through the trie.
"""

from __future__ import annotations

import numpy as np

from guided.fsm.levels import Indices, Levels

# Each range of bytes is folded into its first. The last three are parts of UTF-8 characters.
FOLDS = (
    range(ord("a"), ord("z") + 1),
    range(ord("A"), ord("Z") + 1),
    range(0x80, 0xC0),
    range(0xC3, 0xE0),
    range(0xE4, 0xED),
)
# Nothing is folded after these, since what follows them is often told apart: escapes, characters
# that may be white space, and those whose second byte UTF-8 restricts. It matters only for speed.
_LEADS_TO_DETAIL = b"\\%\xc2\xe0\xe1\xe2\xe3\xed\xef\xf0\xf4"


class Skeleton(Levels):
    def __init__(self, trie: Levels) -> None:
        folded_label = np.arange(256)
        fold_number = np.full(256, -1)
        for number, fold in enumerate(FOLDS):
            folded_label[fold], fold_number[fold] = fold.start, number
        leads_to_detail = np.isin(np.arange(256), list(_LEADS_TO_DETAIL))

        self.node_of: Indices = np.zeros(len(trie), dtype=np.intp)  # for each node of the trie
        edges = [np.zeros(1, dtype=np.intp)]  # parent * 256 + label; the first is the root's
        folds = [np.full(1, -1)]
        is_detailed = np.zeros(len(trie), dtype=np.bool_)  # whether its children stay apart
        count = 1
        for level in trie.levels_below():
            parents = self.node_of.take(trie.parent_array[level])
            labels = trie.label_array[level]
            labels = np.where(is_detailed.take(parents), labels, folded_label.take(labels))
            keys, places = np.unique(parents * 256 + labels, return_inverse=True)
            self.node_of[level] = count + places
            kept_apart = is_detailed.take(keys >> 8)
            is_detailed[count : count + len(keys)] = kept_apart | leads_to_detail.take(keys & 255)
            folds.append(np.where(kept_apart, -1, fold_number.take(keys & 255)))
            edges.append(keys)
            count += len(keys)
        joined, fold_numbers = np.concatenate(edges), np.concatenate(folds)
        labels = (joined & 255).astype(np.uint8)
        super().__init__(labels, joined[1:] >> 8, self.node_of.take(trie.node_array))

        # For each node that stands for a range of bytes: its parent, and which range.
        (folded,) = (fold_numbers >= 0).nonzero()
        self.fold_parents: Indices = self.parent_array.take(folded)
        self.fold_numbers: Indices = fold_numbers.take(folded)
        self._sizes = np.bincount(self.node_of)

    def node_for(self, trie_node: int) -> int | None:
        """The node that stands for `trie_node`, if it stands for no other."""
        node = int(self.node_of[trie_node])
        return node if self._sizes[node] == 1 else None

"""Scans the spans of a document: all its places go down the trie together, a level at a time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import LexerState
from guided.fsm.language.spans import BACKSLASH, Bytes, Columns, Document, Spans, escape_from
from guided.fsm.scan.trie import Indices, Trie


class Descent:
    """Many readers below the same trie nodes, each of which takes a byte at each step.

    Readers that have taken the same bytes share a number, and so do the trie nodes of those bytes.
    """

    def __init__(self, trie: Trie, nodes: Indices, readers: int) -> None:
        self._trie = trie
        self.nodes = nodes
        self.node_texts: Indices = np.zeros(len(nodes), np.intp)
        self.texts: Indices = np.zeros(readers, np.intp)
        self.count = 1  # of the numbers

    def step(self, labels: Bytes, is_open: NDArray[np.bool_]) -> Indices:
        """The readers that `is_open` lets go on, and that stay in the trie. Others are dropped."""
        trie = self._trie
        children, parents = trie.children(self.nodes)
        # A table of the edges, as sorting the readers would take several times as long. It has a
        # column only for each label that the level has, which keeps it in the processor's cache.
        child_labels = trie.label_array.take(children)
        is_used = np.bincount(child_labels, minlength=256) > 0
        columns = is_used.cumsum() * is_used
        width = int(columns.max()) + 1
        wanted = self.node_texts.take(parents) * width + columns.take(child_labels)
        edges = np.zeros(self.count * width, np.min_scalar_type(len(wanted)))
        edges[wanted] = np.arange(1, len(wanted) + 1)
        cells = self.texts * width
        cells += columns.take(labels)
        taken = edges.take(cells)
        (kept,) = np.logical_and(taken, is_open).nonzero()
        found = taken.take(kept).astype(np.intp)

        is_taken = np.zeros(len(wanted) + 1, np.bool_)
        is_taken[found] = True
        numbers, own = is_taken.cumsum() - 1, edges.take(wanted)
        (reached,) = is_taken.take(own).nonzero()
        self.nodes, self.node_texts = children.take(reached), numbers.take(own.take(reached))
        self.texts, self.count = numbers.take(found), int(numbers[-1]) + 1
        return kept

    def tokens(self) -> tuple[Indices, Indices]:
        """Those that end at this level, and the number of each."""
        tokens = self._trie.token_array.take(self.nodes)
        is_token = tokens >= 0
        return tokens[is_token], self.node_texts[is_token]

    def nodes_of(self, chosen: NDArray[np.bool_]) -> Indices:
        """The nodes at which some of the readers are."""
        is_chosen = np.zeros(self.count, np.bool_)
        is_chosen[self.texts.compress(chosen)] = True
        return self.nodes[is_chosen.take(self.node_texts)]

    def least(self, keys: NDArray[np.int64]) -> tuple[Indices, NDArray[np.int64]]:
        """The tokens that end at this level, each with the least key of the readers there."""
        least = np.full(self.count, np.iinfo(np.int64).max)
        np.minimum.at(least, self.texts, keys)
        tokens, texts = self.tokens()
        return tokens, least.take(texts)


def descend(descent: Descent, document: Document, table: Columns) -> Iterator[Columns]:
    """The columns that are left after each step. None enters an escape."""
    while table.size:
        labels = document.labels.take(table[0])
        table = document.step(table)
        is_open = table[1] <= table[2]
        if document.escapes is not None:
            is_open &= labels != BACKSLASH
        table = table.take(descent.step(labels, is_open), axis=1)
        yield table


def walk_spans(trie: Trie, nodes: Indices, spans: Spans) -> tuple[Indices, Indices]:
    """The tokens below `nodes` that stay inside a span, and the nodes where others run past one."""
    document = spans.document
    descent = Descent(trie, nodes, spans.table.shape[1])
    inside, complete = [nodes[:0]], [nodes[:0]]
    escaped = list(_within_escapes(trie, descent, document, spans.table))
    for table in descend(descent, document, spans.table):
        inside.append(descent.nodes)
        complete.append(descent.nodes_of(table[0] == table[1]))
        escaped += _within_escapes(trie, descent, document, table)
    inside.append(np.array([node for node, _ in escaped], np.intp))
    complete.append(np.array([node for node, lexer in escaped if lexer.accepting], np.intp))
    exits = np.concatenate(complete)
    return trie.tokens_at(np.concatenate(inside)), exits[trie.child_counts.take(exits) > 0]


def _within_escapes(
    trie: Trie, descent: Descent, document: Document, table: Columns
) -> Iterator[tuple[int, LexerState]]:
    """The nodes from a backslash on that stay inside. Few tokens have one, so Python will do."""
    if document.escapes is None or not len(having := np.flatnonzero(document.has_escape(table))):
        return
    children, parents = trie.children(descent.nodes)
    texts = descent.texts.take(having)
    pending: list[tuple[int, LexerState | None]] = []
    for place in np.flatnonzero(trie.label_array.take(children) == BACKSLASH).tolist():
        own = np.compress(texts == descent.node_texts[parents[place]], having)
        if len(own):
            pending.append((children.item(place), escape_from(document, table[:, own], None)))
    for node, lexer in pending:
        if lexer is not None:
            yield node, lexer
            below = range(trie.first_child[node], trie.first_child[node + 1])
            pending += [(child, lexer.step(trie.labels[child])) for child in below]

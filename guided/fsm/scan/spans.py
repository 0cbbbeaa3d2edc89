"""Scans the spans of a document: all its offsets go down the trie together, a level at a time."""

from __future__ import annotations

import numpy as np

from guided.fsm.language.spans import Spans
from guided.fsm.scan.trie import Indices, Trie


def walk_spans(trie: Trie, nodes: Indices, spans: Spans) -> tuple[Indices, Indices]:
    """The tokens below `nodes` that stay inside a span, and the nodes where others run past one.

    Offsets that have read the same bytes share a number, and so do the trie nodes of those bytes.
    """
    table = spans.table
    texts, node_texts = np.zeros(table.shape[1], np.intp), np.zeros(len(nodes), np.intp)
    inside, exits = [nodes[:0]], [nodes[:0]]
    is_live = np.ones(1, np.bool_)
    while (going := is_live.take(texts) & (table[0] < table[2])).any():
        table = table[:, going]
        edges = texts[going] * 256 + spans.document.data.take(table[0])
        edges, texts = np.unique(edges, return_inverse=True)
        table[0] += 1

        children, parents = trie.children(nodes)
        wanted = node_texts.take(parents) * 256 + trie.label_array.take(children)
        places = edges.searchsorted(wanted)
        is_found = edges.take(places, mode="clip") == wanted
        inside.append(children[is_found])
        is_found &= trie.child_counts.take(children) > 0
        nodes, node_texts = children[is_found], places[is_found]

        is_complete, is_live = np.zeros((2, len(edges)), np.bool_)
        is_complete[texts[spans.ends_at(table)]] = True
        exits.append(nodes[is_complete.take(node_texts)])
        is_live[node_texts] = True
    return trie.tokens_at(np.concatenate(inside)), np.concatenate(exits)

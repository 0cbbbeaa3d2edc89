"""Finds the tokens that complete one of the texts that a `Reader` awaits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from guided.fsm.language.lexer import Lexeme
from guided.fsm.language.parser import Reader
from guided.fsm.scan.scanner import Node, Scan, Scanner


class Closing(NamedTuple):
    """A text that ends with the delimiter, the trie nodes that it leads to, and their scan."""

    text: bytes
    members: list[int]
    scan: Scan


def set_apart(
    scanner: Scanner, node: Node, lexeme: Lexeme, reader: Reader, scan: Scan
) -> tuple[Scan, list[Closing]]:
    """Split `scan` into the closings that `reader` awaits, and all the rest."""
    awaited = reader.awaited()
    if not awaited:
        return scan, []
    by_meaning = _closings(scanner, node, reader)
    if by_meaning.keys().isdisjoint(awaited):
        return scan, []
    meanings = by_meaning.keys() & awaited
    key = (scan, lexeme, reader.pending, frozenset(meanings))
    known: tuple[Scan, list[Closing]] | None = node.memo.get(key)
    if known is not None:
        return known
    closings = [
        Closing(text, members, scanner.reached(members))
        for meaning in meanings
        for text, members in by_meaning[meaning].items()
        if _completes(lexeme, text)
    ]
    if closings:
        scan = scanner.without(scan, [member for each in closings for member in each.members])
    scanner.ledger.store(node.memo, key, (scan, closings), 600)
    return scan, closings


def set_all_apart(
    scanner: Scanner, node: Node, reader: Reader, scan: Scan
) -> tuple[Scan, list[int]]:
    """The tokens of `scan` that do not reach the delimiter, and all those below `node` that do."""
    key = (scan, reader.decode, reader.pending)
    known: tuple[Scan, list[int]] | None = node.memo.get(key)
    if known is None:
        by_meaning = _closings(scanner, node, reader).values()
        members = [member for texts in by_meaning for each in texts.values() for member in each]
        nodes = np.array(members, dtype=np.intp)
        tokens = [*scanner.trie.tokens_at(nodes).tolist(), *scanner.trie.tokens_below(nodes)]
        known = (scanner.without(scan, members) if members else scan, tokens)
        scanner.ledger.store(node.memo, key, known, 600 + 40 * len(tokens))
    return known


def _completes(lexeme: Lexeme, text: bytes) -> bool:
    ends: list[int] = []
    lexeme.feed(text, ends)
    return len(text) in ends


def _closings(scanner: Scanner, node: Node, reader: Reader) -> dict[str, dict[bytes, list[int]]]:
    """Every way in which a token below `node` reaches the delimiter, by what it then means."""
    key = (reader.decode, reader.pending)
    known: dict[str, dict[bytes, list[int]]] | None = node.memo.get(key)
    if known is not None:
        return known
    labels, paths = scanner.trie.labels, scanner.trie.paths_to(reader.delimiter)
    found: dict[str, dict[bytes, list[int]]] = {}
    pending = [(member, b"") for member in node.array().tolist()]
    while pending:
        parent, before = pending.pop()
        for child in paths.get(parent, ()):
            text = before + labels[child : child + 1]
            pending.append((child, text))
            if labels[child] == reader.delimiter:
                meaning = reader.decode(reader.pending + text)
                if meaning is not None:
                    found.setdefault(meaning, {}).setdefault(text, []).append(child)
    scanner.ledger.store(node.memo, key, found, 200 + 400 * len(found))
    return found

"""Finds the tokens that complete one of the texts that a `Capture` awaits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from guided.fsm.language.lexer import LexerState
from guided.fsm.language.parser import Capture
from guided.fsm.scan.scanner import Frontier, Scan, Scanner


class CaptureEnd(NamedTuple):
    """A text that ends with the delimiter, the trie nodes that it leads to, and their scan."""

    text: bytes
    members: list[int]
    scan: Scan


def set_apart(
    scanner: Scanner, node: Frontier, lexer: LexerState, capture: Capture, scan: Scan
) -> tuple[Scan, list[CaptureEnd]]:
    """Split `scan` into the closings that `capture` awaits, and all the rest."""
    special_cases = capture.special_cases()
    if not special_cases:
        return scan, []
    by_meaning = _capture_ends(scanner, node, capture)
    if by_meaning.keys().isdisjoint(special_cases):
        return scan, []
    meanings = by_meaning.keys() & special_cases
    key = (scan, lexer, capture.pending, frozenset(meanings))
    known: tuple[Scan, list[CaptureEnd]] | None = node.memo.get(key)
    if known is not None:
        return known
    capture_ends = [
        CaptureEnd(text, members, scanner.reached(members))
        for meaning in meanings
        for text, members in by_meaning[meaning].items()
        if _completes(lexer, text)
    ]
    if capture_ends:
        scan = scanner.without(scan, [member for each in capture_ends for member in each.members])
    scanner.account.store(node.memo, key, (scan, capture_ends), 600)
    return scan, capture_ends


def set_all_apart(
    scanner: Scanner, node: Frontier, capture: Capture, scan: Scan
) -> tuple[Scan, list[int]]:
    """The tokens of `scan` that do not reach the delimiter, and all those below `node` that do."""
    key = (scan, capture.decode, capture.pending)
    known: tuple[Scan, list[int]] | None = node.memo.get(key)
    if known is None:
        by_meaning = _capture_ends(scanner, node, capture).values()
        members = [member for texts in by_meaning for each in texts.values() for member in each]
        nodes = np.array(members, dtype=np.intp)
        tokens = [*scanner.trie.tokens_at(nodes).tolist(), *scanner.trie.tokens_below(nodes)]
        known = (scanner.without(scan, members) if members else scan, tokens)
        scanner.account.store(node.memo, key, known, 600 + 40 * len(tokens))
    return known


def _completes(lexer: LexerState, text: bytes) -> bool:
    ends: list[int] = []
    lexer.feed(text, ends)
    return len(text) in ends


def _capture_ends(
    scanner: Scanner, node: Frontier, capture: Capture
) -> dict[str, dict[bytes, list[int]]]:
    """Every way in which a token below `node` reaches the delimiter, by what it then means."""
    key = (capture.decode, capture.pending)
    known: dict[str, dict[bytes, list[int]]] | None = node.memo.get(key)
    if known is not None:
        return known
    labels, paths = scanner.trie.labels, scanner.trie.paths_to(capture.delimiter)
    found: dict[str, dict[bytes, list[int]]] = {}
    pending = [(member, b"") for member in node.array().tolist()]
    while pending:
        parent, before = pending.pop()
        for child in paths.get(parent, ()):
            text = before + labels[child : child + 1]
            pending.append((child, text))
            if labels[child] == capture.delimiter:
                meaning = capture.decode(capture.pending + text)
                if meaning is not None:
                    found.setdefault(meaning, {}).setdefault(text, []).append(child)
    scanner.account.store(node.memo, key, found, 200 + 400 * len(found))
    return found

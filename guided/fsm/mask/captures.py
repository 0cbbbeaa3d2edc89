"""Corrects the scan of a capture, for the few tokens that complete one of its special cases.

After `{"x": 1, "x`, a key may go on as any string does, but no token may close it there.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from guided.fsm.language import END, Edges, LexerState
from guided.fsm.language.captures import Capturable, Capture
from guided.fsm.language.threads import feed
from guided.fsm.mask.trace import MaskTermFields, MaskTrace
from guided.fsm.scan.scanner import Frontier, Scan, Scanner


class CaptureEnd(NamedTuple):
    """A text that ends with the delimiter, the trie nodes that it leads to, and their scan."""

    text: bytes
    members: list[int]
    scan: Scan


def may_complete(scanner: Scanner, frontier: Frontier, capture: Capture) -> bool:
    """Whether some token below `frontier` may complete a special case. Mostly none does."""
    special_cases = capture.special_cases()
    if not special_cases:
        return False
    return not _capture_ends(scanner, frontier, capture).keys().isdisjoint(special_cases)


def split_scan(
    scanner: Scanner,
    threads: Edges,
    whole: MaskTermFields,
    trace: MaskTrace | None,
    verdicts: dict[int, bool],
) -> list[MaskTermFields]:
    """One term for the default, and one for each special case that some token completes.

    `verdicts` has the tokens that were fed to `threads` by themselves, for other captures' sake.
    """
    frontier, lexer, capture, scan, is_assumed = whole
    assert isinstance(capture, Capture) and isinstance(lexer, LexerState)
    terms: list[MaskTermFields] = []
    if is_assumed:  # as in `a":1,"a"`, only the text of the first capture can settle the second
        takes_any_text = isinstance(lexer, Capturable) and lexer.takes_any_text()
        if takes_any_text and (trace is None or trace.uses_templates):
            inside, unsettled = _without_ends(scanner, frontier, capture, scan)
            terms.append((frontier, lexer, capture, inside, True))
        else:
            unsettled = scanner.trie.tokens_below(frontier.array())
        for token in unsettled:
            if token not in verdicts:
                verdicts[token] = any(feed(threads, scanner.tokens[token] or b""))
        allowed = [token for token in unsettled if verdicts[token]]
        return [
            *terms,
            (frontier, None, END, scanner.pack(allowed, []) if threads else scan, False),
        ]
    rest, capture_ends = _without_special_cases(scanner, frontier, lexer, capture, scan)
    if not capture_ends:
        return [whole]
    terms.append((frontier, lexer, capture, rest, False))
    for end in capture_ends:
        reached = capture.finish(end.text)
        if reached is not None:
            terms.append((frontier, b"", reached, end.scan, False))
    return terms


def _without_special_cases(
    scanner: Scanner, frontier: Frontier, lexer: LexerState, capture: Capture, scan: Scan
) -> tuple[Scan, list[CaptureEnd]]:
    """`scan` less the tokens that complete a special case, and those by the text that does."""
    by_meaning = _capture_ends(scanner, frontier, capture)
    meanings = by_meaning.keys() & capture.special_cases()
    key = (frontier, scan, lexer, capture.pending, frozenset(meanings))
    known: tuple[Scan, list[CaptureEnd]] | None = scanner.memo.recall(key)
    if known is not None:
        return known
    capture_ends = [
        CaptureEnd(text, members, _reached(scanner, members))
        for meaning in meanings
        for text, members in by_meaning[meaning].items()
        if lexer.completes(text)
    ]
    if capture_ends:
        scan = _without(scanner, scan, [member for each in capture_ends for member in each.members])
    scanner.memo.keep(key, (scan, capture_ends), 600)
    return scan, capture_ends


def _without_ends(
    scanner: Scanner, frontier: Frontier, capture: Capture, scan: Scan
) -> tuple[Scan, list[int]]:
    """The tokens of `scan` that stop short of the delimiter, and all that reach it."""
    key = (frontier, scan, capture.decode, capture.pending)
    known: tuple[Scan, list[int]] | None = scanner.memo.recall(key)
    if known is None:
        by_meaning = _capture_ends(scanner, frontier, capture).values()
        members = [member for texts in by_meaning for each in texts.values() for member in each]
        nodes = np.array(members, dtype=np.intp)
        tokens = [*scanner.trie.tokens_at(nodes).tolist(), *scanner.trie.tokens_below(nodes)]
        known = (_without(scanner, scan, members) if members else scan, tokens)
        scanner.memo.keep(key, known, 600 + 40 * len(tokens))
    return known


def _reached(scanner: Scanner, members: list[int]) -> Scan:
    """The scan of a lexeme that ends at the trie nodes `members`."""
    nodes = np.array(members, dtype=np.intp)
    return scanner.pack(scanner.trie.tokens_at(nodes), nodes[scanner.trie.child_counts[nodes] > 0])


def _without(scanner: Scanner, scan: Scan, members: list[int]) -> Scan:
    """`scan`, less the tokens that end at or run through the trie nodes `members`."""
    tokens = list(scanner.with_duplicates(scanner.trie.tokens_at(np.array(members)).tolist()))
    exit_ = scan.exit
    if exit_ is not None:
        exits = np.setdiff1d(exit_.array(), members)
        exit_ = scanner.frontier_of(exits) if len(exits) else None
    row = scan.row and scanner.rows.changed(scan.row, dict.fromkeys(tokens, False))
    return Scan(row, tuple(set(scan.few).difference(tokens)), exit_)


def _capture_ends(
    scanner: Scanner, frontier: Frontier, capture: Capture
) -> dict[str, dict[bytes, list[int]]]:
    """Every way in which a token below `frontier` reaches the delimiter, by what it then means."""
    key = (frontier, capture.decode, capture.pending)
    known: dict[str, dict[bytes, list[int]]] | None = scanner.memo.recall(key)
    if known is not None:
        return known
    labels, paths = scanner.trie.labels, scanner.trie.paths_to(capture.delimiter)
    found: dict[str, dict[bytes, list[int]]] = {}
    pending = [(member, b"") for member in frontier.array().tolist()]
    while pending:
        parent, before = pending.pop()
        for child in paths.get(parent, ()):
            text = before + labels[child : child + 1]
            pending.append((child, text))
            if labels[child] == capture.delimiter:
                meaning = capture.decode(capture.pending + text)
                if meaning is not None:
                    found.setdefault(meaning, {}).setdefault(text, []).append(child)
    scanner.memo.keep(key, found, 200 + 400 * len(found))
    return found

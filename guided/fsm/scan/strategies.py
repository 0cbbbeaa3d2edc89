"""The ways to make a scan. Each gives None where it does not apply, and the next is tried."""

from __future__ import annotations

from string import punctuation
from typing import TypeAlias

import numpy as np

from guided.fsm.language import LexerState
from guided.fsm.language.counted import Counted
from guided.fsm.language.hints import HasApproximations, HasParts
from guided.fsm.language.lookups import Entries
from guided.fsm.language.plain_text import PLAIN_TEXTS
from guided.fsm.language.spans import Spans
from guided.fsm.language.tables import FIRST_LIVE, TableState
from guided.fsm.language.templates import Hole
from guided.fsm.language.tokens import WholeToken
from guided.fsm.language.words import Words
from guided.fsm.scan import walk
from guided.fsm.scan.bounds import Doubts, find_doubts, settle
from guided.fsm.scan.entries import entry_tokens
from guided.fsm.scan.length_buckets import LengthBuckets
from guided.fsm.scan.scanner import AT_HOLE, MAX_FEW, NO_TOKENS, Frontier, Scan, Scanner, Strategy
from guided.fsm.scan.spans import walk_spans
from guided.fsm.scan.sweep import sweep, takes_words
from guided.fsm.scan.trie import ROOT

Lexer: TypeAlias = LexerState | bytes

# How often a scan may be put together from others, before one is made directly.
_MAX_DEPTH = 16
# More tokens than this are quicker to sweep than to read one by one.
_MAX_DOUBTFUL = 1000
_FEW_SPANS = 2
_FEW_STATES = 100
_OPENING_QUOTES = (b'"', b' "', b'{"', b'["', b'("', b':"', b',"', b'":"', b'","', b"'", b" '")
# A walk that finds more is as costly as a sweep.
_MANY_TOKENS = 100


def literal(scanner: Scanner, start: Frontier, lexer: Lexer, depth: int) -> Scan | None:
    """One text is followed through the trie."""
    if not isinstance(lexer, bytes):
        return None
    branches = start.branches or scanner.branches(start)
    return scanner.pack(*walk.follow(scanner.trie, branches, lexer))


def entries(scanner: Scanner, start: Frontier, lexer: Lexer, depth: int) -> Scan | None:
    """A lookup's scan is made from its last. It has no exit: `assemble_mask` sees to that."""
    if not isinstance(lexer, Entries):
        return None
    tokens = entry_tokens(scanner, start, lexer)
    row, few = tokens.allowed(lexer.words, scanner.rows)
    scan = Scan(row, few, None)
    scan.is_own = row is None
    return scan if row or few or tokens.crossed else NO_TOKENS


def hole(scanner: Scanner, start: Frontier, lexer: Lexer, depth: int) -> Scan | None:
    """A template's hole has no tokens, but says whether any may go on into it."""
    if not isinstance(lexer, Hole):
        return None
    is_shut = lexer.barred and not scanner.branches(start)[0].translate(None, lexer.barred)
    return NO_TOKENS if is_shut else AT_HOLE


def whole_token(scanner: Scanner, start: Frontier, lexer: Lexer, depth: int) -> Scan | None:
    """Tokens that are given by id or by name can only come from the root."""
    if not isinstance(lexer, WholeToken):
        return None
    if start is not scanner.root:
        return NO_TOKENS
    ids = {number for token in lexer.tokens for number in scanner.ids_of(token)}
    if lexer.takes_name is not None:
        ids.update(n for name, n in scanner.special.items() if lexer.takes_name(name))
    if lexer.negated:
        real = {number for number, text in enumerate(scanner.tokens) if text}
        ids = real.union(scanner.special.values()) - ids
    if len(ids) > MAX_FEW:
        return Scan(scanner.rows.of(list(ids)), (), None)
    return Scan(None, tuple(ids), None) if ids else NO_TOKENS


def words(scanner: Scanner, start: Frontier, lexer: Lexer, depth: int) -> Scan | None:
    """A sorted list of words is walked beside the trie."""
    if not isinstance(lexer, Words):
        return None
    scanner.account.spent += 60 * (lexer.stop - lexer.start)  # the memo keeps them alive
    return scanner.pack(*walk.walk_words(scanner.trie, start.array().tolist(), lexer))


def spans(scanner: Scanner, start: Frontier, lexer: Lexer, depth: int) -> Scan | None:
    """The many places of a quotation go down the trie together."""
    if not isinstance(lexer, Spans) or lexer.closer is not None:
        return None
    if lexer.table.shape[1] <= _FEW_SPANS:
        return None
    scanner.account.spent += lexer.table.nbytes  # the memo keeps them alive
    return scanner.pack(*walk_spans(scanner.trie, start.array(), lexer))


def shut(scanner: Scanner, start: Frontier, lexer: LexerState, depth: int) -> Scan | None:
    """No token can begin the lexeme here. It is not worth finding transitions to tell."""
    known = lexer.transitions
    if known is None or scanner.branches(start)[0].translate(known.table).strip(b"\0"):
        return None
    return NO_TOKENS


def uncounted(scanner: Scanner, start: Frontier, lexer: LexerState, depth: int) -> Scan | None:
    """An upper bound that no token comes near can be left out."""
    if not isinstance(lexer, Counted) or lexer.least:
        return None
    longest = scanner.trie.height[ROOT]
    if lexer.most < longest or lexer.most < longest + lexer.base.max_min_bytes():
        return None
    return scanner.scan(start, lexer.base, depth + 1)


def counted(scanner: Scanner, start: Frontier, lexer: LexerState, depth: int) -> Scan | None:
    """One sweep without the count is cut by the length of each token."""
    if not isinstance(lexer, Counted):
        return None
    memo = scanner.memo
    buckets: LengthBuckets | None = memo.recall((start, lexer.base))
    if buckets is None:
        buckets = LengthBuckets(sweep(scanner.trie, start.array(), lexer.base))
        memo.keep((start, lexer.base), buckets, buckets.cost)
        if len(buckets.lexers) <= _FEW_STATES:  # or it would keep too many objects for too long
            memo.favour((start, lexer.base))
    key = (buckets, buckets.key(lexer.least, lexer.most))
    scan: Scan | None = memo.recall(key)
    if scan is None:
        scan = scanner.pack_chosen(buckets.tokens, *buckets.cut(lexer.least, lexer.most))
        memo.keep(key, scan, 500)
        if buckets.tokens is None:  # a whole row was cut
            memo.favour(key)
    return scan


def parts(scanner: Scanner, start: Frontier, lexer: LexerState, depth: int) -> Scan | None:
    """Each head has a scan that many share, and its tail goes on from that one's exit."""
    if depth >= _MAX_DEPTH or not isinstance(lexer, HasParts) or not (pairs := lexer.parts()):
        return None
    inner, last = [], []
    for head, tail in pairs:
        scan = scanner.scan(start, head, depth + 1)
        if tail == b"":
            last.append(scan)
            continue
        inner.append(scan)
        if isinstance(tail, LexerState) and tail.accepting:
            last.append(scan)
        if isinstance(head, LexerState) and head.accepting:
            last.append(scanner.scan(start, tail, depth + 1))
        if scan.exit is not None:
            last.append(scanner.scan(scan.exit, tail, depth + 1))
    return scanner.union(inner, last)


def narrow(scanner: Scanner, start: Frontier, lexer: LexerState, depth: int) -> Scan | None:
    """The trie is walked in Python, for as long as few nodes of a level are live."""
    if isinstance(lexer, TableState):  # it would make an object for each state that it meets
        return None
    if scanner.trie.heavy_among(start.members) and takes_words(lexer):
        return None
    found = walk.walk_narrow(scanner.trie, scanner.branches(start), lexer)
    if found is None:
        return None
    if len(found[0]) > _MANY_TOKENS:
        start.scans.favour(lexer)
    return scanner.pack(*found)


def heavy_apart(scanner: Scanner, start: Frontier, lexer: LexerState, depth: int) -> Scan | None:
    """A node with much of the trie below it, such as the space, has quicker ways by itself."""
    heavy = scanner.trie.heavy_among(start.members)[:1]
    if not heavy or len(start.members) == 1 or not takes_words(lexer):
        return None
    halves = heavy, np.setdiff1d(start.array(), heavy, assume_unique=True)
    return scanner.union(
        [], [scanner.scan(scanner.frontier_of(half), lexer, depth + 1) for half in halves]
    )


def between(scanner: Scanner, start: Frontier, lexer: LexerState, depth: int) -> Scan | None:
    """The scans of a subset and a superset leave few tokens in doubt, to be read one by one."""
    if depth >= _MAX_DEPTH or not isinstance(lexer, HasApproximations):
        return None
    if (approximations := lexer.approximations()) is None:
        return None
    lower, upper = (scanner.scan(start, each, depth + 1) for each in approximations)
    sure, possible = scanner.row_of(lower), scanner.row_of(upper)
    if (sure, lower.exit) == (possible, upper.exit):
        return upper
    if start is not scanner.root:
        return None
    rows, key = scanner.rows, (lower, upper)
    doubts: Doubts | None = scanner.memo.recall(key)
    if doubts is None:
        exits = [each.exit.array() if each.exit else None for each in key]
        doubts = find_doubts(scanner.trie, rows.flags(sure), rows.flags(possible), *exits)
        scanner.memo.keep(key, doubts, 8 * sum(map(len, doubts)))
    if len(doubts.tokens) + len(doubts.exits) > _MAX_DOUBTFUL:
        return None
    inside, nodes = settle(scanner.trie, lexer, doubts)
    return Scan(rows.of(inside, sure), (), scanner.frontier_of(nodes) if len(nodes) else None)


def swept(scanner: Scanner, start: Frontier, lexer: LexerState, depth: int) -> Scan:
    """The trie is swept in NumPy, a level at a time. This always applies."""
    found = sweep(scanner.trie, start.array(), lexer)
    start.scans.favour(lexer)
    tokens, places = found.token_entries()
    scan = scanner.pack_chosen(tokens, (found.states >= FIRST_LIVE).take(places), found.exits())
    is_run = tokens is None and lexer in (lexer.transitions or lexer.expand()).targets
    if is_run and start is scanner.root and found.always_stops_when_complete():
        stays = (found.states == found.automaton.start).take(places)
        scan.self_loops = (lexer, np.packbits(stays, bitorder="little").tobytes())
        scanner.account.spent += len(places) // 8
    return scan


# The first six are for kinds of lexer state that need a way of their own. The rest are for any.
STRATEGIES: tuple[Strategy, ...] = (
    *(literal, entries, hole, whole_token, words, spans),
    *(shut, uncounted, counted, parts, narrow, heavy_apart, between, swept),
)


def scan_in_advance(scanner: Scanner) -> None:
    """What nearly every constraint needs: plain text, and the punctuation that tokens hold."""
    root = scanner.root
    starts = [root, scanner.scan(root, b" ").exit]
    for plain in PLAIN_TEXTS.values():
        if (inside := scanner.scan(root, plain).exit) is not None:
            starts.append(scanner.scan(inside, b'"').exit)
        for opening in _OPENING_QUOTES:
            quoted = scanner.scan(root, opening).exit
            if quoted is not None and (inside := scanner.scan(quoted, plain).exit) is not None:
                scanner.scan(inside, b'"')
    for start in filter(None, starts):
        for mark in punctuation:
            if (after := scanner.scan(start, mark.encode()).exit) is not None:
                scanner.labels(after)
    scanner.pin()

"""Puts a mask together from scans."""

from __future__ import annotations

from typing import cast

from guided.fsm.closings import set_apart
from guided.fsm.lexeme import Lexeme
from guided.fsm.position import Edges, Position, Reader
from guided.fsm.scanner import NO_TOKENS, Node, Scan, Scanner
from guided.fsm.state import Mask
from guided.fsm.threads import MERGE_ABOVE, coalesce, feed

# Past this many, setting bits at every fill costs more than a row of their own.
_MAX_EXTRAS = 64


def find_mask(scanner: Scanner, threads: Edges) -> Mask:
    """The tokens that `threads` allow, as a shared row and a few more ids.

    Each thread is scanned from the root. Tokens that run past its lexeme go on, as an exit trie,
    into the edges of the next position, and so on until no token is left.
    """
    rows: list[bytes] = []
    extras: list[int] = []
    # `assumed` marks a path that has gone through a reader's stand-in.
    pending: list[tuple[tuple[Node, bool], Edges]] = [((scanner.root, False), threads)]
    for done, ((node, assumed), edges) in enumerate(pending, 1):
        scans = node.scans
        for lexeme, position in edges:
            scan = scans.get(lexeme) or scanner.scan(node, lexeme)
            if scan is NO_TOKENS:
                continue
            if position.reads:
                if assumed:  # only the very text of the first reader can settle the second
                    extras += _checked_one_by_one(scanner, threads, node)
                    continue
                reader = cast(Reader, position)
                for part, reached, is_stand_in in _read(scanner, node, lexeme, reader, scan):
                    if part.row is not None:
                        rows.append(part.row)
                    extras += part.few
                    if part.exit is not None:
                        pending.append(((part.exit, is_stand_in), reached.expand()))
                continue
            if scan.row is not None:
                rows.append(scan.row)
            extras += scan.few
            if scan.exit is not None:
                pending.append(((scan.exit, assumed), position.edges or position.expand()))
        if len(pending) - done > MERGE_ABOVE:
            pending[done:] = coalesce(pending[done:])
    if len(extras) > _MAX_EXTRAS:
        rows.append(scanner.rows.of(extras))
        extras = []
    return scanner.rows.union(rows), tuple(extras)


def _read(
    scanner: Scanner, node: Node, lexeme: Lexeme | bytes, reader: Reader, scan: Scan
) -> list[tuple[Scan, Position, bool]]:
    """The parts of a reader's scan, where each leads, and whether that is the stand-in."""
    rest, closings = set_apart(scanner, node, cast(Lexeme, lexeme), reader, scan)
    parts = [(rest, reader.stand_in(), True)]
    for closing in closings:
        reached = reader.finish(closing.text)
        if reached is not None:
            parts.append((closing.scan, reached, False))
    return parts


def _checked_one_by_one(scanner: Scanner, threads: Edges, node: Node) -> list[int]:
    below = scanner.trie.tokens_below(node.array())
    allowed = [token for token in below if any(feed(threads, scanner.tokens[token] or b""))]
    return list(scanner.with_twins(allowed))

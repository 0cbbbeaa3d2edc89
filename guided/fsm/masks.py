"""Puts a mask together from scans."""

from __future__ import annotations

from typing import NamedTuple, cast

from guided.fsm.closings import set_apart
from guided.fsm.lexeme import Lexeme
from guided.fsm.position import END, Edges, Position, Reader
from guided.fsm.scanner import NO_TOKENS, Node, Scan, Scanner
from guided.fsm.state import Mask
from guided.fsm.threads import MERGE_ABOVE, coalesce, feed

# Past this many, setting bits at every fill costs more than a row of their own.
_MAX_EXTRAS = 64


class Part(NamedTuple):
    """The tokens of `scan`, which pass through `node` and stop in `lexeme`, before `position`."""

    node: Node
    lexeme: Lexeme | bytes | None  # None for tokens that had to be checked one by one
    position: Position
    scan: Scan
    is_assumed: bool  # they have gone through a reader's stand-in


def find_mask(scanner: Scanner, threads: Edges, parts: list[Part] | None = None) -> Mask:
    """The tokens that `threads` allow, as a shared row and a few more ids.

    Each thread is scanned from the root. Tokens that run past its lexeme go on, as an exit trie,
    into the edges of the next position, and so on until no token is left. If `parts` is given, it
    collects what the mask is made of.
    """
    rows: list[bytes] = []
    extras: list[int] = []
    # `assumed` marks a path that has gone through a reader's stand-in.
    pending: list[tuple[tuple[Node, bool], Edges]] = [((scanner.root, False), threads)]
    crowd = MERGE_ABOVE
    for done, ((node, assumed), edges) in enumerate(pending, 1):
        scans = node.scans
        for lexeme, position in edges:
            scan = scans.get(lexeme) or scanner.scan(node, lexeme)
            if scan is NO_TOKENS:
                continue
            if position.reads:
                for part in _read(scanner, threads, Part(node, lexeme, position, scan, assumed)):
                    _, _, reached, scan, _ = part
                    if scan.row is not None:
                        rows.append(scan.row)
                    extras += scan.few
                    if scan.exit is not None:
                        beyond = cast(Reader, reached).stand_in() if reached.reads else reached
                        pending.append(((scan.exit, reached.reads), beyond.expand()))
                    if parts is not None and (scan.row or scan.few):
                        parts.append(part)
                continue
            if scan.row is not None:
                rows.append(scan.row)
            extras += scan.few
            if scan.exit is not None:
                pending.append(((scan.exit, assumed), position.edges or position.expand()))
            if parts is not None and (scan.row or scan.few):
                parts.append(Part(node, lexeme, position, scan, assumed))
        if len(pending) - done > crowd:
            pending[done:] = coalesce(pending[done:])
            crowd = max(MERGE_ABOVE, 2 * (len(pending) - done))
    if len(extras) > _MAX_EXTRAS:
        rows.append(scanner.rows.of(extras))
        extras = []
    return scanner.rows.union(rows), tuple(extras)


def _read(scanner: Scanner, threads: Edges, whole: Part) -> list[Part]:
    """Split the scan of a reader: the texts that it awaits lead somewhere of their own."""
    node, lexeme, reader, scan, is_assumed = whole
    if is_assumed:  # only the very text of the first reader can settle the second
        below = scanner.trie.tokens_below(node.array())
        allowed = [token for token in below if any(feed(threads, scanner.tokens[token] or b""))]
        return [Part(node, None, END, scanner.pack(allowed, []), False)]
    rest, closings = set_apart(scanner, node, cast(Lexeme, lexeme), cast(Reader, reader), scan)
    parts = [whole._replace(scan=rest) if closings else whole]
    for closing in closings:
        reached = cast(Reader, reader).finish(closing.text)
        if reached is not None:
            parts.append(Part(node, b"", reached, closing.scan, False))
    return parts

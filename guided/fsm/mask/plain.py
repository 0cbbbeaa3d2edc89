"""How a mask is made, with nothing added for speed. Tests hold `assemble.py` equal to it."""

from __future__ import annotations

from guided.fsm.language import Edges
from guided.fsm.language.captures import Capture
from guided.fsm.language.threads import feed
from guided.fsm.scan.scanner import Scanner


def plain_mask(scanner: Scanner, threads: Edges) -> set[int]:
    """The tokens that may come next, end-of-sequence aside."""
    allowed: set[int] = set()
    pending = [(scanner.root, threads)]
    while pending:
        frontier, edges = pending.pop()
        for lexer, parser in edges:
            if isinstance(
                parser, Capture
            ):  # what follows depends on the text, so try each token by itself
                tokens = scanner.with_duplicates(scanner.trie.tokens_below(frontier.array()))
                allowed.update(t for t in tokens if any(feed(threads, scanner.tokens[t] or b"")))
                continue
            scan = scanner.scan(frontier, lexer)
            allowed.update(scanner.rows.tokens(scanner.row_of(scan)))
            if scan.exit is not None:
                pending.append((scan.exit, parser.expand()))
    return allowed

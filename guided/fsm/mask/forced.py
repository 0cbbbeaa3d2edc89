"""What must come next, so that a model need not be asked for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import islice

from guided.fsm.language import Edges
from guided.fsm.language.captures import Capture
from guided.fsm.language.threads import feed
from guided.fsm.language.tokens import WholeToken
from guided.fsm.mask.assemble import assemble_mask
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.trie import ROOT, Trie

# A longer run is given a piece at a time.
MAX_FORCED_BYTES = 1024
Encode = Callable[[str], Iterable[int]]
_THREE_DIGITS = re.compile(rb"([0-9]{1,3})")


def forced_text(threads: Edges, can_end: bool, most: int = MAX_FORCED_BYTES) -> tuple[bytes, Edges]:
    """The bytes that every way on begins with, and the threads after them."""
    text = b""
    while not can_end and len(text) < most and (more := _forced_step(threads)):
        more = more[: most - len(text)]
        text += more
        threads, can_end = feed(threads, more)
    return text, threads


def _forced_step(threads: Edges) -> bytes:
    if len(threads) == 1 and isinstance(literal := threads[0][0], bytes):
        return literal
    choices: set[int] = set()
    for lexer, parser in threads:
        if isinstance(lexer, WholeToken):
            return b""
        if isinstance(lexer, bytes):
            choices.add(lexer[0])
            continue
        table, targets = lexer.transitions or lexer.expand()
        allowed = (byte for byte, move in enumerate(table) if move and targets[move] is not None)
        own = list(islice(allowed, 3))  # More would force nothing either.
        if (
            isinstance(parser, Capture) and len(own) == 2
        ):  # one may be a delimiter that the capture refuses
            own = [byte for byte in own if any(feed(((lexer, parser),), bytes([byte])))]
        choices.update(own)
        if len(choices) > 1:
            break
    return bytes(choices) if len(choices) == 1 else b""


def settled_length(scanner: Scanner, text: bytes, threads: Edges) -> int:
    """How much of `text` comes before any allowed token that could run on past its end."""
    trie = scanner.trie
    for start in range(max(len(text) - int(trie.heights[ROOT]), 0), len(text)):
        if (node := trie.find(text[start:])) >= 0 and trie.heights[node]:
            pieces = assemble_mask(scanner, threads, None, (scanner.frontier_of([node]), False))
            (row, extras), _ = scanner.rows.combine(pieces)
            if extras or row != scanner.rows.empty:
                return start
    return len(text)


def merged_tokens(scanner: Scanner, text: bytes) -> list[int]:
    """Byte-pair encoding, in which the lower id merges first, as in nearly every vocabulary.

    It stops where a byte is no token.
    """
    trie = scanner.trie
    # Tokenizers that have every number of three digits and none of four cut numbers into threes.
    has_threes = all(trie.find(b"%03d" % number) >= 0 for number in range(1, 1000, 111))
    cuts_numbers = has_threes and trie.find(b"2000") < 0
    words = _THREE_DIGITS.split(text) if cuts_numbers else [text]
    unmerged = len(scanner.tokens)
    tokens = [token for word in words for token in _merged(trie, word, unmerged)]
    return tokens[: tokens.index(unmerged)] if unmerged in tokens else tokens


def _merged(trie: Trie, text: bytes, unmerged: int) -> list[int]:
    def rank(piece: bytes) -> int:
        node = trie.find(piece)
        return trie.token[node] if node >= 0 and trie.token[node] >= 0 else unmerged

    pieces = [text[start : start + 1] for start in range(len(text))]
    ranks = [rank(text[start : start + 2]) for start in range(len(text) - 1)]
    while ranks and (best := min(ranks)) < unmerged:
        place = ranks.index(best)
        pieces[place : place + 2] = [pieces[place] + pieces[place + 1]]
        del ranks[place]
        for near in range(max(place - 1, 0), min(place + 1, len(ranks))):
            ranks[near] = rank(pieces[near] + pieces[near + 1])
    return [rank(piece) for piece in pieces]

"""Prices all the tokens of a term at once, where thousands would each need a completion.

Each token gets a *witness*: the place of a quotation, or the word of a list, that it is priced by.
That one's completion is written out only if the matcher comes to dictate it.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from guided.fsm.budget.builder import FEW_VALUES, NOTHING_LEFT, Completion
from guided.fsm.budget.completions import NO_TEXTS, Completions
from guided.fsm.budget.token_counts import (
    IS_MARK,
    UNSPELT,
    Words,
    count_between,
    item_counts,
    words_of,
)
from guided.fsm.language import LexerState, ParserState
from guided.fsm.language.captures import Capture
from guided.fsm.language.lengths import best_step
from guided.fsm.language.listings import ListedDestinations, ListedWord
from guided.fsm.language.lookups import Lookup
from guided.fsm.language.spans import Escape, Spans
from guided.fsm.language.states import Prefixed
from guided.fsm.mask.trace import MaskTerm
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.spans import Descent, descend
from guided.fsm.scan.trie import Indices, Trie
from guided.fsm.state import TokenTable

_WITNESS_BITS = 31
# Completions are written out up to this much work, in bytes. Each takes so much besides its own.
_MAX_WRITTEN = 2500
_PER_COMPLETION = 30


class TokenCosts(NamedTuple):
    tokens: Indices  # as the trie has them
    costs: NDArray[np.float64]
    # For each, a word's number twice, or the offsets of what is left of a span. The few tokens
    # with a quote or an escape have -1, and a completion of their own.
    witnesses: Indices


def is_priced_in_bulk(term: MaskTerm) -> bool:
    return isinstance(term.parser, Lookup) or _spans_of(term) is not None


def _spans_of(term: MaskTerm) -> Spans | Escape | None:
    lexer = term.lexer.rest if isinstance(term.lexer, Prefixed) else term.lexer
    return lexer if isinstance(lexer, (Spans, Escape)) else None


def without_repeats(terms: list[MaskTerm]) -> list[MaskTerm]:
    """A word that some token runs past has a term of its own, besides that of its lookup."""
    covered: dict[object, int] = {}
    for frontier, _, parser, _, _ in terms:
        if isinstance(parser, Lookup):
            key = frontier, parser.destinations
            covered[key] = covered.get(key, 0) | parser.entries.words
    return [
        term
        for term in terms
        if not isinstance(word := term.parser, ListedWord)
        or not covered.get((term.frontier, word.destinations), 0) >> word.number & 1
    ]


class _Least:
    """Collects the least measure that each token has, and the witness of that."""

    def __init__(self) -> None:
        self._found = [(np.zeros(0, np.intp), np.zeros(0, np.int64))]

    def add(self, descent: Descent, measures: Indices, witnesses: Indices) -> None:
        self._found.append(descent.least(measures << _WITNESS_BITS | witnesses))

    def result(self) -> tuple[Indices, Indices, Indices]:
        """A token that has passed through two nodes of a frontier comes twice."""
        tokens, keys = map(np.concatenate, zip(*self._found, strict=True))
        order = np.lexsort((keys, tokens))
        tokens, keys = tokens.take(order), keys.take(order)
        is_first = np.diff(tokens, prepend=-1) > 0
        keys = keys[is_first]
        return tokens[is_first], keys >> _WITNESS_BITS, keys & (1 << _WITNESS_BITS) - 1


def _suffixes(scanner: Scanner, term: MaskTerm, token: int) -> Iterator[bytes]:
    """What the token reads below the term's frontier."""
    trie, text = scanner.trie, scanner.tokens[token] or b""
    node, members = int(trie.node_array[token]), term.frontier.members
    for start in reversed(range(len(text))):
        node = trie.parent[node]
        if node in members:
            yield text[start:]


class BulkCosts:
    def __init__(self, table: TokenTable, completions: Completions) -> None:
        self._table = table
        self._completions = completions

    def of(self, scanner: Scanner, term: MaskTerm) -> TokenCosts | None:
        """None if the term is to be priced by its groups."""
        if isinstance(term.parser, Lookup):
            return self._of_words(scanner, term, term.parser)
        spans = _spans_of(term)
        if spans is None or term.is_assumed or not self._table.has_common_bytes:
            return None
        if not self._table.single_bytes.issuperset(spans.document.used_bytes):
            return None
        return self._of_spans(scanner, term, spans)

    def promised_after(
        self, scanner: Scanner, term: MaskTerm, bulk: TokenCosts, token: int
    ) -> Iterator[Completion]:
        """The completions that the cost of `token` rests on."""
        trie, completions, parser = scanner.trie, self._completions, term.parser
        is_own = bulk.tokens == trie.token[trie.node_array[token]]
        for (start, stop), read in product(bulk.witnesses[is_own], _suffixes(scanner, term, token)):
            if isinstance(parser, Lookup):
                ((whole, then),) = parser.plain_edges([int(start)])
                if cast(bytes, whole).startswith(read):
                    yield completions.from_thread((cast(bytes, whole)[len(read) :], then))
                continue
            spans = cast(Spans, _spans_of(term))
            rest = spans.document.data[start:stop] + spans.ending
            text = rest if start >= 0 else b"".join(_own_rest(term, read) or ())
            if not cast(LexerState, term.lexer).completes(read + text):
                continue
            if not isinstance(parser, Capture):
                yield completions.builder.before(text, completions.completion_from(parser))
            elif (reached := parser.finish(read + text)) is not None:
                for avoided in NO_TEXTS, completions.from_state(parser.default()).texts:
                    later = completions.from_state(reached, avoided).completion
                    yield completions.builder.before(text, later)

    def _of_words(self, scanner: Scanner, term: MaskTerm, lookup: Lookup) -> TokenCosts:
        destinations = cast(ListedDestinations, lookup.destinations)
        listing, entries = destinations.listing, lookup.entries
        words = words_of(self._table.scanner.trie, listing)
        packed = entries.words.to_bytes(len(listing.texts) // 8 + 1, "little")
        (numbers,) = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little").nonzero()
        afters = self._after_words(destinations, words, numbers)
        offsets = words.starts.take(numbers) + entries.depth
        descent, least = Descent(scanner.trie, term.frontier.array(), len(numbers)), _Least()
        is_open = np.ones(len(numbers), np.bool_)
        while len(numbers):
            kept = descent.step(words.data.take(offsets, mode="clip"), is_open)
            numbers, offsets = numbers.take(kept), offsets.take(kept) + 1
            left = words.stops.take(numbers) - offsets
            is_open = left > 0
            columns = np.where(left > 1, 1 + words.tail_numbers.take(numbers), left)
            costs = words.counts.take(offsets, mode="clip") * is_open + afters[numbers, columns]
            least.add(descent, np.minimum(costs, UNSPELT), numbers)
        tokens, costs, numbers = least.result()
        return TokenCosts(
            tokens, np.where(costs < UNSPELT, costs, math.inf), np.c_[numbers, numbers]
        )

    def _after_words(
        self, destinations: ListedDestinations, words: Words, numbers: Indices
    ) -> Indices:
        """For each word of `numbers`, the tokens after it, and those from each of the tails on."""
        completions, listing = self._completions, destinations.listing
        builder, shared = completions.builder, destinations.farthest()
        later, owed = completions.from_state(shared).completion, completions.owed_by(shared)

        def counts(completion: Completion) -> list[float]:
            ways = [builder.before(tail, completion) for tail in (b"", *words.tails)]
            return [min(way.count, UNSPELT) for way in ways]

        costs = np.tile(np.array(counts(later), np.intp), (len(listing.texts), 1))
        owed = owed if owed and owed.listing is listing and not owed.is_ranked else None
        if owed and FEW_VALUES < owed.count < len(owed.free):
            # A value that the shared completion has taken is replaced there by the next in line.
            taken = owed.free[: owed.count]
            own = item_counts(self._table.scanner.trie, owed).take(taken)
            end = completions.from_state(owed.then).completion
            last = builder.last_value(owed, owed.free[owed.count], end)
            head = counts(builder.before_values_begin(owed, NOTHING_LEFT))
            costs[taken] = (own.sum() - own + int(min(last.count, UNSPELT)))[:, None] + head
            costs = costs.take(listing.first_words, axis=0)
        else:
            is_taken = listing.spells(destinations.values_in(builder.text(later)))
            for number in numbers[is_taken.take(numbers)].tolist():
                costs[number] = counts(completions.completion_from(destinations.after_word(number)))
        return costs

    def _of_spans(
        self, scanner: Scanner, term: MaskTerm, spans: Spans | Escape
    ) -> TokenCosts | None:
        trie, parser = scanner.trie, term.parser
        cases = parser.special_cases() if isinstance(parser, Capture) else ()
        tokens, lengths, starts = _nearest_ends(trie, term, spans, cases)
        flags = scanner.rows.flags(scanner.row_of(term.scan))
        count = np.count_nonzero(flags)
        each_own = _PER_COMPLETION + spans.shortest()
        if (
            lengths.sum() + len(tokens) * _PER_COMPLETION + (count - len(tokens)) * each_own
            <= _MAX_WRITTEN
        ):
            if not cases:
                return None
            tokens = lengths = starts = tokens[:0]  # groups would be priced for the worst case
        flags[tokens] = False
        others = sorted({trie.token[node] for node in trie.node_array[flags.nonzero()].tolist()})
        builder, afters = self._completions.builder, self._afters(parser)
        own_costs, long_rests = np.full(len(others), math.inf), []
        allowance = _MAX_WRITTEN // 4 if len(tokens) else _MAX_WRITTEN
        for place, token in enumerate(others):
            for escape, text in _own_rests(scanner, term, token):
                if len(inner := text.removesuffix(spans.ending)) > allowance:
                    start = spans.document.data.find(inner)
                    long_rests.append((place, len(escape), start, start + len(inner)))
                    continue
                allowance -= len(inner)
                cost = max(builder.before(escape + text, each).count for each in afters)
                own_costs[place] = min(own_costs[place], cost)
        places, escapes, *bounds = np.array(long_rests, np.intp).reshape(-1, 4).T
        witnesses = np.c_[starts, starts + lengths]
        firsts, stops = np.concatenate((witnesses.T, bounds), axis=1)
        costs = self._stretch_costs(spans, firsts, stops, afters)
        np.minimum.at(own_costs, places, costs[len(tokens) :] + escapes)
        return TokenCosts(
            np.concatenate((tokens, np.array(others, np.intp))),
            np.concatenate((costs[: len(tokens)], own_costs)),
            np.concatenate((witnesses, np.full((len(others), 2), -1))),
        )

    def _stretch_costs(
        self, spans: Spans | Escape, starts: Indices, stops: Indices, afters: list[Completion]
    ) -> NDArray[np.float64]:
        """A mark at the end of a stretch is counted with what follows it, as `."` is one token."""
        builder, document = self._completions.builder, spans.document
        lasts = document.array.take(stops - 1)
        marks = lasts * (IS_MARK.take(lasts) & (starts < stops))
        by_mark = np.zeros(256)
        for mark in np.flatnonzero(np.bincount(marks)).tolist():
            tail = bytes([mark] if mark else []) + spans.ending
            by_mark[mark] = max(builder.before(tail, each).count for each in afters)
        counts = count_between(self._table.scanner.trie, document, starts, stops - (marks > 0))
        return counts + by_mark.take(marks)

    def _afters(self, parser: ParserState) -> list[Completion]:
        if isinstance(parser, Capture):
            return list(self._completions.from_default(parser.default()))
        return [self._completions.completion_from(parser)]


def _nearest_ends(
    trie: Trie, term: MaskTerm, spans: Spans | Escape, refused: Collection[str]
) -> tuple[Indices, Indices, Indices]:
    """The tokens with no quote or escape, the fewest bytes after each, and their offset."""
    least, document, nodes = _Least(), spans.document, term.frontier.array()
    if isinstance(spans, Escape):
        return least.result()
    if isinstance(term.lexer, Prefixed):
        nodes, _ = trie.children(nodes)
        nodes = nodes[trie.label_array.take(nodes) == term.lexer.byte]
    table = spans.table
    if refused:
        begun = cast(Capture, term.parser).pending
        spelt = [text for each in refused for text in document.spell(each)]
        table = spans.beyond([text[len(begun) :] for text in spelt if text.startswith(begun)])
    descent = Descent(trie, nodes, table.shape[1])
    for columns in descend(descent, document, table):
        offsets = document.offsets.take(columns[0]).astype(np.intp)
        least.add(descent, document.offsets.take(columns[1]) - offsets, offsets)
    return least.result()


def _own_rests(scanner: Scanner, term: MaskTerm, token: int) -> list[tuple[bytes, bytes]]:
    """For a token of the term. One that plainly ends the lexeme is not read again."""
    reads, closer = list(_suffixes(scanner, term, token)), cast(Spans, _spans_of(term)).ending
    if len(reads) == 1 and len(read := reads[0]) > 1 and read[-1:] == closer and b"\\" not in read:
        return [(b"", b"")]
    return list(filter(None, [_own_rest(term, read) for read in reads]))


def _own_rest(term: MaskTerm, read: bytes) -> tuple[bytes, bytes] | None:
    """A short end after `read` that is no special case: the rest of any escape, and the others."""
    (rest, ends), escape = cast(LexerState, term.lexer).feed(read), b""
    if not isinstance(rest, LexerState):
        return (b"", b"") if len(read) in ends else None
    while not isinstance(rest, Spans):
        byte, rest = best_step(rest)
        escape += bytes([byte])
    capture = term.parser if isinstance(term.parser, Capture) else None
    for text in rest.texts():
        meaning = capture and capture.decode(capture.pending + read + escape + text)
        if capture is None or meaning not in capture.special_cases():
            return escape, text
    return None

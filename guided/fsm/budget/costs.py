"""How many more tokens an output needs, after each token of a term of a mask."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple, cast

from guided.fsm.budget.builder import NO_WAY, NOTHING_LEFT, Completion, shorter
from guided.fsm.budget.bulk import is_priced_in_bulk
from guided.fsm.budget.completions import Completions, distinct_texts
from guided.fsm.language import Edges, LexerState, ParserState
from guided.fsm.language.captures import Capture, default_of, fresh_texts
from guided.fsm.language.counted import Counted
from guided.fsm.language.lengths import MAX_LENGTH, Distances, is_sure, length_of
from guided.fsm.language.lookups import without_lookups
from guided.fsm.language.measures import MAX_CHARACTER_BYTES, HasLength
from guided.fsm.language.threads import feed
from guided.fsm.language.tokens import WholeToken
from guided.fsm.mask.assemble import assemble_mask
from guided.fsm.mask.trace import MaskTerm, MaskTrace
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.token_groups import Group, TokensByState, tokens_by_state
from guided.fsm.state import TokenTable

# Of the threads that look nearest to the end, this many have their completions written out.
_TRIED_THREADS = 3


class GroupCosts(NamedTuple):
    grouped: TokensByState
    costs: list[float]  # for each of its groups


class CompletionCosts:
    """Three answers, each closer and dearer than the last. All rest on a known completion."""

    def __init__(self, table: TokenTable, distances: Distances, completions: Completions) -> None:
        self._table = table
        self._distances = distances
        self._completions = completions

    def of_trace(self, scanner: Scanner, trace: MaskTrace) -> float:
        """A bound in bytes for a whole mask."""
        most = -math.inf
        distances, memo = self._distances.known, scanner.memo
        if trace.terms and not self._table.has_common_bytes:
            return math.inf
        # Backwards, since a distance is quickest to find when the next one is known.
        for term in reversed(trace.terms):
            _, lexer, parser, scan, _ = term
            if type(lexer) is bytes:
                reach = length_of(lexer[1:])
            elif isinstance(parser, Capture):
                reach = self._reach(scanner, MaskTerm._make(term))
                parser = parser.default()
            elif (known := memo.recall((scan, lexer))) is not None:
                reach = known
            else:
                reach = self._reach(scanner, MaskTerm._make(term))
                memo.keep((scan, lexer), reach, 200)
            cost = reach + (distances.get(parser) or self._distances.of(parser))
            if cost % 1 != 0:
                return math.inf
            if cost > most:
                most = cost
        for template_mask, (template, beyond) in trace.template_masks:
            if (within := memo.recall(template_mask)) is None:  # as far as the nearest hole
                inner = MaskTrace(uses_templates=False)
                assemble_mask(scanner, template.parser.expand(), inner, template_mask.arrival)
                within = memo.keep(template_mask, self.of_trace(scanner, inner), 200)
            for parser in beyond if within >= 0 else ():
                cost = within + self._distances.of(parser)
                if cost % 1 != 0:
                    return math.inf
                if cost > most:
                    most = cost
        return most if most <= MAX_LENGTH else math.inf

    def in_bytes(self, scanner: Scanner, term: MaskTerm) -> float:
        """A bound for the whole term that takes a token for each byte, and writes nothing out."""
        bound = self._reach(scanner, term) + self._distances.of(default_of(term.parser))
        return bound if is_sure(bound) else math.inf

    def in_tokens(self, scanner: Scanner, term: MaskTerm) -> float:
        """A bound for the whole term that counts the tokens beyond its lexeme."""
        reach = self._reach(scanner, term)
        return (
            reach + max(completion.count for completion in self._completions_after(term))
            if is_sure(reach)
            else math.inf
        )

    def _reach(self, scanner: Scanner, term: MaskTerm) -> float:
        """The most bytes that the term's lexeme may need after any of its tokens."""
        lexer = term.lexer
        if lexer is None or not self._table.has_common_bytes:
            return math.inf
        if isinstance(lexer, bytes):
            return length_of(lexer[1:])
        if isinstance(lexer, WholeToken):
            return 0
        if isinstance(term.parser, Capture) and (reach := fresh_texts(lexer).reach) < math.inf:
            return reach + MAX_CHARACTER_BYTES  # the rest of a character, and the delimiter
        reach = lexer.max_min_bytes() if isinstance(lexer, HasLength) else math.inf
        if isinstance(term.parser, Capture) and (special_cases := term.parser.special_cases()):
            return reach + MAX_CHARACTER_BYTES * (1 + max(map(len, special_cases)))
        if reach < math.inf or is_priced_in_bulk(term):
            return reach
        key = (
            CompletionCosts,
            term.frontier,
            _uncounted(lexer),
            isinstance(term.parser, Capture) and lexer,
        )
        known = scanner.memo.recall(key)
        if known is None:
            lengths = [length_of(rest) for rest, _ in _rests(scanner, term)[1] if rest is not None]
            known = max(lengths, default=0) if all(map(is_sure, lengths)) else math.inf
            scanner.memo.keep(key, known, 200)
        return cast(float, known)

    def by_group(self, scanner: Scanner, term: MaskTerm) -> GroupCosts:
        grouped, rests = _rests(scanner, term)
        costs = [
            math.inf if rest is None else self._after_group(scanner, term, rest, group)
            for rest, group in rests
        ]
        return GroupCosts(grouped, costs)

    def _after_group(
        self, scanner: Scanner, term: MaskTerm, rest: LexerState | bytes, group: Group
    ) -> float:
        parser, builder = term.parser, self._completions.builder
        if not isinstance(parser, Capture) and not term.is_assumed:
            return self._completions.from_thread((rest, parser)).count
        if length_of(rest) > MAX_LENGTH:
            return math.inf
        spare: float = 0
        if isinstance(parser, Capture) and length_of(rest) and parser.special_cases():
            capture = parser
            within = _within(capture, term, scanner.tokens[group.tokens[0]] or b"", group)
            spare = self._spare_bytes(cast(LexerState, rest), within, len(capture.special_cases()))
            rest = bytes([capture.delimiter])
        return spare + max(
            builder.before(rest, completion).count for completion in self._completions_after(term)
        )

    def _spare_bytes(self, lexer: LexerState, capture: Capture, special_cases: int) -> float:
        """Enough to get past the special cases: of one text more, not all can be special."""
        scanner = self._table.scanner
        key = (
            distinct_texts,
            lexer,
            capture.decode,
            len(capture.pending),
            special_cases.bit_length(),
        )
        known = scanner.memo.recall(key)
        if known is None:
            texts = distinct_texts(lexer, capture, self._table.single_bytes)
            enough = islice(texts, 1 << special_cases.bit_length())
            known = max((len(text) - 1 for text, _ in enough), default=math.inf)
            scanner.memo.keep(key, known, 250)
        return cast(float, known)

    def _completions_after(self, term: MaskTerm) -> Iterator[Completion]:
        if isinstance(term.parser, Capture):
            return self._completions.from_default(term.parser.default())
        if term.is_assumed:
            return self._completions.from_default(term.parser)
        return iter([self._completions.completion_from(term.parser)])

    def after_text(self, threads: Edges, text: bytes) -> Completion:
        """A good way to finish after one very text, which holds even in a capture."""
        threads, can_end = feed(threads, text) if text else (threads, False)
        if can_end:
            return NOTHING_LEFT
        threads = without_lookups(threads, only_nearest=self._table.spells_everything)
        estimates = [self._estimate(*thread) for thread in threads]
        order = sorted(range(len(threads)), key=estimates.__getitem__)
        best_sure = next((number for number in order if is_sure(estimates[number])), None)
        best = NO_WAY
        for rank, number in enumerate(order):
            if rank < _TRIED_THREADS or number == best_sure or best.count == math.inf:
                best = shorter(best, self._completions.from_thread(threads[number]))
        return best

    def _estimate(self, lexer: LexerState | bytes, parser: ParserState) -> float:
        length, then = self._distances.measure(lexer, parser)
        return length + self._distances.of(then)

    def promised_after(
        self, scanner: Scanner, term: MaskTerm, threads: Edges, token: int
    ) -> Iterator[Completion]:
        """The completions that the answers for `token` rest on."""
        text = scanner.tokens[token] or b""
        if term.lexer is None:
            yield self.after_text(threads, text)
        elif isinstance(term.parser, Capture) or term.is_assumed:
            avoided = self._completions.from_state(default_of(term.parser)).texts
            for left, can_end in (feed((thread,), text) for thread in threads):
                left = without_lookups(left)
                yield from [NOTHING_LEFT] * can_end
                yield from (self._completions.from_thread(each) for each in left)
                yield from (self._completions.from_thread(each, avoided) for each in left)
                yield from self._by_default(term, left)
        else:
            for rest, group in _rests(scanner, term)[1]:
                if rest is not None and token in group.tokens:
                    yield self._completions.from_thread((rest, term.parser))

    def _by_default(self, term: MaskTerm, threads: Edges) -> Iterator[Completion]:
        """The default's completions that finish `threads`, whose own may go a longer way."""
        completions, builder = self._completions, self._completions.builder
        ways: list[tuple[LexerState | bytes, Edges]] = [(b"", threads)]
        ways += [(step[0], (each,)) for each in threads if (step := completions.cross_rest(each))]
        for (piece, fed), later in product(ways, self._completions_after(term)):
            completion = builder.before(piece, later)
            if (text := builder.text(completion)) and feed(fed, text)[1]:
                yield completion


def _uncounted(lexer: LexerState | bytes) -> LexerState | bytes:
    """An upper bound on the count takes tokens away, but makes no completion longer."""
    return lexer.base if isinstance(lexer, Counted) and lexer.least == 0 else lexer


def _rests(
    scanner: Scanner, term: MaskTerm
) -> tuple[TokensByState, list[tuple[LexerState | bytes | None, Group]]]:
    """Groups that cover the term's tokens, and perhaps more, with what each leaves."""
    lexer = term.lexer
    if not lexer or isinstance(lexer, WholeToken):
        grouped = TokensByState.of_whole(scanner, term.scan)
    elif isinstance(lexer, Counted) and (lexer.least or isinstance(term.parser, Capture)):
        grouped = tokens_by_state(scanner, term.frontier, lexer.base, counting=True)
        return grouped, [
            (lexer.after(cast(LexerState, group.rest), group.characters), group)
            for group in grouped.groups
        ]
    else:
        grouped = tokens_by_state(scanner, term.frontier, _uncounted(lexer))
    return grouped, [(group.rest, group) for group in grouped.groups]


def _within(capture: Capture, term: MaskTerm, token: bytes, group: Group) -> Capture:
    """The capture after a token of the group. All are at the same point of a character."""
    lexer = term.lexer.base if isinstance(term.lexer, Counted) else cast(LexerState, term.lexer)
    for start in range(len(token)):
        if lexer.feed(token[start:])[0] is group.rest:
            return cast(Capture, capture.read(token[start:]))
    return capture

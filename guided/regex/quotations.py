"""The quotations from a text, as a term and as lexer states."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import UNBOUNDED, LexerState
from guided.fsm.language.spans import Columns, Numbers, Spans, unspent
from guided.regex import terms
from guided.regex.charset import CharSet
from guided.regex.encodings import JSON_STRING, PLAIN_JSON_STRING, UTF8, Encoding
from guided.regex.kinds import ANY_TEXT, AutomatonState, Both, Chars, Repeat, Term
from guided.regex.quoted_text import QuotedText, Spelling
from guided.regex.runs import Runs, find_runs
from guided.util.memo import STATES, CacheAccount

# The keys of an object may each bring a pattern of their own.
_MAX_PATTERNS = 32


class Source:
    """A text, with the quotations that have been asked for."""

    def __init__(self, chunks: Sequence[str]) -> None:
        self._quoted = QuotedText(chunks)
        self.text = self._quoted.text
        self._runs: dict[Term, Runs | None] = {}
        self._quotes: dict[tuple[Term, int, int], Quotes | None] = {}

    @cached_property
    def alphabet(self) -> tuple[Term, ...]:
        return tuple(map(terms.literal, set(self.text)))

    def quotes(self, pattern: Term, least: int, most: int) -> Quotes | None:
        """Those that match and have `least` to `most` characters. None if that is too much work."""
        key = (pattern, least, most)
        if (known := self._quotes.get(key)) is None:
            if len(self._quotes) > _MAX_PATTERNS:
                self._runs, self._quotes = {}, {}
            by_pattern, quoted = self._runs, self._quoted
            if pattern not in by_pattern:
                by_pattern[pattern] = find_runs(pattern, quoted.code_points, quoted.cuts)
            runs = by_pattern[pattern]
            known = runs and Quotes(quoted, runs, quoted.starts(runs, least, most))
            self._quotes[key] = known
        return known


class _Occurrences(NamedTuple):
    """Where one quotation ends, among the columns of a lexer state."""

    columns: NDArray[np.intp]
    ends: Numbers
    later_ends: Numbers
    is_final: bool  # no other quotation begins with it


class Quotes:
    """Some of the quotations from a text."""

    def __init__(self, text: QuotedText, runs: Runs, starts: Columns) -> None:
        self._text, self._runs, self._starts = text, runs, starts
        self.is_empty = not starts.size
        self._lexers: dict[Spelling, Spans] = {}
        self._account = CacheAccount(STATES)
        self._found: dict[str, _Occurrences] = {}
        self._without: dict[frozenset[str], Spans] = {}

    def lexer(self, spelling: Spelling) -> Spans:
        """A JSON string has its closing quote."""
        return self._lexers.get(spelling) or self._lexers.setdefault(
            spelling, self._text.lexer(self._runs, self._starts, spelling)
        )

    def shortest(self, count: int) -> list[str]:
        """That many, or all of them, by their bytes in JSON."""
        texts = () if self.is_empty else islice(self.lexer(Spelling.JSON).texts(), count)
        return [json.loads('"' + text.decode()) for text in texts]

    def without_dead_ends(self, refused: Iterable[str]) -> Spans | None:
        """As in `finite.py`, for a JSON string. None if there are no such dead ends."""
        found = {text: self._found.get(text) or self._find(text) for text in refused}
        if not (final := [text for text, each in found.items() if each.is_final]):
            return None
        going_on = [text for text, each in found.items() if not each.is_final]
        key = frozenset(final + [t for t in going_on if any(f.startswith(t) for f in final)])
        if (known := self._without.get(key)) is not None:
            return known
        whole = self.lexer(Spelling.JSON)
        table = whole.table.copy()
        for text in sorted(key, key=len, reverse=True):
            columns, ends, later_ends, _ = found[text]
            lasts = table[2].take(columns)
            table[2, columns] = np.where(later_ends > lasts, np.minimum(ends - 1, lasts), lasts)
        lexer = Spans(whole.document, unspent(table), whole.closer)
        return self._account.store(self._without, key, lexer, 300 + table.nbytes)

    def _find(self, text: str) -> _Occurrences:
        whole = self.lexer(Spelling.JSON)
        document = whole.document
        (spelt,) = document.spell(text)
        columns = document.starting_with(whole.table, spelt)
        table = whole.table.take(columns, axis=1)
        table[1] = ends = document.ends_from(table, len(spelt))
        is_own = (document.lengths(table) == len(spelt)) & (ends <= table[2])
        later_ends = document.ends_from(table, len(spelt) + 1)
        is_final = bool(is_own.any() and (later_ends > table[2]).all())
        found = _Occurrences(columns[is_own], ends[is_own], later_ends[is_own], is_final)
        return self._account.store(self._found, text, found, 600 + len(text) + 16 * len(columns))


def quotes_of(term: Term, least: int = 0, most: int = UNBOUNDED) -> Quotes | None:
    """If `term` is the quotations from one text that match some patterns: those of that length."""
    if not isinstance(term, (Both, Quotation)):
        return None
    operands = term.operands if isinstance(term, Both) else (term,)
    quotations = [each for each in operands if isinstance(each, Quotation)]
    if len(quotations) != 1 or not quotations[0].is_whole:
        return None
    patterns = []
    for operand in operands:
        if operand is not quotations[0]:
            if (uncounted := _uncounted(operand)) is not None:
                least, most = max(least, operand.shortest), min(most, operand.longest)
            patterns.append(uncounted or operand)
    return quotations[0].source.quotes(terms.both(*patterns), least, most)


def quotation_lexer(term: Term, encoding: Encoding, least: int, most: int) -> Spans | None:
    """As `text_lexer`, if `term` is such quotations."""
    if encoding not in (UTF8, JSON_STRING, PLAIN_JSON_STRING):
        return None
    if (quotes := quotes_of(term, least, most)) is None:
        return None
    in_json = Spelling.DUMPS if isinstance(term, Quotation) else Spelling.JSON
    return quotes.lexer(Spelling.UTF8 if encoding == UTF8 else in_json)


def _uncounted(term: Term) -> Term | None:
    """`a.{5,90}b` as `a.*b`, if its own lengths then say the rest. A count multiplies the runs."""
    factors = terms.factors(term)
    counted = [n for n, factor in enumerate(factors) if isinstance(factor, Repeat)]
    varying = [n for n, factor in enumerate(factors) if factor.shortest != factor.longest]
    places = varying or counted
    if not term.exact or len(places) != 1:
        return None
    run = factors[places[0]]
    if not (isinstance(run, Repeat) and isinstance(run.body, Chars)):
        return None
    factors[places[0]] = terms.repeat(run.body)
    return terms.sequence(*factors)


class Quotation(AutomatonState):
    """What is left of the quotations from `source`: the texts of `lexer`, which reads UTF-8."""

    __slots__ = ("is_whole", "lexer", "source")

    def __init__(self, source: Source, lexer: LexerState, is_whole: bool = False) -> None:
        super().__init__(lexer.accepting, int(not lexer.accepting))
        self.longest = len(source.text)
        self.source = source
        self.lexer = lexer
        self.is_whole = is_whole

    def branches(self) -> Sequence[tuple[CharSet, Term]]:
        if not self.transitions:
            self.transitions = tuple(
                (terms.members_of(char), Quotation(self.source, rest))
                for char, rest in _next_characters(self.lexer, b"")
            )
        return self.transitions

    def later_terms(self) -> Sequence[Term]:
        return self.source.alphabet


def _next_characters(lexer: LexerState, begun: bytes) -> Iterator[tuple[str, LexerState]]:
    table, targets = lexer.transitions or lexer.expand()
    for byte, move in enumerate(table):
        if (target := targets[move]) is not None:
            read = begun + bytes([byte])
            if char := read.decode(errors="ignore"):
                yield char, target
            else:
                yield from _next_characters(target, read)


def quotations_from(chunks: Sequence[str]) -> Quotation:
    source = Source(chunks)
    quotes = source.quotes(ANY_TEXT, 0, UNBOUNDED)
    assert quotes is not None
    return Quotation(source, quotes.lexer(Spelling.UTF8), is_whole=True)

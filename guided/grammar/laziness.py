"""Lazy terminals, which end at their first match, and terminals with a cap on their tokens.

In llguidance's syntax a lazy terminal also *wins*: once it has matched, the terminals that began at
the same place are out. That is what makes `<call` open a call, though `/.*/` could take it too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from guided.composition import Marker
from guided.composition.caps import Capped
from guided.constraint import Constraint, Sequence
from guided.fsm.language import END, ParserState
from guided.grammar.nodes import Embedded, Terminal
from guided.regex import terms
from guided.regex.kinds import ANY_CHAR, ANY_TEXT, EMPTY, NOTHING, Chars, Repeat, Term
from guided.regex.lexers import before_text, literal_text
from guided.regex.liveness import always_finishes_with, is_live

_SOME_TEXT = terms.sequence(ANY_CHAR, ANY_TEXT)


def earliest(term: Term) -> Term:
    """The matches that do not begin with a shorter one."""
    if term.nullable or term.shortest == term.longest:
        return EMPTY if term.nullable else term
    return beaten(term, term, is_lazy=True)


def beaten(term: Term, winners: Term, is_lazy: bool) -> Term:
    """What `winners` leave of a terminal. A lazy one may end at the same place as they do."""
    won = terms.sequence(winners, ANY_CHAR if is_lazy else EMPTY, ANY_TEXT)
    # Where nothing is lost, the term stays the one that other grammars share.
    return terms.both(term, terms.negation(won)) if is_live(terms.both(term, won)) else term


def can_always_end(term: Term) -> bool:
    """True is certain: a run of one class, which may end after any character."""
    return isinstance(term, Repeat) and isinstance(term.body, Chars) and term.least <= 1


def without_losers(symbols: Iterable[Terminal | Embedded]) -> Iterator[Terminal | Embedded | None]:
    """What is left of each of the terminals that begin at one place, if anything."""
    symbols = list(symbols)
    winners = terms.either(*[symbol.wins for symbol in symbols if symbol.wins])
    for symbol in symbols:
        capped = symbol.constraint if isinstance(symbol, Embedded) else None
        text = capped.parts[0] if isinstance(capped, Capped) else symbol
        if (
            winners in (NOTHING, symbol.wins)
            or not isinstance(text, Terminal | Text)
            or (term := beaten(text.term, winners, symbol.wins is not None)) is text.term
        ):
            yield symbol
        elif not is_live(terms.both(term, _SOME_TEXT)):
            yield None
        elif isinstance(capped, Capped):
            yield Embedded(Capped(Text(term), capped.max_tokens))
        else:
            yield Terminal(term)


class Text(Constraint):
    """The matches of a term, of which there must be some."""

    def __init__(self, term: Term) -> None:
        self.term = term

    def start(self, then: ParserState = END) -> ParserState:
        return before_text(self.term, then)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return always_finishes_with(self.term, single_bytes)


def capped_until(term: Term, max_tokens: int) -> Constraint | None:
    """A lazy term that ends in a literal, which is forced once the rest has had its tokens."""
    factors = terms.factors(term)
    cut = len(factors)
    while cut and literal_text(factors[cut - 1]):
        cut -= 1
    ending = literal_text(terms.sequence(*factors[cut:]))
    if not cut or not ending:
        return None
    body, text = terms.sequence(*factors[:cut]), ending.decode()
    # An earlier match ends within the body, or within the literal if that overlaps itself.
    begun = [text[:size] for size in range(1, len(text)) if text.startswith(text[size:])]
    earlier = [terms.sequence(body, terms.literal(each)) for each in begun]
    before = terms.both(
        body, terms.negation(terms.either(terms.sequence(term, ANY_TEXT), *earlier))
    )
    return Sequence(Capped(Text(before), max_tokens), Marker(text))

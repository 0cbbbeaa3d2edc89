"""Resolves `^` and `$` by the shape of a pattern, so that they need not become lookarounds.

A term without lookarounds knows its own lengths, and is live without a search.
"""

from __future__ import annotations

from guided.fsm.language import UNBOUNDED
from guided.regex import kinds, terms
from guided.regex.kinds import ANY_TEXT, EMPTY, NOTHING, Term
from guided.regex.lowering import Lowering
from guided.regex.syntax import Alternation, Anchor, Lookaround, Node, Place, Repeat, Sequence, Text
from guided.regex.terms import either, sequence

# The ends of the text that a match is anchored to, as bits.
_FREE, _START, _END, _WHOLE = range(4)

# The matches of a node, by how they are anchored: `^a|b` gives {_START: a, _FREE: b}.
_Matches = dict[int, Term]


def containing(node: Node, lowering: Lowering) -> Term:
    """The texts that have a match of `node` somewhere. The term is not yet closed."""
    found = []
    for anchors, term in _matches(node, lowering).items():
        if not anchors & _END:
            term = _trimmed(term, -1)
        if not anchors & _START:
            term = sequence(ANY_TEXT, _trimmed(term, 0))
        found.append(term if anchors & _END else sequence(term, ANY_TEXT))
    return either(*found)


def _matches(node: Node, lowering: Lowering) -> _Matches:
    match node:
        case Anchor(place=Place.START):
            return {_START: EMPTY}
        case Anchor(place=Place.END):
            return {_END: EMPTY}
        case Sequence():
            rest = {_FREE: EMPTY}
            for item in reversed(node.items):
                rest = _joined(_matches(item, lowering), rest)
            return rest
        case Alternation() if not all(isinstance(option, Text) for option in node.options):
            options = [_matches(option, lowering) for option in node.options]
            return _merged([pair for option in options for pair in option.items()])
        case Repeat():
            body = _matches(node.body, lowering)
            # Empty rounds could make up the count on either side of an anchored one.
            padded = node.least > 1 and any(term.shortest == 0 for term in body.values())
            if not (padded and body.keys() - {_FREE}):
                return _repeated(body, node.least, UNBOUNDED if node.most is None else node.most)
        case Lookaround(behind=False):
            rest_of_text = _starting_with(_matches(node.body, lowering))
            return {
                _FREE: terms.guard(terms.negation(rest_of_text) if node.negate else rest_of_text)
            }
    return {_FREE: lowering.term(node)}


def _merged(pairs: list[tuple[int, Term]]) -> _Matches:
    grouped: dict[int, list[Term]] = {}
    for anchors, term in pairs:
        if term is not NOTHING:
            grouped.setdefault(anchors, []).append(term)
    return {anchors: either(*options) for anchors, options in grouped.items()}


def _joined(heads: _Matches, tails: _Matches) -> _Matches:
    pairs = []
    for head_anchors, head in heads.items():
        for tail_anchors, tail in tails.items():
            before = _empty_matches(head) if tail_anchors & _START else head
            after = _empty_matches(tail) if head_anchors & _END else tail
            pairs.append((head_anchors | tail_anchors, sequence(before, after)))
    return _merged(pairs)


def _repeated(body: _Matches, least: int, most: int) -> _Matches:
    """Only the first round can touch the start, and only the last the end."""
    free, first, last, whole = (body.get(anchors, NOTHING) for anchors in range(4))

    def other_rounds(taken: int) -> Term:
        left = most if most >= UNBOUNDED else most - taken
        return terms.repeat(free, max(least - taken, 0), left)

    if not body.keys() - {_FREE}:
        return {_FREE: other_rounds(0)}
    return _merged(
        [
            (_FREE, other_rounds(0)),
            (_START, sequence(first, other_rounds(1))),
            (_END, sequence(other_rounds(1), last)),
            (_WHOLE, sequence(first, other_rounds(2), last)),
            (_WHOLE, whole if least <= 1 <= most else NOTHING),
        ]
    )


def _starting_with(matches: _Matches) -> Term:
    """What a lookahead asks of the rest of the text."""
    at_start = terms.behind(kinds.ANY_CHAR, negate=True)
    found = []
    for anchors, term in matches.items():
        if not anchors & _END:
            term = sequence(_trimmed(term, -1), ANY_TEXT)
        found.append(sequence(at_start, term) if anchors & _START else term)
    return either(*found)


def _empty_matches(term: Term) -> Term:
    """The ways in which `term` reads nothing."""
    if term.shortest > 0:
        return NOTHING
    if not term.looks:
        return EMPTY
    if isinstance(term, kinds.Sequence):
        return sequence(*map(_empty_matches, terms.factors(term)))
    if isinstance(term, kinds.Either):
        return either(*map(_empty_matches, term.options))
    if isinstance(term, kinds.Repeat):
        return _empty_matches(term.body) if term.least else EMPTY
    return term


def _trimmed(term: Term, side: int) -> Term:
    """Drop what is optional at one side (0 or -1), where any text may stand anyway."""
    factors = terms.factors(term)
    while factors and factors[side].nullable and not factors[side].looks:
        del factors[side]
    if factors:
        outer = factors[side]
        if isinstance(outer, kinds.Repeat):
            factors[side] = terms.repeat(outer.body, outer.least, outer.least)
        elif isinstance(outer, kinds.Either) and len(factors) == 1:
            return either(*[_trimmed(option, side) for option in outer.options])
    return sequence(*factors)

"""Whether a closed term matches any text, and of what length.

Most terms answer from their own bounds. Intersections, negations and lookarounds need a search
through their derivatives, which is what keeps a mask from leading into a dead end.
"""

from __future__ import annotations

from heapq import heappop, heappush
from operator import attrgetter

from guided import limits
from guided.fsm.language import UNBOUNDED
from guided.regex import charset
from guided.regex.charset import CharSet
from guided.regex.derivatives import Closed, alternatives, branches, character_sets
from guided.regex.kinds import ANY_TEXT, NOTHING, Both, Either, Term
from guided.regex.quotations import quotes_of
from guided.regex.terms import both, factors
from guided.util.ageing import DERIVATIVES
from guided.util.work import tick

_CONTINUATION_BYTES = frozenset(range(0x80, 0xC0))

# From this many on, the orders in which keywords may come are too many to take one by one.
MANY_KEYWORDS = 5
# The shortest text that holds many keywords is asked of hundreds of states in one step.
_ORDERS_SHARE = 50
_MANY_ORDERS = "the patterns that a string of bounded length must hold can come in too many orders"

_fitting: dict[tuple[int, int, int], bool] = {}  # by a term's number, and the bounds


def is_live(term: Term) -> bool:
    return term.exact or term.nullable or _distance(term, is_shortest=False) < UNBOUNDED


def shortest_length(term: Term) -> int:
    """The length of the shortest match, or UNBOUNDED if there is none."""
    if term.exact:
        return term.shortest
    return _distance(term, is_shortest=True) if is_live(term) else UNBOUNDED


def fits(term: Term, least: int, most: int) -> bool:
    """Whether `term` matches some text of `least` to `most` characters."""
    if (quotes := quotes_of(term, least, most)) is not None:
        return not quotes.is_empty
    known = _known_fit(term, least, most)
    if known is not None:
        return known
    start = (term, least, most)
    came_from = {start: start}
    pending = [start]
    while pending:
        state = term, least, most = pending.pop()
        for _, target in branches(term):
            following = (target, least - 1, most if most == UNBOUNDED else most - 1)
            known = _known_fit(*following)
            if known:
                while state is not start:
                    _keep_fit(*state, True)
                    state = came_from[state]
                _keep_fit(*start, True)
                return True
            if known is None and following not in came_from:
                came_from[following] = state
                pending.append(following)
        _check_size(len(came_from))
    for state in came_from:
        _keep_fit(*state, False)
    return False


def _keep_fit(term: Term, least: int, most: int, verdict: bool) -> None:
    DERIVATIVES.store(_fitting, (term.number, least, most), verdict, 150)


def _known_fit(term: Term, least: int, most: int) -> bool | None:
    if term.shortest > most or term.longest < least or least > most:
        return False
    if term.gapless or (term.exact and term.longest <= most):
        return True
    if least <= 0 and most == UNBOUNDED:
        return is_live(term)
    # Any match is far quicker to find than the shortest.
    some = UNBOUNDED if term.exact else _distance(term, is_shortest=False)
    if some <= min(most, UNBOUNDED - 1) and (some >= least or _takes_any_ending(term)):
        return True
    shortest = shortest_length(term)
    if shortest >= least:
        return shortest <= most and shortest < UNBOUNDED
    return _fitting.get((term.number, least, most))


def _takes_any_ending(term: Term) -> bool:
    if isinstance(term, Both | Either):
        return all(
            map(_takes_any_ending, term.operands if isinstance(term, Both) else term.options)
        )
    return not term.looks and factors(term)[-1] is ANY_TEXT


def _known_distance(term: Term, is_shortest: bool) -> int | None:
    if term is NOTHING:
        return UNBOUNDED
    if term.nullable:
        return 0
    if term.exact:
        return term.shortest
    return term.distance if is_shortest else term.some_distance


def _keep_distance(term: Term, is_shortest: bool, distance: int) -> None:
    term.some_distance = distance
    if is_shortest or distance == UNBOUNDED:
        term.distance = distance


def _distance(start: Term, is_shortest: bool) -> int:
    """The length of the shortest match, found by A*, or else of any, found greedily."""
    known = _known_distance(start, is_shortest)
    if known is not None:
        return known
    weight = int(is_shortest)
    has_keywords = has_many_keywords(start)
    estimate_of = _sum_of_operands if has_keywords and not is_shortest else attrgetter("shortest")
    depths = {start: 0}
    came_from: dict[Term, tuple[Term, int]] = {}
    # Of equal estimates a sure one goes first, and else the newest, so that the search dives.
    queue = [(0, False, 0, start)]
    pushed = 0
    while queue:
        term = heappop(queue)[3]
        distance = _known_distance(term, is_shortest)
        if distance is not None:
            while term is not start:
                term, length = came_from[term]
                distance += length
                _keep_distance(term, is_shortest, distance)
            return distance
        targets, length = _alternatives(term), 0
        if not targets:
            targets, length = [target for _, target in branches(term)], 1
        depth = depths[term] + length
        for target in targets:
            if target in depths and (not weight or depths[target] <= depth):
                continue
            known = _known_distance(target, is_shortest)
            if known != UNBOUNDED:
                depths[target] = depth
                came_from[target] = (term, length)
                pushed += 1
                estimate = estimate_of(target) if known is None else known * weight
                heappush(queue, (depth * weight + estimate, known is None, -pushed, target))
        _check_size(pushed)
        if is_shortest and has_keywords and pushed > limits.current.regex_states // _ORDERS_SHARE:
            raise limits.exceeded("regex_states", _MANY_ORDERS)
    for term in depths:
        _keep_distance(term, is_shortest, UNBOUNDED)
    return UNBOUNDED


def has_many_keywords(term: Term) -> bool:
    if not isinstance(term, Both) or len(term.operands) < MANY_KEYWORDS:
        return False
    keywords = [each for each in term.operands if each.shortest and each.longest == UNBOUNDED]
    return len(keywords) >= MANY_KEYWORDS


def _sum_of_operands(term: Term) -> int:
    """It falls with each letter of any keyword, where the greatest of their lengths would not."""
    return sum([each.shortest for each in term.operands]) if isinstance(term, Both) else 0


def _alternatives(term: Term) -> list[Term]:
    """A union, taken apart. Its options are far fewer than the sets that derivatives form."""
    if isinstance(term, Both):
        for operand in term.operands:
            if isinstance(operand, (Either, Closed)) and (options := _alternatives(operand)):
                others = [each for each in term.operands if each is not operand]
                return [both(option, *others) for option in options]
    return alternatives(term)


def _check_size(states: int) -> None:
    tick()
    if states > (most := limits.current.regex_states):
        raise limits.exceeded(
            "regex_states",
            f"telling whether a pattern can still match takes over {most:,} states; "
            "simplify its lookarounds or lower its counts",
        )


def always_finishes_with(term: Term, single_bytes: frozenset[int]) -> bool:
    """Whether these bytes can finish any match. One member of each class is enough for that."""
    if not single_bytes >= _CONTINUATION_BYTES:
        return False
    classes = charset.partition(character_sets(term, first_only=False))
    return all(_has_spellable_member(members, single_bytes) for members in classes)


def _has_spellable_member(members: CharSet, single_bytes: frozenset[int]) -> bool:
    return any(
        chr(code_point).encode()[0] in single_bytes
        for start, stop in charset.ranges(members)
        for code_point in (*range(start, min(stop, start + 128)), stop - 1)
    )

"""The texts that Lark takes for a terminal.

Lark runs `re.match` on the rest of the input, and again on each prefix of what that matched. So a
text is a token if `re.match` takes all of it: any run of digits for `/[0-9]+/`, but for `/".*?"/`
nothing that goes on after the second quote.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from lark.lexer import Pattern, PatternStr

from guided.errors import ConstraintError
from guided.grammar.lark.machine import Machine, MachineState, TooLargeError, is_everything
from guided.grammar.lark.shapes import has_lazy_repeat, never_stops_early, reach
from guided.grammar.rules import Looking, Next
from guided.regex import charset, terms
from guided.regex.derivatives import character_sets, closed, derive
from guided.regex.kinds import ANY_TEXT, NOTHING, Term
from guided.regex.liveness import is_live
from guided.regex.lowering import Lowering
from guided.regex.parser import parse
from guided.regex.syntax import Node, length_range
from guided.util.memo import TERMS

# All that Unicode adds to the cases of ASCII letters. Its whole table takes 50 ms to build.
_OTHER_CASES = {"i": "\u0130\u0131", "k": "\u212a", "s": "\u017f"}
_ASKS_FOR_ASCII = re.compile(r"(?:\(\?[a-z]+\))*\(\?[b-z]*a[a-z]*\)")


class Tokens(NamedTuple):
    term: Term  # if it is `looking`, all that it may match
    is_narrowed: bool = False
    looking: Looking | None = None
    whole: Term | None = None  # the pattern's whole language, if an option hides some of that


def tokens_of(pattern: Pattern) -> Tokens:
    text = pattern.value
    if isinstance(pattern, PatternStr) and text:
        if not pattern.flags:
            return Tokens(terms.literal(text))
        if text.isascii():
            return Tokens(terms.sequence(*map(_any_case, text.lower())))
    return _regex_tokens(pattern.to_regexp())


def _any_case(char: str) -> Term:
    return terms.chars(charset.from_text(char + char.upper() + _OTHER_CASES.get(char, "")))


@lru_cache(maxsize=512)
def _regex_tokens(regex: str) -> Tokens:
    tree = checked_tree(regex)
    if never_stops_early(tree):
        return Tokens(Lowering(regex).term(tree))
    first, every = first_and_every_match(regex, tree)
    looks_behind = reach(tree, behind=True) > 0
    looks_around = looks_behind or reach(tree, behind=False) > 0
    try:
        machine = Machine(first, every)
    except TooLargeError:
        if looks_around:
            raise ConstraintError("it is too complex to look beyond itself") from None
        return Tokens(closed(first))
    if not looks_around:
        term = machine.term({state for state in machine.states if state.ends_with_the_text()})
        is_hiding = term is not every and not every.looks and not has_lazy_repeat(tree)
        return Tokens(term, whole=every if is_hiding else None)

    tested = frozenset().union(*[character_sets(each, first_only=False) for each in every.behinds])
    befores = [None, *[kind[0] for kind in charset.partition(tested)]] if looks_behind else [None]
    found = {
        before: _variants(
            Machine(first, every, before) if before is not None else machine, looks_behind
        )
        for before in befores
    }
    texts = terms.either(*[term for variants, _ in found.values() for term in variants.values()])
    if texts is NOTHING:
        raise ConstraintError(
            "it never matches, or depends on more than one character after it: "
            "remove the lookahead, and let the rules say what follows"
        )
    is_narrowed = any(is_narrowed for _, is_narrowed in found.values())
    if not looks_behind and found[None][0].keys() == {Next()}:
        return Tokens(texts, is_narrowed)

    def variants(before: int | None) -> dict[Next, Term]:
        if before is None or not looks_behind:
            return found[None][0]
        kind = next(each for each in charset.partition(tested) if charset.contains(each, before))
        return found[kind[0]][0]

    return Tokens(texts, is_narrowed, Looking(variants, tested if looks_behind else frozenset()))


TERMS.cleaners.append(_regex_tokens.cache_clear)


def _variants(machine: Machine, looks_behind: bool) -> tuple[dict[Next, Term], bool]:
    """The tokens, by what may follow each, and whether one character is too little to tell."""
    groups: dict[Next, set[MachineState]] = {}
    is_narrowed = False
    for state in machine.states:
        may_end, sure = state.ends_with_the_text(), []
        for members in machine.classes:
            rests = state.endings_before(members[0])
            longer = derive(state.matched_texts(), members[0]) if may_end else NOTHING
            # Lark tries a prefix of a longer match by itself, where a lookbehind sees nothing.
            allowed = rests if looks_behind else terms.either(rests, longer)
            if is_everything(allowed):
                sure.append(members)
            else:
                is_narrowed |= is_live(rests) or is_live(longer)
        if sure or may_end:
            groups.setdefault(Next(charset.union(*sure), may_end), set()).add(state)
    return {after: machine.term(states) for after, states in groups.items()}, is_narrowed


def checked_tree(regex: str) -> Node:
    tree = parse(regex, 0 if _ASKS_FOR_ASCII.match(regex) else re.UNICODE)
    if length_range(tree)[0] == 0:
        raise ConstraintError(
            "it may be empty, which Lark forbids: make it match something, and put ? after its use"
        )
    if reach(tree, behind=True) > 1:
        raise ConstraintError(
            "it depends on more than one character before it: "
            "remove the lookbehind, and let the rules say what precedes"
        )
    return tree


def ignored_tree(regex: str) -> Node:
    tree = checked_tree(regex)
    if reach(tree, behind=True):
        raise ConstraintError(r"it depends on the text before it, through a lookbehind, \b or ^")
    return tree


def first_and_every_match(regex: str, tree: Node) -> tuple[Term, Term]:
    """The match that `re.match` finds and all that it could, as terms that are not closed."""
    lowering = Lowering(regex)
    try:
        return lowering.first(tree, ANY_TEXT), lowering.term(tree)
    except ConstraintError as error:
        raise ConstraintError(f"Lark matches it like an atomic group; {error}") from None

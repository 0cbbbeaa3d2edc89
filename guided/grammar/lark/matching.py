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
from guided.grammar.lark.shapes import never_stops_early, reach
from guided.regex import charset, terms
from guided.regex.derivatives import closed
from guided.regex.liveness import is_live
from guided.regex.lowering import Lowering
from guided.regex.parser import parse
from guided.regex.syntax import Node, length_range
from guided.regex.terms import ANY_TEXT, Term
from guided.util.memo import TERMS

# All that Unicode adds to the cases of ASCII letters. Its whole table takes 50 ms to build.
_OTHER_CASES = {"i": "\u0130\u0131", "k": "\u212a", "s": "\u017f"}
_ASKS_FOR_ASCII = re.compile(r"(?:\(\?[a-z]+\))*\(\?[b-z]*a[a-z]*\)")


class Tokens(NamedTuple):
    term: Term
    is_narrowed: bool = False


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
    looks_ahead = reach(tree, behind=False) > 0
    try:
        machine = Machine(first, every)
    except TooLargeError:
        if looks_ahead:
            raise ConstraintError("it is too complex for a lookahead past its end") from None
        return Tokens(closed(first))
    accepted = {state for state in machine.states if state.ends_with_the_text()}
    if not looks_ahead:
        return Tokens(machine.term(accepted))

    # A terminal cannot see its neighbours, so keep what is a token whichever they are.
    safe = {state for state in accepted if is_everything(state.matched_texts())}
    is_narrowed = safe != accepted or any(
        _can_end(state, machine) for state in machine.states if state not in safe
    )
    if is_narrowed and not safe:
        raise ConstraintError(
            r"it depends on the text after it, through a lookahead, \b or $: "
            "remove that, and let the rules say what follows"
        )
    return Tokens(machine.term(safe), is_narrowed)


TERMS.cleaners.append(_regex_tokens.cache_clear)


def _can_end(state: MachineState, machine: Machine) -> bool:
    return any(is_live(state.endings_before(members[0])) for members in machine.classes)


def checked_tree(regex: str) -> Node:
    tree = parse(regex, 0 if _ASKS_FOR_ASCII.match(regex) else re.UNICODE)
    if length_range(tree)[0] == 0:
        raise ConstraintError(
            "it may be empty, which Lark forbids: make it match something, and put ? after its use"
        )
    if reach(tree, behind=True):
        raise ConstraintError(
            r"it depends on the text before it, through a lookbehind, \b or ^: "
            "remove that, and let the rules say what precedes"
        )
    return tree


def first_and_every_match(regex: str, tree: Node) -> tuple[Term, Term]:
    """The match that `re.match` finds and all that it could, as terms that are not closed."""
    lowering = Lowering(regex)
    try:
        return lowering.first(tree, ANY_TEXT), lowering.term(tree)
    except ConstraintError as error:
        raise ConstraintError(f"Lark matches it like an atomic group; {error}") from None

"""Regular expressions that both ECMA-262, in either mode, and Python's `re` accept."""

from __future__ import annotations

from guided.regex.kinds import ANY_TEXT
from guided.regex.lowering import pattern_term
from guided.regex.terms import either, literal, repeat, sequence
from guided.schema.read.formats.format import Format
from guided.schema.read.formats.hosts import HEX

_MAX_DEPTH = 4

_SYNTAX = r"\^$\\.*+?()\[\]{}|"
_ESCAPE = rf"\\([{_SYNTAX}/dDsSwWfnrtv]|x{HEX}{{2}}|u{HEX}{{4}})"


def regex() -> Format:
    quantifier = pattern_term(rf"(([*+?]|\{{({_counts()})\}})\??)?")
    atom = pattern_term(rf"[^{_SYNTAX}]|\.|{_ESCAPE}|{_character_class()}")
    flat = either(sequence(atom, quantifier), pattern_term(r"[|^$]|\\[bB]"))
    expression = repeat(flat)
    for _ in range(_MAX_DEPTH):
        group = sequence(pattern_term(r"\((\?:)?"), expression, literal(")"), quantifier)
        lookahead = sequence(pattern_term(r"\(\?[=!]"), expression, literal(")"))
        expression = repeat(either(flat, group, lookahead))
    return Format(
        expression,
        ANY_TEXT,
        f"only syntax that ECMA-262 and Python share, with groups at most {_MAX_DEPTH} deep and no "
        "names, lookbehinds, backreferences or unusual ranges",
    )


def _counts() -> str:
    """What may stand between braces. In `n,m`, the digits have to show that n <= m."""
    forms = [r"(0|[1-9]\d{0,3}),?", r"\d,[1-9]\d{1,3}", r"[1-9]\d,[1-9]\d{2,3}"]
    for digit in range(10):
        forms.append(f"{digit},[{digit}-9]")
        if digit:
            forms += [rf"{digit}0,{digit}\d", rf"{digit}[0-5],{digit}[5-9]"]
        if 0 < digit < 9:
            forms.append(rf"{digit}\d,[{digit + 1}-9]\d")
    return "|".join(forms)


def _character_class() -> str:
    """Each start of a range needs a state to remember it, so most letters can only run to z."""
    digits = "|".join(f"{digit}-[{digit}-9]" for digit in range(10))
    span = f"(a-[a-z]|A-[A-Z]|[b-z]-z|[B-Z]-Z|[ !]-~|{digits})-?"
    member = rf"([^\\\[\]^-]|{_ESCAPE}|\\-|{span})"
    return rf"\[\^?(-|{member})({member}|\^)*-?\]"

"""Syntax of other dialects that Python and ECMA-262 read, without complaint, as plain characters.

To them `[[:digit:]]` is one of `[:digt` and then a bracket. Nobody means that, so it is refused.
"""

from __future__ import annotations

import re

from guided.regex.syntax import error_at

# What each POSIX class holds, as the members of a class in any dialect.
POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}

_POSIX = re.compile(r"\[(\^?):(\^?)([A-Za-z]{2,16}):\]")
_COLLATING = re.compile(r"\[(?:=\w=|\.[\w-]{1,24}\.)\]")
# An inner class, and a bracket that only the outer one could close. `[[\]]` and `[^[]` are neither.
_NESTED = re.compile(
    r"\[(?=[^\]]{0,200}?\w)(?:[^\[\]\\]|\\[^\[\]]){1,200}\]"
    r"(?:[\w&~-]|\\.|\[[^\[\]]{0,200}\]){0,200}\]"
)
# Before punctuation, as in `[$%&&*]`, a doubled sign is a slip that changes nothing.
_OPERATION = re.compile(r"(&&|--|~~)(?:[^\W_]|\[[^\]]|\\[dDpPsSwW]|\^\w)")
_SPACED_COUNTS = re.compile(r"\{(?=[^}]{0,30} ) *\d+ *, *\d* *\}")


def posix_advice(text: str) -> str | None:
    """What to write for a class such as `[:digit:]`, which lacks even its outer brackets."""
    found = _POSIX.match(text)
    if not found or found[3].lower() not in POSIX_CLASSES:
        return None
    members = POSIX_CLASSES[found[3].lower()]
    return f"POSIX classes are not supported: write [{found[1] or found[2]}{members}]"


def check_class(pattern: str, start: int) -> None:
    """`start` is the offset of the opening bracket."""
    if advice := posix_advice(pattern[start : start + 24]):
        raise error_at(pattern, start, advice)


def check_member(pattern: str, offset: int, is_first: bool) -> None:
    """`offset` is where a member of a class starts."""
    if pattern[offset] not in "[&-~":
        return
    if posix := _POSIX.match(pattern, offset):
        members = POSIX_CLASSES.get(posix[3].lower())
        if members is None:
            advice = "list the characters"
        elif posix[1] or posix[2]:
            advice = f"write [^{members}] as a class of its own"
        else:
            advice = f"write {members} in place of {posix[0]}"
        cause = f"POSIX classes are not supported: {advice}"
    elif _COLLATING.match(pattern, offset):
        cause = "POSIX collating elements and equivalence classes are not supported: list them"
    elif _NESTED.match(pattern, offset):
        cause = (
            "classes do not nest: list the members in one class, subtract with a lookahead as in "
            r"(?![aeiou])[a-z], or write \[ for a bracket"
        )
    elif not is_first and (operation := _OPERATION.match(pattern, offset)):
        cause = (
            f"classes have no set operation {operation[1]}: use a lookahead, as in "
            f"(?![aeiou])[a-z], or write \\{operation[1][0]} for the character"
        )
    else:
        return
    raise error_at(pattern, offset, cause)


def check_range(pattern: str, low: object, hyphen: int) -> None:
    """`[+--9]` holds a range that ends in a hyphen, but `[\\w--9]` and `[ab--b]` subtract."""
    if not isinstance(low, str) or low > "-":
        check_member(pattern, hyphen, False)
    if pattern[hyphen + 1] == "[":
        check_member(pattern, hyphen + 1, False)


def check_brace(pattern: str, offset: int) -> None:
    """`offset` is that of a brace that is not a quantifier."""
    if found := _SPACED_COUNTS.match(pattern, offset):
        cause = f"a count has no spaces: write {found[0].replace(' ', '')}, or \\{{ for a brace"
        raise error_at(pattern, offset, cause)

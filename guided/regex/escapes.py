"""Escapes and bracketed classes: the parts of a pattern that stand for one character.

Each function takes the offset of the backslash or bracket, and returns the offset after it too.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

from guided.errors import ConstraintError
from guided.regex import charset, lookalikes
from guided.regex.charset import CODE_POINTS, CharSet
from guided.regex.syntax import error_at
from guided.regex.unicode import property_class, shorthand_class, with_other_cases
from guided.util.work import tick

BACKREFERENCE = "backreferences are not supported: no finite automaton can enforce them"

# Plain ints: arithmetic on re.RegexFlag is slower than the rest of the parser.
IGNORECASE = int(re.IGNORECASE)
UNICODE = int(re.UNICODE)

_CONTROLS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_HEX_LENGTHS = {"x": 2, "u": 4, "U": 8}
_HEX_DIGITS = frozenset("0123456789abcdefABCDEF")
_BRACED_DIGITS = re.compile(r"\{([0-9a-fA-F]+)\}")
_OCTAL_IN_CLASS = re.compile("[0-7]{1,3}")
# Outside a class, other runs of digits name a group.
_OCTAL = re.compile("0[0-7]{0,2}|[0-7]{3}")

_ReadEscape = Callable[[str, int, int, bool], tuple[str | CharSet, int]]


def apply_case(chars: CharSet, flags: int) -> CharSet:
    return with_other_cases(chars, bool(flags & UNICODE)) if flags & IGNORECASE else chars


def read_escape(
    pattern: str, start: int, flags: int, in_class: bool = False
) -> tuple[str | CharSet, int]:
    """One character, or a set of them to which the flags are already applied."""
    letter = pattern[start + 1 : start + 2]
    end = start + 2
    if not letter:
        raise error_at(pattern, start, "the pattern ends in a lone backslash")
    if not (letter.isascii() and letter.isalnum()):
        return letter, end
    if letter in "dswDSW":
        return shorthand_class(letter, bool(flags & UNICODE)), end
    if letter in _CONTROLS:
        return _CONTROLS[letter], end
    if letter in _HEX_LENGTHS:
        return _read_hex(pattern, start, _HEX_LENGTHS[letter])
    if letter in "pP":
        return _read_property(pattern, start, flags)
    if letter == "N":
        return _read_named_character(pattern, start)
    if octal := (_OCTAL_IN_CLASS if in_class else _OCTAL).match(pattern, start + 1):
        if int(octal[0], 8) > 0o377:
            raise error_at(pattern, start, r"an octal escape cannot exceed \377")
        return chr(int(octal[0], 8)), octal.end()
    if letter.isdigit() and not in_class:
        raise error_at(pattern, start, BACKREFERENCE)
    raise error_at(pattern, start, f"unknown escape \\{letter}")


def read_class(
    pattern: str, start: int, flags: int, ecma_escape: _ReadEscape | None = None
) -> tuple[CharSet, int]:
    """A bracketed class as Python reads it or, given that dialect's escapes, as ECMA-262 does."""

    def read_member(offset: int) -> tuple[str | CharSet, int]:
        if pattern[offset] == "\\":
            return (ecma_escape or read_escape)(pattern, offset, flags, True)
        return pattern[offset], offset + 1

    lookalikes.check_class(pattern, start)
    negated = pattern.startswith("^", start + 1)
    first = offset = start + 1 + negated
    spans: list[tuple[int, int]] = []
    named_sets: set[CharSet] = set()  # the flags are already applied to these
    # To Python a bracket that comes first is a member. To ECMA `[]` is empty.
    while (offset == first and not ecma_escape) or not pattern.startswith("]", offset):
        tick()
        if offset == len(pattern):
            raise error_at(pattern, start, "this character class is never closed")
        lookalikes.check_member(pattern, offset, offset == first)
        low, end = read_member(offset)
        members = [low]
        if pattern.startswith("-", end) and pattern[end + 1 : end + 2] not in ("]", ""):
            lookalikes.check_range(pattern, low, end)
            high, end = read_member(end + 1)
            if isinstance(low, str) and isinstance(high, str):
                if low > high:
                    raise error_at(pattern, offset, "this range runs backwards")
                spans.append((ord(low), ord(high) + 1))
            elif ecma_escape:  # beside a set, as in `[\w-.]`, browsers take the hyphen for a member
                members += ("-", high)
            else:
                raise error_at(pattern, offset, "a range needs a single character at each end")
        for member in members:
            if isinstance(member, str):
                spans.append((ord(member), ord(member) + 1))
            else:
                named_sets.add(member)
        offset = end
    chars = apply_case(charset.from_ranges(spans), flags)
    if named_sets:
        chars = charset.union(chars, *named_sets)
    return charset.complement(chars) if negated else chars, offset + 1


def _read_hex(pattern: str, start: int, length: int) -> tuple[str, int]:
    end = start + 2 + length
    digits = pattern[start + 2 : end]
    if braced := _BRACED_DIGITS.match(pattern, start + 2):
        digits, end = braced[1], braced.end()
    elif len(digits) < length or not _HEX_DIGITS.issuperset(digits):
        escape = pattern[start : start + 2]
        raise error_at(pattern, start, f"{escape} needs {length} hexadecimal digits")
    if int(digits, 16) >= CODE_POINTS:
        raise error_at(pattern, start, "there is no code point above U+10FFFF")
    return chr(int(digits, 16)), end


def _read_braced_name(pattern: str, start: int) -> tuple[str, int]:
    close = pattern.find("}", start)
    if not pattern.startswith("{", start + 2) or close <= start + 3:
        raise error_at(pattern, start, f"{pattern[start : start + 2]} needs a name in braces")
    return pattern[start + 3 : close], close + 1


def _read_named_character(pattern: str, start: int) -> tuple[str, int]:
    name, end = _read_braced_name(pattern, start)
    try:
        char = unicodedata.lookup(name)
    except (KeyError, UnicodeError):
        char = ""
    if len(char) != 1:
        raise error_at(pattern, start, "no single character has this name")
    return char, end


def _read_property(pattern: str, start: int, flags: int) -> tuple[CharSet, int]:
    name, end = pattern[start + 2 : start + 3], start + 3
    if not name.isalpha():
        name, end = _read_braced_name(pattern, start)
    negated = (pattern[start + 1] == "P") != name.startswith("^")
    try:
        chars = apply_case(property_class(name.removeprefix("^")), flags)
    except ConstraintError as error:
        raise error_at(pattern, start, str(error)) from None
    return charset.complement(chars) if negated else chars, end

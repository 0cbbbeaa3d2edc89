"""Python's `re` syntax, read into a tree."""

from __future__ import annotations

import re

from guided import limits
from guided.errors import ConstraintError, LimitError
from guided.regex import charset, lookalikes
from guided.regex.charset import ALL_CHARS, CharSet
from guided.regex.escapes import (
    BACKREFERENCE,
    IGNORECASE,
    UNICODE,
    apply_case,
    read_class,
    read_escape,
)
from guided.regex.syntax import (
    Alternation,
    Anchor,
    Atomic,
    Lookaround,
    Node,
    OneOf,
    Place,
    Repeat,
    Sequence,
    Text,
    error_at,
    length_range,
)
from guided.regex.unicode import shorthand_class
from guided.util.work import tick

# The largest count that `re` takes.
MAX_COUNT = 2**32 - 2

_ASCII = int(re.ASCII)
DOTALL = int(re.DOTALL)
MULTILINE = int(re.MULTILINE)
_VERBOSE = int(re.VERBOSE)
_ALPHABETS = _ASCII | UNICODE
_FLAGS = {"a": _ASCII, "i": IGNORECASE, "m": MULTILINE, "s": DOTALL, "u": UNICODE, "x": _VERBOSE}

_NOT_NEWLINE = charset.complement(charset.from_text("\n"))
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_ESCAPED_PLACES = {
    "A": Place.START,
    "Z": Place.END,
    "z": Place.END,
    "b": Place.WORD_BOUNDARY,
    "B": Place.NOT_WORD_BOUNDARY,
}

# Literal text is read a run at a time, but for a last character that a quantifier may claim.
_PLAIN_RUN = re.compile(r"[^\\\[(){|.^$*+?]+(?![*+?{]|\(\?#)")
_COUNTS = re.compile(r"\{(?!\})([0-9]*)(,?)([0-9]*)\}")
_FLAG_LETTERS = re.compile(r"\(\?([A-Za-z]*)(-[A-Za-z]*)?")
# In both kinds of comment, a backslash hides the character that would end it.
_GROUP_COMMENT = re.compile(r"\(\?#(?:[^\\)]|\\.)*\)", re.DOTALL)
_VERBOSE_GAP = re.compile(r"[ \t\n\r\v\f]+|#(?:[^\\\n]|\\.)*", re.DOTALL)


def parse(pattern: str, flags: int = 0) -> Node:
    """Classes are ASCII unless `flags` or the pattern itself asks for Unicode."""
    return Parser(pattern, int(flags)).read_pattern()


class Parser:
    """Other dialects override the methods that read atoms, escapes and group openings."""

    fixed_width_lookbehinds = True

    def __init__(self, pattern: str, flags: int) -> None:
        limits.check_source_size(len(pattern), "the pattern")
        self.pattern = pattern
        self.flags = flags
        self.offset = 0
        self.depth = 0
        self.group_names: set[str] = set()

    def read_pattern(self) -> Node:
        self._read_global_flags()
        tree = self._read_alternation()
        if self.offset < len(self.pattern):
            raise self._error(self.offset, "this parenthesis closes no group")
        return tree

    def _error(self, offset: int, cause: str) -> ConstraintError:
        return error_at(self.pattern, offset, cause)

    def _past(self, limit: str, offset: int, cause: str) -> LimitError:
        error = self._error(offset, f"{cause} (Limits.{limit})")
        return LimitError(str(error)).wrapping(error)

    def _take(self, text: str) -> bool:
        found = self.pattern.startswith(text, self.offset)
        if found:
            self.offset += len(text)
        return found

    def _peek(self) -> str:
        """The next character that is not part of a comment, or "" at the end."""
        pattern = self.pattern
        while True:
            char = pattern[self.offset : self.offset + 1]
            if char == "(" and pattern.startswith("(?#", self.offset):
                skipped = _GROUP_COMMENT.match(pattern, self.offset)
                if not skipped:
                    raise self._error(self.offset, "this comment is never closed")
            elif not (
                self.flags & _VERBOSE and (skipped := _VERBOSE_GAP.match(pattern, self.offset))
            ):
                return char
            self.offset = skipped.end()

    def _read_alternation(self) -> Node:
        start = self.offset
        options = [self._read_sequence()]
        while self._take("|"):
            tick()
            options.append(self._read_sequence())
        return options[0] if len(options) == 1 else Alternation(start, options)

    def _read_sequence(self) -> Node:
        start = self.offset
        items: list[Node] = []
        # Why the last item takes no quantifier, if it takes none.
        objection = "there is nothing here to repeat"
        while (char := self._peek()) not in ("", "|", ")"):
            tick()
            offset = self.offset
            if char in "*+?{" and (counts := self._read_counts(char)):
                if objection:
                    raise self._error(offset, objection)
                items[-1] = self._repeated(items[-1], offset, *counts)
                objection = "a repeat cannot be repeated without a group around it"
            elif char == "(":
                items.append(self._read_group())
                objection = ""
            else:
                items.append(self._read_atom(char))
                objection = "an anchor cannot be repeated" if type(items[-1]) is Anchor else ""
        return items[0] if len(items) == 1 else Sequence(start, items)

    def _read_counts(self, char: str) -> tuple[int, int | None] | None:
        """The bounds of a quantifier, or None at a brace that is only a brace."""
        if char != "{":
            self.offset += 1
            return _QUANTIFIERS[char]
        counts = _COUNTS.match(self.pattern, self.offset)
        if not counts:
            lookalikes.check_brace(self.pattern, self.offset)
            return None
        low, comma, high = counts.groups()
        least = self._count(low)
        most = self._count(high) if high else None if comma else least
        if most is not None and most < least:
            raise self._error(self.offset, "this repeat's minimum is above its maximum")
        self.offset = counts.end()
        return least, most

    def _count(self, digits: str) -> int:
        digits = digits.lstrip("0") or "0"
        # The length comes first, because int() refuses thousands of digits.
        if len(digits) > len(str(MAX_COUNT)) or int(digits) > MAX_COUNT:
            raise self._error(self.offset, f"a repeat count cannot exceed {MAX_COUNT}")
        if int(digits) > (most := limits.current.repeat_count):
            raise self._past("repeat_count", self.offset, f"a count is over {most:,}")
        return int(digits)

    def _repeated(self, body: Node, offset: int, least: int, most: int | None) -> Node:
        if self._take("+"):
            # `re` never returns into a finished round, even to reach the minimum count.
            return Atomic(offset, Repeat(offset, Atomic(offset, body), least, most))
        return Repeat(offset, body, least, most, lazy=self._take("?"))

    def _read_atom(self, char: str) -> Node:
        pattern, start, flags = self.pattern, self.offset, self.flags
        if char == "[":
            chars, self.offset = read_class(pattern, start, flags)
            return OneOf(start, chars)
        if char == "\\":
            return self._read_escape()
        self.offset += 1
        if char == ".":
            return OneOf(start, ALL_CHARS if flags & DOTALL else _NOT_NEWLINE)
        if char == "^":
            return Anchor(start, Place.LINE_START if flags & MULTILINE else Place.START)
        if char == "$":
            place = Place.LINE_END if flags & MULTILINE else Place.END_OR_FINAL_NEWLINE
            return Anchor(start, place)
        if not flags & (IGNORECASE | _VERBOSE) and (run := _PLAIN_RUN.match(pattern, start)):
            self.offset = run.end()
            return Text(start, run[0])
        return self._character(start, char)

    def _character(self, offset: int, char: str) -> Node:
        if self.flags & IGNORECASE:
            return OneOf(offset, apply_case(CharSet((ord(char), ord(char) + 1)), self.flags))
        return Text(offset, char)

    def _read_escape(self) -> Node:
        start = self.offset
        letter = self.pattern[start + 1 : start + 2]
        if place := _ESCAPED_PLACES.get(letter):
            self.offset += 2
            if letter in "bB":
                return Anchor(start, place, shorthand_class("w", bool(self.flags & UNICODE)))
            return Anchor(start, place)
        meaning, self.offset = read_escape(self.pattern, start, self.flags)
        if isinstance(meaning, str):
            return self._character(start, meaning)
        return OneOf(start, meaning)

    def _read_group(self) -> Node:
        start, outer_flags = self.offset, self.flags
        if self.depth >= limits.current.nesting:
            raise self._past("nesting", start, f"groups cannot nest more than {self.depth} deep")
        kind = self._read_group_opening()
        self.depth += 1
        body = self._read_alternation()
        self.depth -= 1
        self.flags = outer_flags
        if not self._take(")"):
            raise self._error(start, "this group is never closed")
        if kind == ":":
            return body
        if kind == ">":
            return Atomic(start, body)
        behind = kind.startswith("<")
        if behind and self.fixed_width_lookbehinds:
            shortest, longest = length_range(body)
            if shortest != longest:
                raise self._error(start, "a lookbehind must have a fixed width")
            if shortest > MAX_COUNT + 1:
                raise self._error(start, "this lookbehind is too wide")
        return Lookaround(start, body, behind, negate=kind.endswith("!"))

    def _read_group_opening(self) -> str:
        """What follows `(?` in the opening, with ":" for every group that only groups."""
        start = self.offset
        if not self._take("(?"):
            self.offset += 1
            return ":"
        for kind in (":", "=", "!", "<=", "<!", ">"):
            if self._take(kind):
                return kind
        if self._take("P<") or self._take("<"):
            self._read_group_name()
        elif self._take("P="):
            raise self._error(start, BACKREFERENCE)
        elif self._take("("):
            raise self._error(start, "conditional groups are not supported")
        else:
            self._read_scoped_flags(start)
        return ":"

    def _read_group_name(self) -> None:
        close = self.pattern.find(">", self.offset)
        name = self.pattern[self.offset : close]
        if close < 0 or not name.isidentifier():
            raise self._error(self.offset, "a group name must be an identifier, followed by >")
        if name in self.group_names:
            raise self._error(self.offset, "another group already has this name")
        self.group_names.add(name)
        self.offset = close + 1

    def _read_global_flags(self) -> None:
        while self._peek() == "(":
            letters = _FLAG_LETTERS.match(self.pattern, self.offset)
            if not letters or not letters[1] or not self.pattern.startswith(")", letters.end(1)):
                return
            self.flags = self._with_flags(self.flags, *letters.span(1))
            self.offset = letters.end(1) + 1

    def _read_scoped_flags(self, start: int) -> None:
        letters = _FLAG_LETTERS.match(self.pattern, start)
        if not letters or not (letters[1] or letters[2]):
            raise self._error(start, "unknown kind of group")
        added = self._with_flags(0, *letters.span(1))
        removed = self._with_flags(0, letters.start(2) + 1, letters.end(2)) if letters[2] else 0
        self.offset = letters.end()
        if not letters[2] and self._take(")"):
            raise self._error(start, "flags for the whole pattern must come at its start")
        if letters[2] and (not removed or removed & _ALPHABETS):
            raise self._error(letters.start(2), "only the flags i, m, s and x can be turned off")
        if added & removed:
            raise self._error(letters.start(2), "a flag cannot be turned both on and off")
        if not self._take(":"):
            raise self._error(self.offset, "expected : after the flags")
        if added & _ALPHABETS:
            removed |= _ALPHABETS
        self.flags = self.flags & ~removed | added

    def _with_flags(self, flags: int, start: int, stop: int) -> int:
        for offset in range(start, stop):
            letter = self.pattern[offset]
            if letter not in _FLAGS:
                raise self._error(offset, f"unknown flag {letter}; the flags are a, i, m, s, u, x")
            flags |= _FLAGS[letter]
            if flags & _ALPHABETS == _ALPHABETS:
                raise self._error(offset, "the flags a and u exclude each other")
        return flags

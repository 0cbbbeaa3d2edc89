"""Patterns as Rust's `regex` crate reads them, as Pydantic and llguidance do."""

from __future__ import annotations

import re
from functools import cache

from guided.regex import charset, escapes, terms
from guided.regex.anchors import containing
from guided.regex.charset import NO_CHARS, CharSet
from guided.regex.derivatives import closed
from guided.regex.escapes import IGNORECASE, UNICODE
from guided.regex.kinds import Term
from guided.regex.lookalikes import POSIX_CLASSES, posix_advice
from guided.regex.lowering import Lowering
from guided.regex.parser import DOTALL, MULTILINE, Parser
from guided.regex.syntax import Anchor, Lookaround, Node, OneOf, Place, Repeat, Sequence
from guided.regex.unicode import property_class, shorthand_class, with_other_cases

WHITE_SPACE = charset.from_text(
    "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    + "".join(map(chr, range(0x2000, 0x200B)))
)
_VERBOSE = int(re.VERBOSE)
# U swaps greed, which changes no verdict.
_FLAGS = {"i": IGNORECASE, "m": MULTILINE, "s": DOTALL, "x": _VERBOSE, "u": UNICODE, "U": 0}
# Python folds these with `i`, and Rust with nothing.
_TURKISH = charset.from_text("\u0130\u0131")
_FLAG_GROUP = re.compile(r"\(\?([A-Za-z]*)-?([A-Za-z]*)([:)])")
_NAMED_GROUP = re.compile(r"\(\?P?<(?![=!])[^>]*>")
_COUNTS = re.compile(r"\{\s*(\d+)\s*(,?)\s*(\d*)\s*\}")
_POSIX = re.compile(rf"\[:(\^?)({'|'.join(POSIX_CLASSES)}):\]")
_BOUNDARY = re.compile(r"\\(b\{(?:start|end)(?:-half)?\}|[bB<>])")
_BEYOND_ASCII = CharSet((0x80, charset.CODE_POINTS))
_OPERATORS = ("&&", "--", "~~")


def rust_search_term(pattern: str) -> Term:
    """The closed term for the texts in which `pattern` finds a match."""
    parser = _RustParser(pattern, UNICODE)
    term = closed(containing(parser.read_pattern(), Lowering(pattern)))
    if parser.has_boundary:
        return terms.both(term, terms.repeat(terms.chars(property_class("Assigned"))))
    return term


def rust_term(pattern: str) -> Term:
    """The closed term for the texts that `pattern` matches in full."""
    parser = _RustParser(pattern, UNICODE)
    parser.is_terminal = True
    return closed(Lowering(pattern).term(parser.read_pattern()))


@cache
def _word_chars() -> CharSet:
    """Unicode's own `\\w`, which unlike Python's has the marks and lacks such numbers as `²`."""
    circled_letters = (0x24B6, 0x24EA, 0x1F130, 0x1F14A, 0x1F150, 0x1F16A, 0x1F170, 0x1F18A)
    categories = map(property_class, ["L", "M", "Nd", "Nl", "Pc"])
    return charset.union(*categories, CharSet(circled_letters), charset.from_text("\u200c\u200d"))


class _RustParser(Parser):
    has_boundary = False
    is_terminal = False  # of a grammar
    _class_depth = 0
    _has_table = False  # whether the current atom draws on Unicode's tables

    def _read_global_flags(self) -> None:
        """Flags may come anywhere, so they are read as groups are."""

    def _read_group(self) -> Node:
        flags = _FLAG_GROUP.match(self.pattern, self.offset)
        if not flags or flags[3] == ":":
            return super()._read_group()
        self._read_group_opening()
        return Sequence(flags.start(), [])

    def _read_group_opening(self) -> str:
        if flags := _FLAG_GROUP.match(self.pattern, self.offset):
            if unknown := set(flags[1] + flags[2]).difference(_FLAGS):
                raise self._error(self.offset, f"the flag {min(unknown)} is not supported")
            added, removed = (sum(_FLAGS.get(each, 0) for each in flags[n]) for n in (1, 2))
            self.flags = (self.flags | added) & ~removed
        opening = flags or _NAMED_GROUP.match(self.pattern, self.offset)
        if not opening and self.pattern.startswith("(?", self.offset):
            raise self._error(self.offset, "Rust's syntax has no such group, and no lookarounds")
        self.offset = opening.end() if opening else self.offset + 1
        return ":"

    def _read_counts(self, char: str) -> tuple[int, int | None] | None:
        if not (counts := _COUNTS.match(self.pattern, self.offset)):
            return super()._read_counts(char)
        least = self._count(counts[1])
        most = self._count(counts[3]) if counts[3] else None if counts[2] else least
        if most is not None and most < least:
            raise self._error(self.offset, "this repeat's minimum is above its maximum")
        self.offset = counts.end()
        return least, most

    def _repeated(self, body: Node, offset: int, least: int, most: int | None) -> Node:
        """Nothing is possessive: `a++` repeats `a+`."""
        self._take("?")
        node = Repeat(offset, body, least, most)
        if (char := self._peek()) and char in "*+?{" and (counts := self._read_counts(char)):
            return self._repeated(node, offset, *counts)
        return node

    def _read_atom(self, char: str) -> Node:
        start = self.offset
        if char == "$" and not self.flags & MULTILINE:
            self.offset += 1
            node: Node = Anchor(start, Place.END)
        elif boundary := _BOUNDARY.match(self.pattern, start):
            self.offset = boundary.end()
            node = self._boundary(start, boundary[1])
        elif char in ".^$" or self.pattern.startswith((r"\A", r"\z"), start):
            node = super()._read_atom(char)
        else:
            self._has_table = False
            chars = self._read_class() if char == "[" else self._as_set(self._read_member())
            # The crate's Unicode may be newer than Python's, and know more letters and digits.
            unsure = property_class("Cn") if self._has_table else NO_CHARS
            if not self.flags & UNICODE:  # Without it, all else stands for bytes.
                unsure = _BEYOND_ASCII
            node = OneOf(start, charset.difference(chars, unsure))
        return Sequence(start, [node]) if isinstance(node, Anchor) else node  # it may be repeated

    def _boundary(self, start: int, kind: str) -> Node:
        if self.is_terminal:
            raise self._error(start, "a terminal cannot have a word boundary in this syntax")
        self.has_boundary = True
        if kind in "bB":
            place = Place.WORD_BOUNDARY if kind == "b" else Place.NOT_WORD_BOUNDARY
            return Anchor(start, place, _word_chars())
        word, is_start = OneOf(start, _word_chars()), kind == "<" or "start" in kind
        outside = Lookaround(start, word, behind=is_start, negate=True)
        inside = Lookaround(start, word, behind=not is_start, negate=False)
        return outside if "half" in kind else Sequence(start, [outside, inside])

    def _read_class(self) -> CharSet:
        if posix := _POSIX.match(self.pattern, self.offset) if self._class_depth else None:
            self.offset = posix.end()
            chars = self._folded(escapes.read_class(f"[{POSIX_CLASSES[posix[2]]}]", 0, 0)[0])
            return charset.complement(chars) if posix[1] else chars
        if (
            self.is_terminal
            and not self._class_depth
            and posix_advice(self.pattern[self.offset : self.offset + 24])
        ):
            raise self._error(self.offset, "a POSIX class stands within brackets: [[:digit:]]")
        self.offset += 1
        self._class_depth += 1
        negated = self._next() == "^" and self._take("^")
        # Leading hyphens, or else a leading bracket, are plain members.
        leading = "]" if self._next() == "]" and self._take("]") else ""
        while leading != "]" and self._next() == "-" and self._take("-"):
            leading = "-"
        chars = charset.union(charset.from_text(leading), self._read_union())
        while not self._take("]"):
            operator = self.pattern[self.offset]
            self.offset += 2
            other = self._read_union()
            common = charset.intersection(chars, other)
            whole = chars if operator == "-" else charset.union(chars, other)
            chars = common if operator == "&" else charset.difference(whole, common)
        self._class_depth -= 1
        return charset.complement(chars) if negated else chars

    def _read_union(self) -> CharSet:
        sets = []
        while (char := self._next()) != "]" and not self._at(*_OPERATORS):
            member = self._read_class() if char == "[" else self._read_member()
            is_range = self._next() == "-" and not self._at("--", "-]")
            if isinstance(member, str) and is_range:
                self.offset += 1
                self._next()
                start, last = self.offset, self._read_member()
                if not isinstance(last, str) or last < member:
                    raise self._error(start, "a range must end in one character, and run forwards")
                member = self._folded(CharSet((ord(member), ord(last) + 1)))
            sets.append(self._as_set(member))
        return charset.union(*sets)

    def _at(self, *texts: str) -> bool:
        return self.pattern.startswith(texts, self.offset)

    def _next(self) -> str:
        """Under the flag `x`, white space counts for nothing within a class too."""
        char = (
            self._peek() if self.flags & _VERBOSE else self.pattern[self.offset : self.offset + 1]
        )
        if not char:
            raise self._error(self.offset, "a character class is never closed")
        return char

    def _read_member(self) -> str | CharSet:
        pattern, start = self.pattern, self.offset
        if pattern[start] != "\\":
            self.offset += 1
            return pattern[start]
        letter = pattern[start + 1 : start + 2]
        member, self.offset = escapes.read_escape(pattern, start, 0, in_class=True)
        if isinstance(member, str) or not self.flags & UNICODE:
            return member
        self._has_table |= letter in "dDwWpP"
        if letter in "pP":
            member = self._folded(member if letter == "p" else charset.complement(member))
        elif letter in "dD":
            member = shorthand_class("d", True)
        else:
            member = WHITE_SPACE if letter in "sS" else _word_chars()
        return charset.complement(member) if letter.isupper() else member

    def _as_set(self, member: str | CharSet) -> CharSet:
        return self._folded(charset.from_text(member)) if isinstance(member, str) else member

    def _folded(self, chars: CharSet) -> CharSet:
        if not self.flags & IGNORECASE:
            return chars
        others = with_other_cases(charset.difference(chars, _TURKISH), True)
        return charset.union(chars, charset.difference(others, _TURKISH))

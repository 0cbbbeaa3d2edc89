"""ECMA-262 syntax in Unicode mode, read into a tree.

Schemas are written for many validators, so syntax that Unicode mode rejects keeps the meaning
that Python gives it or, failing that, the one that browsers do.
"""

from __future__ import annotations

import re

from guided.regex import charset
from guided.regex.charset import ALL_CHARS
from guided.regex.ecma_escapes import LINE_BREAKS, read_class, read_escape
from guided.regex.escapes import UNICODE
from guided.regex.parser import DOTALL, MULTILINE, Parser
from guided.regex.syntax import Alternation, Anchor, Lookaround, Node, OneOf, Place, Sequence
from guided.regex.unicode import shorthand_class

_WITHIN_LINE = charset.complement(LINE_BREAKS)
_ESCAPED_EDGES = {"A": Place.START, "Z": Place.END, "z": Place.END}
_NAMED_GROUP = re.compile(r"\(\?P?<(?![=!])([^>]*)(>?)")


def parse_ecma(pattern: str) -> Node:
    # The flag decides only how case is ignored: the classes are ECMA's whatever it says.
    return _EcmaParser(pattern, UNICODE).read_pattern()


class _EcmaParser(Parser):
    fixed_width_lookbehinds = False

    def _read_atom(self, char: str) -> Node:
        start = self.offset
        if char == "[":
            chars, self.offset = read_class(self.pattern, start, self.flags)
            return OneOf(start, chars)
        if char not in ".^$":
            return super()._read_atom(char)
        self.offset += 1
        if char == "^" and start == 0:
            # `^(?i)` means the same in every engine that takes it.
            self._read_global_flags()
        if char == ".":
            return OneOf(start, ALL_CHARS if self.flags & DOTALL else _WITHIN_LINE)
        if self.flags & MULTILINE:
            return Lookaround(start, OneOf(start, _WITHIN_LINE), behind=char == "^", negate=True)
        return Anchor(start, Place.START if char == "^" else Place.END)

    def _read_escape(self) -> Node:
        start = self.offset
        letter = self.pattern[start + 1 : start + 2]
        self.offset += 2
        if letter in _ESCAPED_EDGES:
            return Anchor(start, _ESCAPED_EDGES[letter])
        if letter == "b":
            return Anchor(start, Place.WORD_BOUNDARY, shorthand_class("w", False))
        if letter == "B":
            # Unlike most versions of `re`, ECMA finds a non-boundary in the empty text.
            within = Anchor(start, Place.NOT_WORD_BOUNDARY, shorthand_class("w", False))
            empty = Sequence(start, [Anchor(start, Place.START), Anchor(start, Place.END)])
            return Alternation(start, [within, empty])
        meaning, self.offset = read_escape(self.pattern, start, self.flags)
        if isinstance(meaning, str):
            return self._character(start, meaning)
        return OneOf(start, meaning)

    def _read_group_opening(self) -> str:
        named = _NAMED_GROUP.match(self.pattern, self.offset)
        if not named:
            return super()._read_group_opening()
        # Nothing can refer to a name, so it does no harm for two groups to share one.
        if not (named[2] and named[1].replace("$", "_").isidentifier()):
            raise self._error(named.start(1), "a group name must be an identifier, followed by >")
        self.offset = named.end()
        return ":"

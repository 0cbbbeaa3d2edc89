"""Patterns as JSON Schema means them: ECMA-262 in Unicode mode, matching anywhere in the text.

Schemas are written for many validators, so syntax that Unicode mode rejects keeps the meaning
that Python gives it or, failing that, the one that browsers do.
"""

from __future__ import annotations

import re

from guided import limits
from guided.regex import charset, escapes
from guided.regex.anchors import containing
from guided.regex.charset import ALL_CHARS, CharSet
from guided.regex.derivatives import closed
from guided.regex.escapes import BACKREFERENCE, UNICODE
from guided.regex.kinds import Term
from guided.regex.lowering import Lowering
from guided.regex.parser import DOTALL, MULTILINE, Parser
from guided.regex.syntax import (
    Alternation,
    Anchor,
    Lookaround,
    Node,
    OneOf,
    Place,
    Sequence,
    error_at,
)
from guided.regex.unicode import shorthand_class
from guided.util.ageing import DERIVATIVES, Recent

LINE_BREAKS = charset.from_text("\n\r\u2028\u2029")

_SPACES = charset.union(
    LINE_BREAKS,
    charset.from_text("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff"),
    CharSet((0x2000, 0x200B)),
)
_SHORTHANDS = {letter: shorthand_class(letter, False) for letter in "dDwW"} | {
    "s": _SPACES,
    "S": charset.complement(_SPACES),
}
_SURROGATE_PAIR = re.compile(r"\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_CONTROL = re.compile(r"\\c([A-Za-z])")
# Browsers read any unknown escape as its letter. These are the letters that mean nothing else
# in Python, PCRE or Java, so that the browsers' reading is the only one.
_PLAIN_LETTERS = frozenset("ijmqyFIJMOTY")

_WITHIN_LINE = charset.complement(LINE_BREAKS)
_ESCAPED_ANCHORS = {"A": Place.START, "Z": Place.END, "z": Place.END}
_NAMED_GROUP = re.compile(r"\(\?P?<(?![=!])([^>]*)(>?)")


def read_escape(
    pattern: str, start: int, flags: int, in_class: bool = False
) -> tuple[str | CharSet, int]:
    """One character or a set of them, and the offset after the escape."""
    letter = pattern[start + 1 : start + 2]
    if letter in _SHORTHANDS:
        return _SHORTHANDS[letter], start + 2
    if letter in _PLAIN_LETTERS:
        return letter, start + 2
    if letter == "k":
        raise error_at(pattern, start, BACKREFERENCE)
    if control := _CONTROL.match(pattern, start):
        return chr(ord(control[1]) % 32), control.end()
    if pair := _SURROGATE_PAIR.match(pattern, start):
        return bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"), pair.end()
    return escapes.read_escape(pattern, start, flags, in_class)


def parse_ecma(pattern: str) -> Node:
    # The flag decides only how case is ignored: the classes are ECMA's whatever it says.
    return _EcmaParser(pattern, UNICODE).read_pattern()


class _EcmaParser(Parser):
    fixed_width_lookbehinds = False
    dot = _WITHIN_LINE

    def _read_atom(self, char: str) -> Node:
        start = self.offset
        if char == "[":
            chars, self.offset = escapes.read_class(self.pattern, start, self.flags, read_escape)
            return OneOf(start, chars)
        if char not in ".^$":
            return super()._read_atom(char)
        self.offset += 1
        if char == "^" and start == 0:
            # `^(?i)` means the same in every engine that takes it.
            self._read_global_flags()
        if char == ".":
            return OneOf(start, ALL_CHARS if self.flags & DOTALL else self.dot)
        if self.flags & MULTILINE:
            return Lookaround(start, OneOf(start, _WITHIN_LINE), behind=char == "^", negate=True)
        return Anchor(start, Place.START if char == "^" else Place.END)

    def _read_escape(self) -> Node:
        start = self.offset
        letter = self.pattern[start + 1 : start + 2]
        self.offset += 2
        if letter in _ESCAPED_ANCHORS:
            return Anchor(start, _ESCAPED_ANCHORS[letter])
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


class _XGrammarParser(_EcmaParser):
    dot = charset.complement(charset.from_text("\n"))


def xgrammar_term(pattern: str, flags: int = DOTALL) -> Term:
    """The texts that `pattern` matches in full, in ECMA-262 as XGrammar reads it.

    Only ASCII letters have another case, and by default a dot matches a line feed too.
    """
    return closed(Lowering(pattern).term(_XGrammarParser(pattern, flags).read_pattern()))


_search_terms: Recent[str, Term] = Recent(DERIVATIVES)


def search_term(pattern: str) -> Term:
    """The closed term for the texts in which `pattern` finds a match."""
    if (known := _search_terms.recall(pattern)) is not None:
        return known
    try:
        term = closed(containing(parse_ecma(pattern), Lowering(pattern)))
    except RecursionError:
        raise limits.exceeded("nesting", "regex: the pattern nests too deeply") from None
    return _search_terms.keep(pattern, term, 200 + len(pattern))

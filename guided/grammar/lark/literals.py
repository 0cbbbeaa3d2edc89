"""Reads strings, regexes and ranges as Lark does.

Lark's own code hands each to Python's parser, which in Python 3.11 before 3.11.8 may raise
`SystemError` when another thread uses it too.
"""

from __future__ import annotations

import re

from lark import Token
from lark.lexer import Pattern, PatternRE, PatternStr

from guided.errors import ConstraintError
from guided.grammar.lark.source import Node, Source
from guided.regex.parser import parse

_ESCAPE = re.compile(r'\\(?:(?P<coded>[xuU][0-9A-Fa-f]*|[nftr])|\\"|.)', re.DOTALL)
_RETURN = re.compile(r"\r\n?")
# What text that was decoded in the wrong way holds.
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")


def literal_pattern(literal: Node, source: Source) -> Pattern:
    """The pattern of a `literal` or a `range` node."""
    try:
        pattern = (_range if literal.data == "range" else _literal)(*literal.children)
        if isinstance(pattern, PatternRE):
            parse(pattern.to_regexp())  # so that a fault is shown here, not in a joined pattern
    except ConstraintError as error:
        raise source.error(literal.children[0], str(error)) from None
    return pattern


def _literal(word: Token) -> Pattern:
    body, _, flags = word[1:].rpartition(word[0])
    if not body:
        raise ConstraintError("empty terminals are not allowed")
    if word.type == "STRING":
        return PatternStr(_unescaped(body).replace("\\\\", "\\"), flags)
    if "\n" in body and "x" not in flags:
        raise ConstraintError("a regex needs the x flag to go on over several lines")
    return PatternRE(_unescaped(body), flags)


def _range(*ends: Token) -> Pattern:
    first, last = (end[1:-1] for end in ends)
    if len(_unescaped(first)) != 1 or len(_unescaped(last)) != 1:
        raise ConstraintError("a range goes from one character to another")
    return PatternRE(f"[{first}-{last}]")


def _unescaped(text: str) -> str:
    if stray := _NOT_TEXT.search(text):
        raise ConstraintError(f"a literal cannot hold U+{ord(stray[0]):04X}: check the encoding")
    return _ESCAPE.sub(_read_escape, _RETURN.sub("\n", text))


def _read_escape(escape: re.Match[str]) -> str:
    if escape["coded"] is None:
        # A quote loses one backslash, even the second of a pair. All else is left to the regex.
        return escape[0].replace('\\"', '"')
    try:
        return escape[0].encode().decode("unicode_escape")
    except UnicodeDecodeError:
        raise ConstraintError("this literal has a malformed escape") from None

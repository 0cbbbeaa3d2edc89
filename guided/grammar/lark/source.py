"""Parses a grammar's text with the lark library, into a tree whose words know their places."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple, Protocol

from lark import Token, UnexpectedInput, UnexpectedToken, load_grammar
from lark.common import LexerConf, ParserConf
from lark.grammar import NonTerminal, Rule, RuleOptions, Terminal
from lark.lexer import PatternRE, TerminalDef
from lark.parse_tree_builder import ParseTreeBuilder
from lark.parser_frontends import ParsingFrontend
from lark.tree import SlottedTree

from guided.errors import ConstraintError
from guided.grammar.rules import Location
from guided.util.work import tick

# Lark's own patterns for these take exponential time over the backslashes of an unclosed literal,
# and quadratic time over blank lines.
_LINEAR = {
    "_NL": r"\r?\n\s*",
    "_NL_OR": r"\r?\n\s*\|",
    "STRING": r'"(?:\\.|[^"\\\n])*"i?',
    "REGEXP": r"/(?!/)(?:\\[\s\S]|[^/\\])*/[imslux]*",
}
_STRAY = {
    '"': "this string is never closed",
    "/": "this regex is never closed",
    "'": "Lark writes strings in double quotes",
    "<": 'for a special token, pass syntax="llguidance", or bind a terminal with terminals=',
    "=": "unexpected '=': a rule is written name: ...",
    "-": "unexpected '-': a name is made of letters, digits and '_'",
}
_DIRECTIVE = re.compile(r"%\w*")


class Node(Protocol):
    """`data` names one of the `RULES` in `lark.load_grammar`. Children are nodes and words."""

    data: str
    children: list[Any]


class Source(NamedTuple):
    """The grammar itself, or a file that it imports at the place `imported_at`."""

    name: str = ""
    imported_at: Location | None = None

    def location(self, word: Token) -> Location:
        return self.imported_at or _place(word)

    def error(self, word: Token | Location, problem: str) -> ConstraintError:
        place = word if isinstance(word, Location) else _place(word)
        if self.imported_at is None:
            return place.error(problem)
        return self.imported_at.error(
            f"in {self.name}, line {place.line}, column {place.column}: {problem}"
        )


def _place(word: Token) -> Location:
    return Location(word.line or 1, word.column or 1)


def parse(text: str, source: Source) -> list[Node]:
    """The statements of a grammar."""
    try:
        return _parser()(text + "\n").children
    except UnexpectedToken as error:
        raise source.error(*_misplaced(error)) from None
    except UnexpectedInput as error:
        raise source.error(Location(error.line, error.column), _stray(error, text)) from None


def symbols(node: Node) -> Iterator[Token]:
    """The names of rules and terminals that `node` uses, in order."""
    pending = [node]
    while pending:
        node = pending.pop()
        kind = node.data
        if kind in ("terminal", "nonterminal"):
            yield node.children[0]
        elif kind in ("alias", "expr"):
            pending.append(node.children[0])
        elif kind not in ("literal", "range"):
            pending += reversed(node.children)


@cache
def _parser() -> Callable[[str], Node]:
    """The parser that Lark reads grammars with.

    Lark's own copy first searches its fixed terminals for collisions, which takes fifteen times as
    long as building it.
    """
    terminals = [
        TerminalDef(name, PatternRE(pattern))
        for name, pattern in (load_grammar.TERMINALS | _LINEAR).items()
    ]
    rules = [
        Rule(
            NonTerminal(name.lstrip("?")),
            [_symbol(word) for word in option.split()],
            order,
            options=RuleOptions(expand1=name.startswith("?")),
        )
        for name, options in load_grammar.RULES.items()
        for order, option in enumerate(options)
    ]
    callbacks = ParseTreeBuilder(rules, SlottedTree).create_callback()  # type: ignore[no-untyped-call]
    # The parser calls these with each word that it takes.
    callbacks.update(dict.fromkeys(load_grammar.TERMINALS, _counted))
    lexing = LexerConf(terminals, re, ["WS", "COMMENT", "BACKSLASH"], skip_validation=True)
    lexing.lexer_type = "basic"
    parsing = ParserConf(rules, callbacks, ["start"])
    parsing.parser_type = "lalr"
    return ParsingFrontend(lexing, parsing, None).parse


def _counted(word: Token) -> Token:
    tick()
    return word


def _symbol(name: str) -> Terminal | NonTerminal:
    if not name.isupper():
        return NonTerminal(name)
    # An %ignore has no name to report it by, so its keyword is kept.
    return Terminal(name, filter_out=name.startswith("_") and name != "_IGNORE")


def _misplaced(error: UnexpectedToken) -> tuple[Token, str]:
    word: Token = error.token
    openings = [
        each
        for each in error.state.value_stack
        if isinstance(each, Token) and each.type in ("_LPAR", "_LBRA", "_LBRACE")
    ]
    if word.type == "_NL" and openings:
        return openings[-1], f"this {openings[-1].value!r} is not closed on its line"
    if word.type in ("_RPAR", "_RBRA") and not openings:
        return word, f"this {word.value!r} closes nothing"
    found = "unexpected end of line" if word.type == "_NL" else f"unexpected {word.strip()!r:.40}"
    if "_COLON" in error.expected:
        return word, f"{found}: expected a lower-case or an upper-case name, and then ':'"
    if word.type == "_LBRACE" or (openings and openings[-1].type == "_LBRACE"):
        return word, f"{found}: braces are for templates, and a count is written ~2 or ~2..5"
    return word, found


def _stray(error: UnexpectedInput, text: str) -> str:
    offset = error.pos_in_stream or 0
    if directive := _DIRECTIVE.match(text, offset):
        if directive[0] == "%json":
            return (
                '%json is not Lark\'s: pass syntax="llguidance", or bind a terminal with terminals='
            )
        return f"Lark has no directive {directive[0]:.40}"
    return _STRAY.get(text[offset], f"unexpected {text[offset]!r}")

"""Reads GBNF, in llama.cpp's dialect and in XGrammar's, which is the one that vLLM takes."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from guided.constraint import Note
from guided.grammar.attributes import limited
from guided.grammar.gbnf_macros import MACROS, read_macro
from guided.grammar.gbnf_words import class_members, split_words, string_value
from guided.grammar.rules import (
    SHORT_COUNTS,
    Expression,
    Location,
    Reference,
    Repetition,
    Rule,
    Rules,
    all_of,
    any_of,
    checked_counts,
)
from guided.grammar.words import Word, token_of
from guided.regex import terms
from guided.regex.kinds import ANY_CHAR
from guided.util.text import BYTE_ORDER_MARK, LINE_BREAK
from guided.util.work import tick

_START = "root"

_RULE_HEAD = re.compile(r'[^\s:"/\[]*(?:\[[^\]\n]*\])?\s*::=')
_COUNT = re.compile(r"\{\s*(?:([0-9]+)\s*)?(?:(,)\s*(?:(?:([0-9]+)|-1)\s*)?)?\}")
_ATTRIBUTE = re.compile(r'\s*(\w+)\s*(?:=\s*("[^"]*"|[^\s,\]]+)\s*)?[,\]]')


def looks_like_gbnf(text: str) -> bool:
    """Whether the first thing after the comments is `name ::=`, as it never is in Lark."""
    lines = (line.strip() for line in LINE_BREAK.split(text.removeprefix(BYTE_ORDER_MARK)))
    code = "\n".join(line for line in lines if line and not line.startswith(("#", "//")))
    return _RULE_HEAD.match(code) is not None


def read_gbnf(text: str, start: str | None = None) -> tuple[Rules, tuple[Note, ...]]:
    words = split_words(text.removeprefix(BYTE_ORDER_MARK))
    definitions = list(_definitions(words))
    names = {head.text for head, _, _ in definitions}
    by_name: dict[str, Rule] = {}
    notes: list[Note] = []
    for head, attributes, words in definitions:
        if head.text in by_name:
            line = by_name[head.text].location.line
            raise head.location.error(f"the rule {head.text!r} is already defined on line {line}")
        body = _read_body(deque(words), names)
        if attributes and not (rule := limited(body, head, attributes, notes)).is_plain:
            body = rule
        by_name[head.text] = Rule(body, head.location)
    if start is None and _START not in by_name:
        raise Location(1, 1).error(f"there is no rule {_START!r}, where a GBNF grammar starts")
    return Rules(_START if start is None else start, by_name), tuple(notes)


def _definitions(words: list[Word]) -> Iterator[tuple[Word, dict[str, Word], list[Word]]]:
    """Each rule's name, attributes and body. It runs up to the next, over any number of lines."""
    if words and words[-1].kind == "stray":
        raise words[-1].location.error(words[-1].text)
    signs = [index for index, word in enumerate(words) if word.kind == "::="]
    # To the lexer, attributes look like a class.
    heads = [sign - 1 - (sign > 1 and words[sign - 1].kind == "class") for sign in signs]
    for index in heads:
        if (head := words[max(index, 0)]).kind != "name":
            raise head.location.error("expected a rule's name before '::='")
    if words and heads[:1] != [0]:
        raise words[0].location.error("expected a rule, written name ::= ...")
    for sign, (start, stop) in zip(signs, pairwise([*heads, len(words)]), strict=True):
        attributes = _attributes(words[sign - 1]) if sign > start + 1 else {}
        yield words[start], attributes, words[sign + 1 : stop]


def _attributes(word: Word) -> dict[str, Word]:
    attributes, offset = {}, 1
    while offset < len(word.text):
        match = _ATTRIBUTE.match(word.text, offset)
        if match is None or match[1] in attributes:
            problem = "expected attributes, each once, as in [lazy, max_tokens=5]"
            raise word.location_at(offset).error(problem)
        attributes[match[1]] = Word("name", match[2] or match[1], word.location_at(match.start(1)))
        offset = match.end()
    return attributes


@dataclass
class _Group:
    """A pair of parentheses, or a whole body, while it is read."""

    opening: Word | None = None
    options: list[list[Expression]] = field(default_factory=lambda: [[]])

    def expression(self) -> Expression:
        return any_of([all_of(parts) for parts in self.options])


def _read_body(words: deque[Word], names: Collection[str]) -> Expression:
    groups = [_Group()]  # a stack of our own, since generated grammars nest deeply
    while words:
        tick()
        word, parts = words.popleft(), groups[-1].options[-1]
        if word.kind in ("(", "(="):
            groups.append(_Group(word))
        elif word.kind == ")":
            closed = groups.pop()
            if closed.opening is None:
                raise word.location.error("this ')' closes nothing")
            if closed.opening.kind == "(":
                groups[-1].options[-1].append(closed.expression())
            elif words or len(groups) > 1:
                # At the end of a rule it only tells XGrammar what its callers go on with.
                raise closed.opening.location.error("a lookahead hint must end its rule")
        elif word.kind == "|":
            groups[-1].options.append([])
        elif word.kind == "count" or word.kind in SHORT_COUNTS:
            if not parts:
                raise word.location.error(f"there is nothing before {word.text!r} to repeat")
            parts[-1] = Repetition(parts[-1], *_count(word))
        elif word.text in MACROS and word.text not in names and words and words[0].kind == "(":
            parts.append(read_macro(word, words))
        elif word.kind == "name":
            parts.extend(_references(word, names))
        else:
            parts.append(_terminal(word))
    if (opening := groups[-1].opening) is not None:
        raise opening.location.error("this '(' is never closed")
    return groups[0].expression()


def _count(word: Word) -> tuple[int, int]:
    if word.kind in SHORT_COUNTS:
        return SHORT_COUNTS[word.kind]
    match = _COUNT.fullmatch(word.text)
    if match is None or not (match[1] or match[3]):
        raise word.location.error(f"expected {{m}}, {{m,}} or {{m,n}}, not {word.text!r:.40}")
    return checked_counts(
        match[1] or "0", (match[3] or "") if match[2] else match[1], word.location
    )


def _references(word: Word, names: Collection[str]) -> Iterator[Expression]:
    """To XGrammar a dot is part of a name, and to llama.cpp it is any character."""
    if word.text in names:
        yield Reference(word.text, word.location)
        return
    pieces = list(re.finditer(r"\.|[^.]+", word.text))
    if not all(piece[0] == "." or piece[0] in names for piece in pieces):
        yield Reference(word.text, word.location)  # undefined, and reported as it was written
        return
    for piece in pieces:
        location = Location(word.location.line, word.location.column + piece.start())
        yield ANY_CHAR if piece[0] == "." else Reference(piece[0], location)


def _terminal(word: Word) -> Expression:
    if word.kind == "string":
        return terms.literal(string_value(word))
    if word.kind == "class":
        return terms.chars(class_members(word))
    if word.kind == "token":
        return token_of(word)
    advice = ": a rule is written name ::= ..." if word.kind == "=" else ""
    raise word.location.error(f"unexpected {word.text!r}{advice}")

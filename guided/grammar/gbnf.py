"""Reads GBNF, in llama.cpp's dialect and in XGrammar's, which is the one that vLLM takes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from guided.composition import Token
from guided.errors import ConstraintError, LimitError
from guided.grammar.gbnf_words import Word, class_members, split_words, string_value
from guided.grammar.rules import (
    SHORT_COUNTS,
    Alternation,
    Concatenation,
    Expression,
    Location,
    Reference,
    Repetition,
    Rule,
    Rules,
)
from guided.regex import terms
from guided.regex.lowering import pattern_term
from guided.regex.terms import UNBOUNDED
from guided.util.text import BYTE_ORDER_MARK, LINE_BREAK
from guided.util.work import check_work, tick

_START = "root"
_MAX_TOKEN_IDS = 1 << 20

_RULE_HEAD = re.compile(r'[^\s:"/\[]*(?:\[[^\]\n]*\])?\s*::=')
_COUNT = re.compile(r"\{\s*(?:([0-9]+)\s*)?(?:(,)\s*(?:(?:([0-9]+)|-1)\s*)?)?\}")
_TOKEN_IDS = re.compile(r"\s*([0-9]{1,10})\s*(?:-\s*([0-9]{1,10})\s*)?")
_REFUSED_MACROS = ("Substring", "TagDispatch", "TokenTagDispatch")
_MACROS = ("Token", "ExcludeToken", "Regex", *_REFUSED_MACROS)


def looks_like_gbnf(text: str) -> bool:
    """Whether the first thing after the comments is `name ::=`, as it never is in Lark."""
    lines = (line.strip() for line in LINE_BREAK.split(text.removeprefix(BYTE_ORDER_MARK)))
    code = "\n".join(line for line in lines if line and not line.startswith(("#", "//")))
    return _RULE_HEAD.match(code) is not None


def read_gbnf(text: str, start: str | None = None) -> Rules:
    words = split_words(text.removeprefix(BYTE_ORDER_MARK))
    definitions = list(_definitions(words))
    names = {head.text for head, _ in definitions}
    by_name: dict[str, Rule] = {}
    for head, body in definitions:
        if head.text in by_name:
            line = by_name[head.text].location.line
            raise head.location.error(f"the rule {head.text!r} is already defined on line {line}")
        by_name[head.text] = Rule(_read_body(body, names), head.location)
    if start is None and _START not in by_name:
        raise Location(1, 1).error(f"there is no rule {_START!r}, where a GBNF grammar starts")
    return Rules(_START if start is None else start, by_name)


def _definitions(words: list[Word]) -> Iterator[tuple[Word, list[Word]]]:
    """Each rule's name and body. A rule runs up to the next one, over any number of lines."""
    heads = [index - 1 for index, word in enumerate(words) if word.kind == "::="]
    if words and words[-1].kind == "stray":
        # A macro that is refused anyway has arguments in a syntax of their own.
        for word, following in pairwise(words):
            if word.text in _REFUSED_MACROS and following.kind == "(":
                raise _unsupported(word)
        raise words[-1].location.error(words[-1].text)
    for index in heads:
        head = words[max(index, 0)]
        if head.kind == "class" and index and words[index - 1].kind == "name":
            raise head.location.error(f"the rule attributes {head.text} are not supported")
        if head.kind != "name":
            raise head.location.error("expected a rule's name before '::='")
    if words and heads[:1] != [0]:
        raise words[0].location.error("expected a rule, written name ::= ...")
    for start, stop in pairwise([*heads, len(words)]):
        yield words[start], words[start + 2 : stop]


@dataclass
class _Group:
    """A pair of parentheses, or a whole body, while it is read."""

    opening: Word | None = None
    options: list[list[Expression]] = field(default_factory=lambda: [[]])

    def expression(self) -> Expression:
        options = [
            Concatenation(tuple(parts)) if len(parts) > 1 else parts[0] if parts else terms.EMPTY
            for parts in self.options
        ]
        return options[0] if len(options) == 1 else Alternation(tuple(options))


def _read_body(words: list[Word], names: Collection[str]) -> Expression:
    groups = [_Group()]  # a stack of our own, since generated grammars nest deeply
    index = 0
    while index < len(words):
        tick()
        word, parts = words[index], groups[-1].options[-1]
        index += 1
        if word.kind == "(":
            groups.append(_Group(word))
        elif word.kind == ")":
            if len(groups) == 1:
                raise word.location.error("this ')' closes nothing")
            closed = groups.pop()
            groups[-1].options[-1].append(closed.expression())
        elif word.kind == "|":
            groups[-1].options.append([])
        elif word.kind == "count" or word.kind in SHORT_COUNTS:
            if not parts:
                raise word.location.error(f"there is nothing before {word.text!r} to repeat")
            parts[-1] = Repetition(parts[-1], *_count(word))
        elif word.text in _MACROS and word.text not in names and _kind_at(words, index) == "(":
            arguments, index = _arguments(word, words, index + 1)
            parts.append(_macro(word, arguments))
        elif word.kind == "name":
            parts.extend(_references(word, names))
        else:
            parts.append(_terminal(word))
    if (opening := groups[-1].opening) is not None:
        raise opening.location.error("this '(' is never closed")
    return groups[0].expression()


def _kind_at(words: list[Word], index: int) -> str | None:
    return words[index].kind if index < len(words) else None


def _count(word: Word) -> tuple[int, int]:
    if word.kind in SHORT_COUNTS:
        return SHORT_COUNTS[word.kind]
    match = _COUNT.fullmatch(word.text)
    if match is None or not (match[1] or match[3]):
        raise word.location.error(f"expected {{m}}, {{m,}} or {{m,n}}, not {word.text!r:.40}")
    low, high = match[1] or "0", match[3] if match[2] else match[1]
    if any(len(digits) > 20 or int(digits) >= UNBOUNDED for digits in (low, high or "0")):
        raise word.location.error(f"a count must be below {UNBOUNDED:,}")
    if high and int(high) < int(low):
        raise word.location.error(f"the count {{{low},{high}}} runs backwards")
    word.location.check_count(int(high or low))
    return int(low), int(high) if high else UNBOUNDED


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
        yield terms.ANY_CHAR if piece[0] == "." else Reference(piece[0], location)


def _terminal(word: Word) -> Expression:
    if word.kind == "string":
        return terms.literal(string_value(word))
    if word.kind == "class":
        return terms.chars(class_members(word))
    if word.kind == "token":
        name = word.text.removeprefix("!")
        negate = name != word.text
        if name.startswith("<[") and name.endswith("]>"):
            return Token(*_token_ids(name[2:-2].split(","), word), negate=negate)
        return Token(name, negate=negate)
    if word.kind == "(=":
        raise word.location.error(
            "the lookahead assertion (= ...) is not supported: "
            "if it is only a hint for XGrammar, delete it"
        )
    raise word.location.error(f"unexpected {word.text!r}")


def _token_ids(items: list[str], word: Word) -> list[int]:
    token_ids: list[int] = []
    for item in items or [""]:
        match = _TOKEN_IDS.fullmatch(item)
        if match is None:
            raise word.location.error(f"expected a token id or a range of them, not {item!r:.40}")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise word.location.error(f"the range {first}-{last} runs backwards")
        if len(token_ids) + last - first >= _MAX_TOKEN_IDS:
            raise word.location.error(f"this names more than {_MAX_TOKEN_IDS:,} tokens")
        check_work(50 * (last - first + 1))
        token_ids += range(first, last + 1)
    return token_ids


def _arguments(macro: Word, words: list[Word], start: int) -> tuple[list[Word], int]:
    """The arguments from `start` on, and the index after their closing parenthesis."""
    for index in range(start, len(words)):
        if words[index].kind == ")":
            return [word for word in words[start:index] if word.kind != ","], index + 1
    raise macro.location.error(f"{macro.text}( is never closed")


def _macro(macro: Word, arguments: list[Word]) -> Expression:
    if macro.text in ("Token", "ExcludeToken"):
        token_ids = _token_ids([word.text for word in arguments], macro)
        return Token(*token_ids, negate=macro.text == "ExcludeToken")
    if macro.text != "Regex":
        raise _unsupported(macro)
    if [word.kind for word in arguments] != ["string"]:
        raise macro.location.error("Regex(...) takes one string")
    pattern = string_value(arguments[0])
    try:
        return pattern_term(pattern)
    except LimitError as error:
        located = arguments[0].location.error(str(error))
        raise LimitError(str(located)).wrapping(located) from None
    except ConstraintError as error:
        raise arguments[0].location.error(str(error)) from error


def _unsupported(macro: Word) -> ConstraintError:
    remedy = ": use guided.StructuralTag" if macro.text.endswith("TagDispatch") else ""
    return macro.location.error(f"XGrammar's {macro.text}(...) is not supported{remedy}")

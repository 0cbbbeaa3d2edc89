"""Parses llguidance's syntax into blocks of definitions."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from guided.errors import ConstraintError
from guided.grammar.llguidance.words import split_words, string_value
from guided.grammar.rules import SHORT_COUNTS, checked_counts
from guided.grammar.words import Word

_VALUES = ("name", "string", "regex", "token", "grammar", "%json", "%regex")
_STARTS = (*_VALUES, "(", "[", "~", "%lark")
_PARAMETRIC = "parametric rules, with '::' and %if, are not supported"
_LARK_ONLY = 'are not in llguidance\'s syntax: pass syntax="lark"'


class Operation(NamedTuple):
    """`sign` is "|", "&", "~", ".." for a range, "," for a sequence or "*" for a repeat."""

    sign: str
    parts: tuple[Node, ...]
    word: Word
    counts: tuple[int, int] = (1, 1)


class Definition(NamedTuple):
    name: Word
    body: Node
    attributes: dict[str, Word]  # each with its value, or its own name if it has none


@dataclass(eq=False)
class Block:
    """A whole grammar, or one within `%lark {...}`."""

    word: Word
    definitions: dict[str, Definition] = field(default_factory=dict)
    ignored: list[Node] = field(default_factory=list)
    options: list[Word] = field(default_factory=list)


Node: TypeAlias = Word | Operation | Block


def is_terminal(name: str) -> bool:
    return name.lstrip("_")[0].isupper()


def parse(text: str) -> Block:
    parser = _Parser(text)
    return parser.block(parser.words[0], "end")


class _Parser:
    def __init__(self, text: str) -> None:
        self.words: deque[Word] = deque()
        for word in split_words(text):
            if word.kind in ("::", "%if"):
                raise word.location.error(_PARAMETRIC)
            # An option may start a line of its own.
            while word.kind == "|" and self.words and self.words[-1].kind == "break":
                self.words.pop()
            self.words.append(word)

    def _take(self, *kinds: str) -> Word | None:
        return self.words.popleft() if self.words[0].kind in kinds else None

    def _expect(self, what: str, *kinds: str) -> Word:
        if (word := self._take(*kinds)) is None:
            raise self._unexpected(what)
        return word

    def _unexpected(self, what: str) -> ConstraintError:
        word = self.words[0]
        found = "the end of the line" if word.kind in ("break", "end") else f"{word.text!r:.40}"
        return word.location.error(f"expected {what}, not {found}")

    def block(self, opening: Word, closer: str) -> Block:
        block = Block(opening)
        while not self._take(closer):
            if self.words[0].kind == "end":
                raise opening.location.error("this %lark is never closed with '}'")
            if not self._take("break"):
                self._statement(block)
                if self.words[0].kind not in ("break", "end", closer):
                    raise self._unexpected("the end of the line")
        return block

    def _statement(self, block: Block) -> None:
        if options := self._take("%llguidance", "%grammar_options"):
            block.options.append(options)
        elif self._take("%ignore"):
            block.ignored.append(self._options())
        elif self._take("%import"):
            for name, common in self._imports():
                _define(block, Definition(name, common._replace(kind="common"), {}))
        elif directive := self._take("%declare", "%override", "%extend"):
            raise directive.location.error(f"directives such as {directive.text} {_LARK_ONLY}")
        else:
            self._take("!")  # These two only shape Lark's tree.
            self._take("?")
            name = self._expect("a rule, a terminal or a directive", "name")
            if extra := self._take("{", "."):
                raise extra.location.error(f"templates and priorities {_LARK_ONLY}")
            attributes = self._attributes(name) if self._take("[") else {}
            self._expect("':'", ":")
            _define(block, Definition(name, self._options(), attributes))

    def _imports(self) -> list[tuple[Word, Word]]:
        if self.words[0].text != "common":
            raise self.words[0].location.error(f"imports from other than common {_LARK_ONLY}")
        self.words.popleft()
        if self._take("."):
            name = self._expect("a terminal's name", "name")
            return [(self._expect("a name", "name") if self._take("->") else name, name)]
        self._expect("'.' or '('", "(")
        names = [self._expect("a terminal's name", "name")]
        while self._expect("',' or ')'", ",", ")").kind == ",":
            names.append(self._expect("a terminal's name", "name"))
        return [(name, name) for name in names]

    def _attributes(self, rule: Word) -> dict[str, Word]:
        if is_terminal(rule.text):
            raise rule.location.error("only a rule, whose name is in lower case, has attributes")
        attributes: dict[str, Word] = {}
        while not self._take("]"):
            value = name = self._expect("an attribute", "name")
            if self._take("="):
                value = self._expect("a value", "string", "regex", "name", "number", "%regex")
            if attributes.setdefault(name.text, value) is not value:
                raise name.location.error(f"the attribute {name.text} comes twice")
            if not self._take(",") and self.words[0].kind != "]":
                raise self._unexpected("',' or ']'")
        return attributes

    def _options(self) -> Node:
        start = self.words[0]
        options: list[Node] = []
        while not options or self._take("|"):
            first, operands = self.words[0], [self._sequence()]
            while self._take("&"):
                operands.append(self._sequence())
            if self._take("->"):  # An alias only names a node of Lark's tree.
                self._expect("a name", "name")
            options.append(_joined("&", operands, first))
        return _joined("|", options, start)

    def _sequence(self) -> Node:
        start, parts = self.words[0], []
        while self.words[0].kind in _STARTS:
            atom, operator = self._atom(), self.words[0]
            counts = self._counts()
            parts.append(atom if counts is None else Operation("*", (atom,), operator, counts))
        return _joined(",", parts, start)

    def _atom(self) -> Node:
        word = self._expect("something to match", *_STARTS)
        if word.kind == "~":
            return Operation("~", (self._atom(),), word)
        if word.kind == "%lark":
            self._expect("'{'", "{")
            return self.block(word, "}")
        if word.kind in ("(", "["):
            body = self._options()
            if self.words[0].kind in ("break", "end"):
                raise word.location.error(f"this {word.text!r} is not closed on its line")
            closer = ")" if word.kind == "(" else "]"
            self._expect(repr(closer), closer)
            return body if word.kind == "(" else Operation("*", (body,), word, (0, 1))
        if word.kind == "string" and self._take(".."):
            ends = word, self._expect("a string", "string")
            if any(len(string_value(each)) != 1 or each.text.endswith("i") for each in ends):
                raise word.location.error("a range goes from one character to another")
            return Operation("..", ends, word)
        return word

    def _counts(self) -> tuple[int, int] | None:
        operator = self.words[0]
        if self._take(*SHORT_COUNTS):
            return SHORT_COUNTS[operator.kind]
        if operator.kind == "~" and self.words[1].kind == "number":
            self.words.popleft()
            low = self.words.popleft().text
            high = self._expect("a number", "number").text if self._take("..") else low
        elif self._take("{"):
            if self.words[0].kind in _VALUES:
                raise operator.location.error(f"templates {_LARK_ONLY}")
            low = high = "" if self.words[0].kind == "," else self._expect("a count", "number").text
            if self._take(","):
                high = word.text if (word := self._take("number")) else ""
            self._expect("'}'", "}")
        else:
            return None
        return checked_counts(low, high, operator.location)


def _joined(sign: str, parts: list[Node], word: Word) -> Node:
    return parts[0] if len(parts) == 1 else Operation(sign, tuple(parts), word)


def _define(block: Block, definition: Definition) -> None:
    name = definition.name
    known = block.definitions.setdefault(name.text, definition)
    if known is not definition:
        line = known.name.location.line
        raise name.location.error(f"{name.text!r} is already defined on line {line}")

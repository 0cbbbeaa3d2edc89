"""Turns a grammar in llguidance's syntax into rules."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from guided.constraint import Constraint, Note
from guided.errors import ConstraintError
from guided.grammar.attributes import limited
from guided.grammar.llguidance import directives
from guided.grammar.llguidance.common import COMMON
from guided.grammar.llguidance.skips import Skips
from guided.grammar.llguidance.syntax import Block, Definition, Node, Operation, is_terminal, parse
from guided.grammar.llguidance.words import string_value
from guided.grammar.rules import (
    Expression,
    Limited,
    Location,
    Reference,
    Repetition,
    Rule,
    Rules,
    all_of,
    any_of,
)
from guided.grammar.words import Word, token_of
from guided.regex import terms
from guided.regex.charset import CharSet
from guided.regex.kinds import EMPTY, Term
from guided.regex.rust import rust_term
from guided.schema.read.keywords import KeyOptions
from guided.util.work import tick

_MAX_FACTORS = 20_000
_LAZY_REPEAT = re.compile(r"(?<!\\)[*+}]\?")
_NOT_TEXT = {"token": "a special token", "grammar": "another grammar", "%json": "%json"}


def read_llguidance(
    text: str, start: str, bound: Mapping[str, Constraint], options: KeyOptions
) -> tuple[Rules, tuple[Note, ...]]:
    """`text` may also be a list of grammars in JSON, which refer to each other as `@name`."""
    first, named = directives.listed_grammars(text)
    reader = _Reader(bound, named, options)
    whole = reader.grammar(first, start)
    reader.read_pending()
    for name in bound.keys() - reader.used:
        raise ConstraintError(f"terminals= binds {name!r}, which is no terminal of the grammar")
    reader.rules[""] = Rule(whole, Location(1, 1))
    return Rules("", reader.rules), tuple(dict.fromkeys(reader.notes))


class _Reader:
    """What all the blocks of a grammar share."""

    def __init__(
        self, bound: Mapping[str, Constraint], named: Mapping[str, Any], options: KeyOptions
    ) -> None:
        self.bound = bound
        self.named = named
        self.options = options
        self.used: set[str] = set()
        self.notes: list[Note] = []
        self.rules: dict[str, Rule] = {}
        self.pending: list[tuple[_Scope, Definition, str]] = []
        self.block_count = 0

    def grammar(self, source: str | dict[str, Any], start: str = "start") -> Expression:
        """From a grammar's text, or a schema."""
        if isinstance(source, str):
            return _Scope(self, parse(source)).start(start)
        return directives.json_constraint(source, self.options, Location(1, 1), self.notes)

    def named_grammar(self, word: Word) -> Expression:
        name = word.text[1:]
        if name in self.bound:
            self.used.add(name)
            return self.bound[name]
        if name not in self.named:
            raise word.location.error(f"there is no grammar named {name!r}")
        if word.text not in self.rules:
            self.rules[word.text] = Rule(EMPTY, word.location)
            with word.location.blamed(word.text):
                self.rules[word.text] = Rule(self.grammar(self.named[name]), word.location)
        return Reference(word.text, word.location)

    def read_pending(self) -> None:
        for scope, definition, name in self.pending:
            self.rules[name] = Rule(scope.rule(definition), definition.name.location)


class _Scope:
    """One block, with its own names and ignored text. Only what its start reaches is read."""

    def __init__(self, reader: _Reader, block: Block) -> None:
        self._reader = reader
        self._block = block
        self._suffix = f" (nested {reader.block_count})" if reader.block_count else ""
        reader.block_count += 1
        self._references: dict[str, Reference] = {}
        self._terms: dict[str, Term | None] = {}  # None while it is being read
        self._flags = directives.read_options(block.options, reader.notes)
        ignored = [self._term(each) for each in block.ignored]
        self._skips = Skips(ignored, "ignore_once" in self._flags) if ignored else None

    def start(self, name: str) -> Expression:
        if name not in self._block.definitions or is_terminal(name):
            raise self._block.word.location.error(f"there is no rule {name!r} to start from")
        rule = self._reference(self._block.definitions[name].name)
        if self._skips is None:
            return rule
        first = self._skips.after if "allow_initial_skip" in self._flags else EMPTY
        return all_of([first, rule, self._skips.at_end])

    def _definition(self, word: Word) -> Definition:
        if (definition := self._block.definitions.get(word.text)) is None:
            kind = "terminal" if is_terminal(word.text) else "rule"
            raise word.location.error(f"the {kind} {word.text!r} is not defined")
        return definition

    def _reference(self, word: Word) -> Reference:
        if word.text not in self._references:
            name = word.text + self._suffix
            self._reader.pending.append((self, self._definition(word), name))
            self._references[word.text] = Reference(name, word.location)
        return self._references[word.text]

    def rule(self, definition: Definition) -> Expression:
        name, body, given = definition
        attributes = dict(given)
        endings = [attributes.pop(key) for key in ("stop", "suffix") if key in attributes]
        if len(endings) > 1:
            raise name.location.error("a rule takes stop or suffix, and not both")
        rule = limited(EMPTY, name, attributes, self._reader.notes)
        # An empty stop leaves the end to the model.
        if endings and endings[0].text != '""':
            whole = terms.sequence(self._term(body), self._term(endings[0]))
            rule = replace(rule, body=whole, is_lazy=True)
        elif rule.is_plain:
            return self._expression(body)
        elif self._is_text(body):
            rule = replace(rule, body=self._term(body))
        else:
            return self._limited_rule(rule, body)
        return self._skipping(replace(rule, wins=rule.is_lazy))

    def _limited_rule(self, rule: Limited, body: Node) -> Expression:
        *before, last = body.parts if isinstance(body, Operation) and body.sign == "," else [body]
        if rule.is_lazy and isinstance(last, Word) and last.kind == "token":
            # No text holds a special token, so this ends at the first anyway.
            text = replace(rule, body=terms.sequence(*map(self._term, before)), is_lazy=False)
            return all_of([text, self._expression(last)])
        return replace(rule, body=self._expression(body))

    def _is_text(self, node: Node) -> bool:
        if isinstance(node, Operation):
            return all(map(self._is_text, node.parts))
        if isinstance(node, Block) or node.kind in _NOT_TEXT:
            return False
        return node.kind != "name" or (
            is_terminal(node.text) and node.text not in self._reader.bound
        )

    def _skipping(self, expression: Expression) -> Expression:
        if self._skips is None or expression is EMPTY:
            return expression
        if isinstance(expression, Term):
            return self._skips.around(expression)
        return all_of([expression, self._skips.after])

    def _expression(self, node: Node) -> Expression:
        tick()
        reader = self._reader
        if isinstance(node, Block):
            return self._skipping(_Scope(reader, node).start("start"))
        if isinstance(node, Operation):
            if node.sign == "*":
                return Repetition(self._expression(node.parts[0]), *node.counts)
            if node.sign in "|,":
                parts = [self._expression(part) for part in node.parts]
                return any_of(parts) if node.sign == "|" else all_of(parts)
        elif node.kind == "name" and not is_terminal(node.text):
            return self._reference(node)
        elif node.kind == "name" and node.text in reader.bound:
            reader.used.add(node.text)
            return self._skipping(reader.bound[node.text])
        elif node.kind == "token":
            return self._skipping(token_of(node))
        elif node.kind == "grammar":
            return self._skipping(reader.named_grammar(node))
        elif node.kind == "%json":
            return self._skipping(directives.inline_schema(node, reader.options, reader.notes))
        return self._skipping(self._term(node))

    def _term(self, node: Node) -> Term:
        tick()
        if isinstance(node, Block):
            raise node.word.location.error("a terminal cannot hold %lark")
        if isinstance(node, Word):
            return self._named_term(node) if node.kind == "name" else self._literal(node)
        if node.sign == "..":
            first, last = (ord(string_value(each)) for each in node.parts if isinstance(each, Word))
            if last < first:
                raise node.word.location.error("this range runs backwards")
            return terms.chars(CharSet((first, last + 1)))
        parts = [self._term(part) for part in node.parts]
        if node.sign == "*":
            return terms.repeat(parts[0], *node.counts)
        if node.sign == "~":
            return terms.negation(parts[0])
        if node.sign == ",":
            # A terminal holds a copy of each one that it uses, so a few lines can keep doubling it.
            if sum(len(terms.factors(part)) for part in parts) > _MAX_FACTORS:
                problem = f"written out, this has over {_MAX_FACTORS:,} parts: make it a rule"
                raise node.word.location.error(problem)
            return terms.sequence(*parts)
        return terms.either(*parts) if node.sign == "|" else terms.both(*parts)

    def _named_term(self, word: Word) -> Term:
        name = word.text
        if name in self._reader.bound:
            raise word.location.error(f"{name} is bound to a constraint, so only a rule can use it")
        if name not in self._terms:
            body = self._definition(word).body
            if not is_terminal(name):
                raise word.location.error(f"a terminal cannot use the rule {name!r}")
            self._terms[name] = None
            self._terms[name] = self._term(body)
        if (term := self._terms[name]) is None:
            raise word.location.error(f"the terminal {name} uses itself, which only a rule may do")
        return term

    def _literal(self, word: Word) -> Term:
        if word.kind in _NOT_TEXT:
            raise word.location.error(f"a terminal cannot hold {_NOT_TEXT[word.kind]}")
        if word.kind == "%regex":
            return directives.structured_regex(word)
        if word.kind == "string":
            text = string_value(word)
            if not word.text.endswith("i"):
                return terms.literal(text)
            pattern = "(?i)" + "".join(rf"\x{{{ord(char):x}}}" for char in text)
        elif word.kind == "regex":
            pattern, _, flags = word.text[1:].rpartition("/")
            pattern = f"(?{flags}){pattern}" if flags else pattern
            if _LAZY_REPEAT.search(pattern):
                advice = "ignored: a repeat is never lazy here, so give the rule [lazy]"
                note = word.location.note(f"{word.text:.40}", advice, is_ignored=True)
                self._reader.notes.append(note)
        elif word.kind == "common" and word.text in COMMON:
            pattern = COMMON[word.text]
        else:
            problem = "common has no terminal" if word.kind == "common" else "unexpected"
            raise word.location.error(f"{problem} {word.text!r:.40}")
        with word.location.blamed():
            return rust_term(pattern)

"""Turns a Lark grammar into rules, keeping its groups and repeats as they are written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

from lark import Token
from lark.lexer import Pattern

from guided.constraint import Constraint, Note
from guided.errors import ConstraintError, LimitError
from guided.grammar.lark.definitions import Definition, Scope, read_definitions
from guided.grammar.lark.gaps import Gaps, gaps_of
from guided.grammar.lark.literals import literal_pattern
from guided.grammar.lark.matching import first_and_every_match, ignored_tree, tokens_of
from guided.grammar.lark.neighbours import without_lookarounds
from guided.grammar.lark.patterns import Patterns, counts
from guided.grammar.lark.source import Node, Source
from guided.grammar.rules import (
    Concatenation,
    Expression,
    Location,
    Looking,
    Reference,
    Repetition,
    Rule,
    Rules,
    all_of,
    any_of,
)
from guided.util.work import tick

# A template that uses itself with ever larger arguments has no end of instances.
MAX_INSTANCES = 5_000

# The rule that adds the last gap. No rule of a grammar can have this name.
_WHOLE_TEXT = "%start"

# What a parameter stands for. A definition is a template, which may be an argument too.
_Argument: TypeAlias = Expression | Definition


class _Context(NamedTuple):
    scope: Scope
    arguments: Mapping[str, _Argument]


def read_lark(
    text: str,
    start: str,
    terminals: Mapping[str, Constraint],
    import_paths: Sequence[Path],
    is_guess: bool,
) -> tuple[Rules, tuple[Note, ...]]:
    """`is_guess` says that the text may have been written for llguidance."""
    reader = _Reader(read_definitions(text, import_paths, terminals), terminals, is_guess)
    rules = reader.rules(start)
    if reader.looking:
        rules = without_lookarounds(rules, reader.looking)
    return rules, tuple(reader.notes)


class _Reader:
    """Reads only what the start rule reaches: Lark too lets an unused terminal be unusable."""

    def __init__(self, scope: Scope, bound: Mapping[str, Constraint], is_guess: bool) -> None:
        self.notes: list[Note] = []
        self.looking: list[Looking] = []
        self._is_guess = is_guess
        self._definitions = scope.definitions
        self._bound = bound
        self._patterns = Patterns(bound)
        self._gaps = self._read_gaps(scope.ignored) if scope.ignored else None
        self._terminals: dict[str, Expression] = {}  # by name, or by a literal's spelling
        self._references: dict[tuple[Definition, tuple[_Argument, ...]], Reference] = {}
        self._pending: list[tuple[Reference, Definition, tuple[_Argument, ...]]] = []
        self._names = {definition: name for name, definition in scope.definitions.items()}
        self._instances = 0

    def rules(self, start: str) -> Rules:
        first = self._definitions.get(start)
        if first is None or first.is_terminal or first.parameters:
            raise Location(1, 1).error(f"there is no rule {start!r} to start from")
        whole = self._reference(first, ())
        by_name = {}
        for reference, definition, arguments in self._pending:
            given = dict(zip(definition.parameters, arguments, strict=True))
            bodies = [
                self._expression(options, _Context(scope, given))
                for options, scope in definition.bodies
            ]
            by_name[reference.name] = Rule(any_of(bodies), reference.location)
        if self._gaps is None:
            return Rules(start, by_name)
        by_name[_WHOLE_TEXT] = Rule(Concatenation((whole, self._gaps.at_end)), whole.location)
        return Rules(_WHOLE_TEXT, by_name)

    def _read_gaps(self, ignored: Sequence[Definition]) -> Gaps:
        regexes = tuple(self._patterns.of(each).to_regexp() for each in ignored)
        for each, regex in zip(ignored, regexes, strict=True):
            with _blaming("%ignore", each.word, each.scope.source):
                first_and_every_match(regex, ignored_tree(regex))
        with _blaming("%ignore", ignored[0].word, ignored[0].scope.source):
            return gaps_of(regexes)

    def _expression(self, node: Node, context: _Context) -> Expression:
        tick()
        kind, children = node.data, node.children
        if kind == "value":
            value = self._value(children[0], context)
            if isinstance(value, Definition):
                word = children[0].children[0]
                raise context.scope.source.error(word, _wrong_count(word, value, 0))
            return value
        if kind in ("expansion", "expansions"):
            parts = [self._expression(child, context) for child in children]
            return any_of(parts) if kind == "expansions" else all_of(parts)
        body = self._expression(children[0], context)
        if kind == "expr":
            return Repetition(body, *counts(node, context.scope.source))
        # An alias only names a node of Lark's tree.
        return Repetition(body, 0, 1) if kind == "maybe" else body

    def _value(self, node: Node, context: _Context) -> _Argument:
        word, source = node.children[0], context.scope.source
        if node.data == "template_usage":
            return self._instance(node, context)
        if node.data in ("literal", "range"):
            spelling = "..".join(node.children)
            if spelling not in self._terminals:
                pattern = literal_pattern(node, source)
                self._terminals[spelling] = self._terminal(pattern, spelling, word, source)
            return self._terminals[spelling]
        if word in context.arguments:
            return context.arguments[word]
        name = context.scope.rename(word)
        if name in self._bound:
            constraint = self._bound[name]
            return Concatenation((self._gaps.usual, constraint)) if self._gaps else constraint
        definition = self._definitions[name]
        if not definition.is_terminal:
            return definition if definition.parameters else self._reference(definition, ())
        if name not in self._terminals:
            pattern = self._patterns.of(definition)
            word, source = definition.word, definition.scope.source
            self._terminals[name] = self._terminal(pattern, word.value, word, source)
        return self._terminals[name]

    def _instance(self, usage: Node, context: _Context) -> Reference:
        head, *values = usage.children
        word, template = head.children[0], self._value(head, context)
        if not isinstance(template, Definition):
            raise context.scope.source.error(word, f"{word.value!r} is not a template")
        if len(values) != len(template.parameters):
            raise context.scope.source.error(word, _wrong_count(word, template, len(values)))
        arguments = tuple(self._value(value.children[0], context) for value in values)
        if self._instances > MAX_INSTANCES:
            problem = (
                f"templates have over {MAX_INSTANCES:,} instances: does this one keep growing?"
            )
            raise context.scope.source.error(word, problem)
        return self._reference(template, arguments)

    def _reference(self, rule: Definition, arguments: tuple[_Argument, ...]) -> Reference:
        if (rule, arguments) not in self._references:
            name = self._names[rule]
            if arguments:
                self._instances += 1
                name += f"{{#{self._instances}}}"
            reference = Reference(name, rule.scope.source.location(rule.word))
            self._references[rule, arguments] = reference
            self._pending.append((reference, rule, arguments))
        return self._references[rule, arguments]

    def _terminal(self, pattern: Pattern, name: str, word: Token, source: Source) -> Expression:
        name = f"{name:.40}"
        with _blaming(f"the terminal {name}", word, source):
            term, is_narrowed, looking, whole = tokens_of(pattern)
        problems = []
        if whole is not None and self._is_guess:
            term = whole
            problems.append(
                "read as llguidance reads it, since in Lark an earlier option hides longer texts: "
                'pass syntax="lark" for that'
            )
        elif whole is not None:
            problems.append("as in Lark, an earlier option hides some longer texts")
        if is_narrowed:
            problems.append("narrowed: of the text around it, only one character is asked")
        if looking is not None and self._bound:
            problems.append(
                "narrowed: it cannot look into a bound terminal, so something must part them"
            )
        if self._gaps and self._gaps.is_narrowed_before(term):
            problems.append("no ignored text may precede it that its first character could extend")
        self.notes += [source.location(word).note(name, each) for each in problems]
        if looking is None:
            return self._gaps.before(term) if self._gaps else term
        self.looking.append(looking)
        return self._gaps.before_looking(looking, term) if self._gaps else looking


@contextmanager
def _blaming(subject: str, word: Token, source: Source) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        located = source.error(word, f"{subject}: {error}")
        raise LimitError(str(located)).wrapping(located) from None
    except ConstraintError as error:
        raise source.error(word, f"{subject}: {error}") from None


def _wrong_count(word: Token, template: Definition, count: int) -> str:
    wanted = len(template.parameters)
    return f"the template {word.value!r} takes {wanted} argument{'s' * (wanted > 1)}, not {count}"

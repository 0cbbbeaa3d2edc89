"""Spells terminals as regexes, through Lark's own code, as the order of options matters."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from lark import Token, load_grammar
from lark.lexer import Pattern

from guided.fsm.language import UNBOUNDED
from guided.grammar.lark.definitions import Definition, Scope
from guided.grammar.lark.literals import literal_pattern
from guided.grammar.lark.source import Node, Source
from guided.grammar.rules import SHORT_COUNTS
from guided.util.work import check_work, tick

# A terminal holds a copy of each one that it uses, so a few lines can double it many times.
MAX_PATTERN_LENGTH = 500_000

_JOINER: Any = load_grammar.TerminalTreeToPattern()


def counts(repeat: Node, source: Source) -> tuple[int, int]:
    """The least and the most rounds of an `expr` node."""
    _, operator, *numbers = repeat.children
    if not numbers:
        return SHORT_COUNTS[operator.value]
    for number in numbers:
        if len(number) > 20 or not 0 <= int(number) < UNBOUNDED:
            raise source.error(number, f"a count must be from 0 to {UNBOUNDED - 1:,}")
    least, most = int(numbers[0]), int(numbers[-1])
    if most < least:
        raise source.error(operator, f"the count ~{least}..{most} runs backwards")
    source.location(operator).check_count(most)
    return least, most


class Patterns:
    """The patterns of one grammar's terminals, other than those `bound` to constraints."""

    def __init__(self, bound: Collection[str]) -> None:
        self._bound = bound
        self._known: dict[Definition, Pattern] = {}
        self._open: list[Definition] = []

    def of(self, terminal: Definition) -> Pattern:
        if terminal not in self._known:
            self._open.append(terminal)
            *extensions, (options, scope) = terminal.bodies
            parts = [self._pattern(*extension) for extension in extensions]
            parts += [self._pattern(option, scope) for option in options.children]
            self._known[terminal] = self._joined("expansions", parts)
            self._open.pop()
        return self._known[terminal]

    def _pattern(self, node: Node, scope: Scope) -> Pattern:
        tick()
        kind, children = node.data, node.children
        if kind == "value":
            return self._pattern(children[0], scope)
        if kind in ("literal", "range"):
            return literal_pattern(node, scope.source)
        if kind in ("terminal", "nonterminal"):
            return self._named(children[0], scope)
        if kind == "template_usage":
            raise scope.source.error(children[0].children[0], "a terminal cannot use a template")
        if kind == "alias":
            raise scope.source.error(children[1].children[0], "a terminal cannot have an alias")
        if kind == "expr":
            counts(node, scope.source)
            return self._joined(kind, [self._pattern(children[0], scope)], *children[1:])
        return self._joined(kind, [self._pattern(child, scope) for child in children])

    def _named(self, word: Token, scope: Scope) -> Pattern:
        name = scope.rename(word)
        terminal = scope.definitions.get(name)
        if name in self._bound and not scope.importers:
            problem = f"{word} is bound to a constraint, so only a rule can use it"
        elif terminal is None:
            problem = f"{word.value!r} is not defined"
        elif not terminal.is_terminal:
            problem = f"a terminal cannot use the rule {word.value!r}"
        elif not terminal.bodies:
            problem = f"{word} comes from %declare, so only a rule can use it"
        elif terminal in self._open:
            problem = f"the terminal {word} uses itself, which only a rule may do"
        else:
            return self.of(terminal)
        raise scope.source.error(word, problem)

    def _joined(self, kind: str, parts: list[Pattern], *operators: Token) -> Pattern:
        check_work()
        terminal = self._open[-1]
        if sum(len(part.value) for part in parts) > MAX_PATTERN_LENGTH:
            problem = f"written out, it is over {MAX_PATTERN_LENGTH:,} characters: make it a rule"
        else:
            try:
                joined: Pattern = getattr(_JOINER, kind)([*parts, *operators])
                return joined
            except RecursionError:
                raise
            # Lark measures options with `re` or `regex`, whose errors have no other common root.
            except Exception as error:
                problem = f"Lark cannot join its parts: {error!s:.200}"
        raise terminal.scope.source.error(terminal.word, f"{terminal.word:.40}: {problem}")

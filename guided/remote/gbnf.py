"""Writes any constraint in GBNF, the one notation that all the known servers take.

What is regular is written as its automaton, so no server's dialect of patterns comes into it. The
grammar is exact, but for JSON: optional keys keep the schema's order, and a condition across the
members of a large array or object is left to the check of the output.
"""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby

from guided.composition import FreeText, Repeat
from guided.composition.caps import Capped
from guided.composition.tokens import TokenIfAny
from guided.constraint import Choice, Composite, Constraint, Either
from guided.errors import ConstraintError
from guided.fsm.language import END, UNBOUNDED, Edges, ParserState
from guided.fsm.language.threads import feed
from guided.grammar import nodes
from guided.grammar.constraint import Grammar
from guided.regex import kinds, terms
from guided.regex.charset import ALL_CHARS, from_ranges, intersection, ranges
from guided.regex.constraint import Regex
from guided.regex.kinds import ANY_TEXT, Term
from guided.regex.lexers import before_text
from guided.schema.algebra import ir
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.constants import spellings
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.arguments.constraint import Arguments
from guided.schema.constraint import JsonSchema, OneLine
from guided.schema.json.punctuation import punctuation
from guided.schema.json.scalars import openings
from guided.schema.json.values import Value
from guided.tags.leaves import Located
from guided.util.work import COMPILE, metered, tick

_MOST_STATES = 5000  # of one automaton over bytes
_MOST_UNROLLED = 50  # rounds of a pattern's count
_CHARACTER = r'([^"\\\u0000-\u001f] | "\\" ["\\/bfnrt] | "\\u" [0-9a-cA-Ce-fE-F] [0-9a-fA-F]{3})'
_SPACE, _SPACE_OR_INDENT = '" "?', r'(" " | "\n" [ \t]{0,32})?'

State = tuple[frozenset[object], bool]
Spans = list[tuple[int, int, State]]


class _NoText(ConstraintError):
    """It is made of special tokens."""


@metered(COMPILE)
def gbnf_of(constraint: Constraint, must_be_sound: bool = False) -> str:
    writer = _Writer()
    try:
        root = writer.constraint(constraint)
    except RecursionError:
        raise ConstraintError("it nests too deeply") from None
    if must_be_sound and writer.allows_more:
        raise ConstraintError("it has a condition that no grammar can hold")
    return "".join(f"{name} ::= {body}\n" for name, body in {"root": root, **writer.rules}.items())


class _Writer:
    """Each method gives an expression that binds as tightly as a sequence, or more."""

    def __init__(self) -> None:
        self.rules: dict[str, str] = {}
        self.allows_more = False  # than a schema does
        self._names: dict[Hashable, str] = {}

    def _rule(self, key: Hashable, write: Callable[[], str]) -> str:
        """It has its name before its body, so that it may recurse."""
        if key not in self._names:
            name = self._names[key] = f"r{len(self._names)}"
            self.rules[name] = write()
        return self._names[key]

    def constraint(self, part: Constraint) -> str:
        if isinstance(part, TokenIfAny):
            raise _NoText("it names a token")
        if isinstance(part, Capped) or (isinstance(part, FreeText) and part.max_tokens is not None):
            raise ConstraintError("a server cannot cap the tokens of a part of the output")
        if isinstance(part, Choice):
            return _either(map(_literal, part.options))
        if isinstance(part, Located):
            return self.constraint(part.inner)
        if isinstance(part, Either):
            options = []
            for each in part.parts:
                with contextlib.suppress(_NoText):
                    options.append(self.constraint(each))
            return _either(options)
        if isinstance(part, Repeat):
            first, later = (self.constraint(part.parts[n]) for n in (0, -1))
            return _listed(
                [], first, later, part.least, UNBOUNDED if part.most is None else part.most
            )
        if isinstance(part, Composite):  # Any other is its parts in turn.
            return " ".join(map(self.constraint, part.parts)) or '""'
        if isinstance(part, Grammar):
            return self._node(part.root)
        if isinstance(part, JsonSchema) and not (isinstance(part, Arguments) and part.has_style):
            gap = _SPACE if isinstance(part, OneLine) else _SPACE_OR_INDENT
            if part.whitespace is not None:
                gap = self.constraint(Regex(part.whitespace))
            return self._value(part.root, gap)
        if isinstance(part, Regex):
            return self._term(part.term)
        return self._automaton(part, part.start())

    def _term(self, term: Term) -> str:
        factors = terms.factors(term)
        counts = [each.most for each in factors if isinstance(each, kinds.Repeat)]
        if term.looks or not any(_MOST_UNROLLED < each < UNBOUNDED for each in counts):
            return self._automaton(term, before_text(term, END))
        if isinstance(term, kinds.Repeat):
            return _repeated(self._term(term.body), term.least, term.most)
        return " ".join(map(self._term, factors))

    def _node(self, node: nodes.Node) -> str:
        if isinstance(node, nodes.Terminal):
            return self._term(node.term)
        if isinstance(node, nodes.Embedded):
            return self.constraint(node.constraint)
        if isinstance(node, nodes.Chain):
            return " ".join(map(self._node, node.parts)) or '""'
        if isinstance(node, nodes.Fork):
            return _either(self._node(each) for each in node.options if each.cost < float("inf"))
        if isinstance(node, nodes.Loop):
            return _repeated(self._node(node.body), node.least, node.most)
        assert isinstance(node, nodes.Nonterminal)
        return self._rule(node, lambda: self._definition(node))

    def _definition(self, rule: nodes.Nonterminal) -> str:
        """llama.cpp takes no rule that begins with itself, so `a: a x | y` becomes `y x*`."""
        starts, tails = [], []
        for each in rule.body.options if isinstance(rule.body, nodes.Fork) else [rule.body]:
            if isinstance(each, nodes.Chain) and each.parts and each.parts[0] is rule:
                tails.append(nodes.Chain(each.parts[1:]))
            else:
                starts.append(each)
        start = self._node(nodes.Fork(starts))
        return f"{start} {_either(map(self._node, tails))}*" if tails else start

    def _value(self, schema: ir.Schema, gap: str) -> str:
        shapes = written_shapes(schema)
        return self._rule((schema, gap), lambda: _either(self._shape(s, gap) for s in shapes))

    def _shape(self, shape: ir.Shape, gap: str) -> str:
        def automaton() -> str:
            start = Value([], ir.Schema((shape,)), END, punctuation(""), 0)
            return self._automaton(shape, start)

        if isinstance(shape, ir.Constants):
            return _either(_literal(t.decode()) for each in shape.values for t in spellings(each))
        if isinstance(shape, ir.Objects):
            return self._object(shape, gap)
        if isinstance(shape, ir.Arrays):
            kinds = {type(each) for each in written_shapes(shape.rest)}
            if (shape.unique or shape.contains) and kinds <= {ir.Constants}:
                with contextlib.suppress(ConstraintError):
                    return automaton()
            self.allows_more |= bool(shape.unique or shape.contains)
            items = [self._value(each, gap) for each in _inhabited([*shape.prefix, shape.rest])]
            later = [f'"," {gap} {each}' for each in items]
            most = shape.most if len(items) > len(shape.prefix) else min(shape.most, len(items))
            some = _listed(later[1:], items[0], later[-1], shape.least, most) if most else ""
            return f'"[" {gap} {some} {gap} "]"' if some else '"[]"'
        if isinstance(shape, ir.Strings) and shape != ir.ALL_STRINGS:
            if shape.term is ANY_TEXT:
                return f'"\\"" {_repeated(_CHARACTER, shape.least, shape.most)} "\\""'
            if shape.least or shape.most < UNBOUNDED:  # Counting multiplies the states.
                with contextlib.suppress(ConstraintError):
                    return automaton()
                self.allows_more = True
                return self._shape(ir.Strings(shape.term), gap)
        return automaton()

    def _object(self, shape: ir.Objects, gap: str) -> str:
        def member(key: str, value: ir.Schema) -> str:
            is_default = gap in (_SPACE, _SPACE_OR_INDENT)
            space = " ".join([_SPACE] * (1 + openings(value).is_text)) if is_default else gap
            return f'{key} ":" {space} {self._value(value, gap)}'

        is_counted = shape.least > len(shape.required) or shape.most < UNBOUNDED
        self.allows_more |= bool(is_counted or shape.rules or shape.conditions or shape.exists_keys)
        others = [(ir.Strings(term), ir.all_of(shape.rest, each)) for term, each in shape.rules]
        others = [*others, (ir.ALL_STRINGS, shape.rest)]
        free = [member(self._shape(key, gap), each) for key, each in others if is_inhabited(each)]
        # From the last key back: the members from there on, and the same if none came before.
        comma, rest, firsts = f'"," {gap}', "", ['""'] * (not shape.least)
        if free:
            rest = f"({comma} {_either(free)})*"
            firsts.append(f"{_either(free)} {rest}")
        for key in reversed(dict.fromkeys([*shape.order, *shape.properties, *shape.required])):
            if is_inhabited(value := shape.value(key)):
                own = member(_literal(json.dumps(key, ensure_ascii=False)), value)
                is_required = key in shape.required
                firsts = [f"{own} {rest}", *firsts * (not is_required)]
                body = f"({comma} {own}){'?' * (not is_required)} {rest}"
                rest = self._rule(body, body.strip)
        return f'"{{" {gap} {_either(firsts)} {gap} "}}"'

    def _automaton(self, key: Hashable, start: ParserState) -> str:
        """A rule for each state that lies between two characters."""
        if (key, None) in self._names:
            return self._names[key, None]
        first: State = (frozenset(start.expand()), start.can_end)
        steps, moves, pending = _Steps(first, start.expand()), {}, [first]
        while pending:
            if (state := pending.pop()) not in moves:
                moves[state] = steps.characters(state)
                pending += moves[state]
        if not any(can_end for _, can_end in moves):
            raise _NoText("it names a token")
        names = {
            state: self._names.setdefault((key, n or None), f"r{len(self._names)}")
            for n, state in enumerate(moves)
        }
        for state, own in moves.items():
            options = [
                f"{_class(spans)} {names[to] * bool(moves[to])}" for to, spans in own.items()
            ]
            self.rules[names[state]] = " | ".join(options + ['""'] * state[1])
        return names[first]


class _Steps:
    """Reads guided's automaton over bytes as one over characters."""

    def __init__(self, first: State, threads: Edges) -> None:
        self._threads = {first: threads}
        self._endings: dict[tuple[State, int], Spans] = {}

    def characters(self, state: State) -> dict[State, list[tuple[int, int]]]:
        spans: Spans = []
        for lead, stop, more in (0, 0x80, 0), (0xC0, 0xE0, 1), (0xE0, 0xF0, 2), (0xF0, 0xF5, 3):
            spans += self._spans(state, range(lead, stop), more)
        found = defaultdict(list)
        for start, stop, target in spans:
            found[target].append((start, stop))
        return found

    def _spans(self, state: State, bytes_: range, more: int) -> Spans:
        """Of the numbers that one of these bytes spells, with `more` bytes after it."""
        if len(self._threads) > _MOST_STATES:
            raise ConstraintError(f"a part of it takes more than {_MOST_STATES:,} states")
        tick()
        spans: Spans = []
        for number, byte in enumerate(bytes_):
            threads, can_end = feed(self._threads[state], bytes([byte]))
            if not (threads or can_end):
                continue
            self._threads.setdefault(target := (frozenset(threads), can_end), threads)
            if more and (target, more) not in self._endings:
                self._endings[target, more] = self._spans(target, range(0x80, 0xC0), more - 1)
            base = number << 6 * more
            for start, stop, end in self._endings[target, more] if more else [(0, 1, target)]:
                is_joined = spans and spans[-1][1:] == (base + start, end)
                spans.append((spans.pop()[0] if is_joined else base + start, base + stop, end))
        return spans


def _inhabited(schemas: list[ir.Schema]) -> list[ir.Schema]:
    """Up to the first that has no value."""
    has_value, first = next(groupby(schemas, is_inhabited))
    return list(first) if has_value else []


def _listed(fixed: list[str], first: str, later: str, least: int, most: int) -> str:
    """`least` to `most` items: `first`, then each of `fixed`, and then `later` over and over."""
    items = [first, *fixed][:most]
    more = UNBOUNDED if most >= UNBOUNDED else most - len(items)
    text = _repeated(later, max(least - len(items), 0), more)
    for number, item in reversed([*enumerate(items)]):
        text = f"({item} {text}){'?' * (number >= least)}"
    return text


def _repeated(body: str, least: int, most: int) -> str:
    return f"({body}){{{least},{most if most < UNBOUNDED else ''}}}" if most else '""'


def _either(options: Iterable[str]) -> str:
    if not (listed := list(options)):
        raise _NoText("it names a token")
    return f"({' | '.join(listed)})"


def _literal(text: str) -> str:
    return (
        '"'
        + "".join(c if c.isprintable() and c not in '"\\' else _code(ord(c)) for c in text)
        + '"'
    )


def _class(spans: list[tuple[int, int]]) -> str:
    own = ranges(intersection(from_ranges(spans), ALL_CHARS))
    return f"[{''.join(_code(a) + f'-{_code(b - 1)}' * (b > a + 1) for a, b in own)}]"


def _code(point: int) -> str:
    if point < 0x80 and chr(point).isalnum():
        return chr(point)
    return f"\\u{point:04x}" if point < 0x10000 else f"\\U{point:08x}"

"""Parser states within a list of `<parameter=key>value</parameter>`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain, product
from typing import NamedTuple

from guided.fsm.language import (
    Before,
    Capture,
    Destinations,
    DistanceEdges,
    Edge,
    Edges,
    Fixed,
    ParserState,
    Union,
    without_lookups,
    word_lexers,
)
from guided.regex import liveness, terms
from guided.regex.encodings import UTF8, Encoding
from guided.regex.finite import without_dead_ends
from guided.regex.lexers import before_text, text_lexer
from guided.regex.terms import ANY_TEXT, Term
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import Constants, Schema, Shape, Strings
from guided.schema.algebra.object_plan import Member, ObjectPlan, Progress
from guided.schema.algebra.prefix_index import rests_after
from guided.schema.json.named_keys import lookup_edges, split_keys
from guided.schema.json.punctuation import Punctuation
from guided.schema.json.seen import Seen, count_of
from guided.schema.json.values import Value

OPEN, CLOSE = "<parameter=", "</parameter>"
RAW_TEXT = terms.negation(terms.sequence(ANY_TEXT, terms.literal(CLOSE), ANY_TEXT))

_LINE_FEED = terms.literal("\n")
# A parser takes one line feed off each end of a string. So each padding, and the strings that
# would come back unchanged with it.
_STARTS = {"\n": ANY_TEXT, "": terms.negation(terms.sequence(_LINE_FEED, ANY_TEXT))}
_ENDS = {"\n": ANY_TEXT, "": terms.negation(terms.sequence(ANY_TEXT, _LINE_FEED))}
_NAME = Encoding(UTF8.spell, closer=ord(">"))


class Layout:
    """How values are written. `gap` may stand between parameters, and around a JSON value."""

    def __init__(self, gap: Term, punctuation: Punctuation) -> None:
        self.gap = gap
        self.opening = text_lexer(terms.sequence(gap, terms.literal(OPEN)))
        self._closing = text_lexer(terms.sequence(gap, terms.literal(CLOSE)))
        self._punctuation = punctuation

    def value(self, schema: Schema, then: ParserState) -> ParserState:
        """Before a value and its closing tag."""
        ways: list[ParserState] = []
        as_json: list[Shape] = []
        for shape in written_shapes(schema):
            if isinstance(shape, Strings):
                ways += _strings(shape, then)
            elif isinstance(shape, Constants):
                if texts := [each for each in shape.values if isinstance(each, str)]:
                    ways.append(_constants(texts, then))
                if others := [each for each in shape.values if not isinstance(each, str)]:
                    as_json.append(Constants(others))
            else:
                as_json.append(shape)
        if as_json:
            rest = Schema(tuple(as_json))
            rest.written = rest.shapes
            closing = Fixed(((self._closing, then),))
            ways.append(before_text(self.gap, Value([], rest, closing, self._punctuation, 1)))
        return Union(ways)


def _strings(shape: Strings, then: ParserState) -> Iterator[ParserState]:
    if shape == Strings(RAW_TEXT):  # valid however it is padded
        yield before_text(RAW_TEXT, Fixed(((CLOSE.encode(), then),)))
        return
    for before, after in product(_STARTS, _ENDS):
        term = terms.both(shape.term, _STARTS[before], _ENDS[after])
        if liveness.fits(term, shape.least, shape.most):
            lexer = text_lexer(term, UTF8, shape.least, shape.most)
            closing = Fixed((((after + CLOSE).encode(), then),))
            string = Before((lexer,), term.nullable and shape.least == 0, closing)
            yield Fixed(((before.encode(), string),)) if before else string


def _constants(texts: list[str], then: ParserState) -> ParserState:
    spellings = [
        (before + text + after + CLOSE).encode()
        for text, before, after in product(texts, _STARTS, _ENDS)
        if (before or not text.startswith("\n")) and (after or not text.endswith("\n"))
    ]
    return Before(word_lexers(spellings), False, then)


class ParameterList(NamedTuple):
    plan: ObjectPlan
    layout: Layout
    then: ParserState

    def after_name(self, members: list[Member], seen: Seen | None) -> ParserState:
        return Union([_AfterName(self, member, seen) for member in members])


class _AfterName(ParserState):
    __slots__ = ("member", "parameters", "seen")

    def __init__(self, parameters: ParameterList, member: Member, seen: Seen | None) -> None:
        self.edges = None
        self.parameters = parameters
        self.member = member
        self.seen = seen

    def find_edges(self) -> Edges:
        return self._value().expand()

    def distance_edges(self) -> DistanceEdges:
        return ((0, self._value()),)

    def _value(self) -> ParserState:
        after = BetweenParameters(self.parameters, self.member.progress, self.seen)
        return self.parameters.layout.value(self.member.schema, after)


class BetweenParameters(ParserState):
    __slots__ = ("parameters", "progress", "seen")

    def __init__(self, parameters: ParameterList, progress: Progress, seen: Seen | None) -> None:
        self.edges = None
        self.parameters = parameters
        self.progress = progress
        self.seen = seen  # the undeclared names so far

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.parameters.plan.can_close(self.progress) and self.parameters.then.can_end

    def find_edges(self) -> Edges:
        plan, layout, then = self.parameters
        edges = before_text(layout.gap, then).expand() if plan.can_close(self.progress) else ()
        names = (*self._declared_names(), *self._other_names())
        return (*edges, (layout.opening, Fixed(names))) if names else edges

    def distance_edges(self) -> DistanceEdges:
        plan, layout, then = self.parameters
        if plan.can_close(self.progress):
            return ((0, before_text(layout.gap, then)),)
        nearest = next(chain(self._declared_names(), self._other_names(only_onward=True)))
        return ((layout.opening, Fixed(without_lookups([nearest])[:1])),)

    def _declared_names(self) -> Iterator[Edge]:
        plan = self.parameters.plan
        numbers, many = split_keys(plan, self.progress)
        for number in numbers:
            if members := plan.named_members(self.progress, number, is_inhabited):
                after = self.parameters.after_name(members, self.seen)
                yield _spell_name(plan.keys[number])[0], after
        if many:
            leads = _DeclaredName(self.parameters, self.progress, self.seen)
            yield from lookup_edges(plan, many, _spell_name, leads)

    def _other_names(self, only_onward: bool = False) -> Iterator[Edge]:
        """`only_onward` leaves out members that lead back here, as a distance edge must not."""
        plan = self.parameters.plan
        if not plan.allows_other_keys(self.progress, count_of(self.seen)):
            return
        for key_class in plan.key_classes:
            members = plan.other_members(self.progress, key_class, is_inhabited)
            if only_onward:
                members = [member for member in members if member.progress != self.progress]
            if members:
                refused = [*plan.keys, *(self.seen.texts_after("") if self.seen else ())]
                lexer = text_lexer(without_dead_ends(key_class.term, refused), _NAME)
                default = self.parameters.after_name(members, Seen(b"", self.seen))
                yield lexer, _NameCapture(self, members, default, "", refused)


def _spell_name(key: str) -> tuple[bytes]:
    return (key.encode() + b">",)


class _DeclaredName(BetweenParameters, Destinations):
    __slots__ = ()

    def after_word(self, number: int) -> ParserState:
        members = self.parameters.plan.named_members(self.progress, number, is_inhabited)
        return self.parameters.after_name(members, self.seen)


class _NameCapture(Capture):
    """An undeclared name, which is ASCII. It may be neither a declared one nor a used one."""

    __slots__ = ("_before", "_default", "_members", "_refused", "_text")

    delimiter = ord(">")
    pending = b""

    def __init__(
        self,
        before: BetweenParameters,
        members: list[Member],
        default: ParserState,
        text: str,
        refused: list[str],
    ) -> None:
        self._before = before
        self._members = members
        self._default = default
        self._text = text
        self._refused = refused  # what is left of each after `text`

    @staticmethod
    def decode(text: bytes) -> str | None:
        return text[:-1].decode() if text.isascii() else None

    def special_cases(self) -> Collection[str]:
        return self._refused

    def read(self, data: bytes) -> Capture:
        more = data.decode()
        refused = rests_after(more, self._refused)
        return _NameCapture(self._before, self._members, self._default, self._text + more, refused)

    def finish(self, data: bytes) -> ParserState | None:
        last = data[:-1].decode()
        if last in self._refused:
            return None
        seen = Seen(self._text + last, self._before.seen)
        return self._before.parameters.after_name(self._members, seen)

    def default(self) -> ParserState:
        return self._default

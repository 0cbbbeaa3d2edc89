"""Parser states within an object, in any style."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple, Protocol

from guided.composition.text import starts_with_a_name
from guided.fsm.language import Edge, Edges, ParserState
from guided.fsm.language.captures import Capture
from guided.fsm.language.lookups import Destinations, numbers_in, without_lookups
from guided.fsm.language.measures import DistanceEdges, HasDistance
from guided.fsm.language.states import Fixed, Union
from guided.regex.encodings import UTF8, Encoding
from guided.regex.finite import without_dead_ends
from guided.regex.lexers import text_lexer
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import Schema
from guided.schema.algebra.object_plan import Member, ObjectPlan, Progress
from guided.schema.algebra.prefix_index import rests_after
from guided.schema.arguments.styles import Style
from guided.schema.json.named_keys import Spell, lookup_edges, split_keys
from guided.schema.json.seen import Seen, count_of


class Writer(Protocol):
    """`states.Layout`. Values hold objects and objects values, so the imports go one way."""

    style: Style

    def text(self, text: str, then: ParserState) -> ParserState: ...

    def value(self, schema: Schema, head: str, closing: str, then: ParserState) -> ParserState: ...


class MemberList(NamedTuple):
    plan: ObjectPlan
    layout: Writer
    then: ParserState

    def after_key(
        self, key: str, head: str, members: list[Member], seen: Seen | None
    ) -> ParserState:
        """`head` is what is left of the style's."""
        closing = self.layout.style.closing.replace("{key}", key)
        return Union(
            [
                self.layout.value(schema, head, closing, BetweenMembers(self, after, seen, False))
                for schema, after in members
            ]
        )


class BetweenMembers(HasDistance):
    __slots__ = ("is_first", "members", "progress", "seen")

    def __init__(
        self, members: MemberList, progress: Progress, seen: Seen | None, is_first: bool = True
    ) -> None:
        self.edges = None
        self.members = members
        self.progress = progress
        self.seen = seen  # the undeclared keys so far
        self.is_first = is_first

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return self.members.plan.can_close(self.progress) and self._closing().can_end

    def find_edges(self) -> Edges:
        ways = [self._closing()] if self.members.plan.can_close(self.progress) else []
        if keys := (*self._declared_keys(), *self._other_keys()):
            ways.append(self._opening(keys))
        return Union(ways).expand()

    def distance_edges(self) -> DistanceEdges:
        if self.members.plan.can_close(self.progress):
            return ((0, self._closing()),)
        nearest = next(chain(self._declared_keys(), self._other_keys(only_onward=True)))
        return ((0, self._opening(without_lookups([nearest])[:1])),)

    def _closing(self) -> ParserState:
        _, layout, then = self.members
        return layout.text("\t" + layout.style.brackets[1], then)

    def _opening(self, keys: Edges) -> ParserState:
        layout, style = self.members.layout, self.members.layout.style
        separator = f"{style.separator}\t" if style.separator and not self.is_first else ""
        return layout.text(f"\t{separator}{style.opening}", Fixed(keys))

    def _declared_keys(self) -> Iterator[Edge]:
        plan, style = self.members.plan, self.members.layout.style
        numbers, many = split_keys(plan, self.progress)
        # A lookup takes the head's first byte, which it cannot where the head may be one token.
        cut = 0 if starts_with_a_name(style.head) else 1
        for number in numbers if cut else [*numbers, *numbers_in(many)]:
            if members := plan.named_members(self.progress, number, is_inhabited):
                key = plan.keys[number]
                after = self.members.after_key(key, style.head[cut:], members, self.seen)
                yield (style.spell(key) + style.head[:cut]).encode(), after
        if many and cut:
            leads = _DeclaredKey(self.members, self.progress, self.seen)
            yield from lookup_edges(plan, many, _speller(style), leads)

    def _other_keys(self, only_onward: bool = False) -> Iterator[Edge]:
        """`only_onward` leaves out members that lead back here, as a distance edge must not."""
        plan, style = self.members.plan, self.members.layout.style
        if not plan.allows_other_keys(self.progress, count_of(self.seen)):
            return
        for key_class in plan.key_classes:
            members = plan.other_members(self.progress, key_class, is_inhabited)
            if only_onward:
                members = [member for member in members if member.progress != self.progress]
            if members:
                refused = [*plan.keys, *(self.seen.texts_after("") if self.seen else ())]
                encoding = Encoding(UTF8.spell, closer=ord(style.key_end))
                lexer = text_lexer(without_dead_ends(key_class.term, refused), encoding)
                default = self.members.after_key("", style.head[1:], members, Seen(b"", self.seen))
                yield lexer, _KeyCapture(self, members, default, "", refused)


@cache
def _speller(style: Style) -> Spell:
    return lambda key: ((style.spell(key) + style.key_end).encode(),)


class _DeclaredKey(BetweenMembers, Destinations):
    __slots__ = ()

    def after_word(self, number: int) -> ParserState:
        plan, layout, _ = self.members
        members = plan.named_members(self.progress, number, is_inhabited)
        return self.members.after_key(plan.keys[number], layout.style.head[1:], members, self.seen)


@cache
def _decoder(delimiter: int) -> Callable[[bytes], str | None]:
    """One for each delimiter, since masks share their work between captures that decode alike."""

    def decode(text: bytes) -> str | None:
        try:
            return text.removesuffix(bytes([delimiter])).decode()
        except UnicodeDecodeError:
            return None

    return decode


class _KeyCapture(Capture):
    """An undeclared key. It may be neither a declared one nor a used one."""

    __slots__ = (
        "_before",
        "_default",
        "_members",
        "_refused",
        "_text",
        "decode",
        "delimiter",
        "pending",
    )

    def __init__(
        self,
        before: BetweenMembers,
        members: list[Member],
        default: ParserState,
        text: str,
        refused: list[str],
        pending: bytes = b"",
    ) -> None:
        self.pending = pending
        self.delimiter = ord(before.members.layout.style.key_end)
        self.decode = _decoder(self.delimiter)
        self._before = before
        self._members = members
        self._default = default
        self._text = text
        self._refused = refused  # what is left of each after `text`

    def special_cases(self) -> Collection[str]:
        return self._refused

    def read(self, data: bytes) -> Capture:
        data = self.pending + data
        more, size = codecs.utf_8_decode(data, "strict", False)
        text, refused = self._text + more, rests_after(more, self._refused)
        return _KeyCapture(self._before, self._members, self._default, text, refused, data[size:])

    def finish(self, data: bytes) -> ParserState | None:
        last = (self.pending + data[:-1]).decode()
        if last in self._refused:
            return None
        members, seen = self._before.members, Seen(self._text + last, self._before.seen)
        return members.after_key("", members.layout.style.head[1:], self._members, seen)

    def default(self) -> ParserState:
        return self._default

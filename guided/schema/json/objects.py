"""Parser states within an object.

A named key is a literal, or one of a lookup's words if there are many. Where other keys may come, a
key is a string that a capture sorts out: it may be named, or have been used, or be new.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from itertools import islice
from typing import NamedTuple

from guided.fsm.language import END, Edge, Edges, ParserState
from guided.fsm.language.hints import FollowsKey
from guided.fsm.language.lengths import is_sure, length_of, shortest_text
from guided.fsm.language.lookups import Destinations, Lookup, numbers_in, without_lookups
from guided.fsm.language.measures import DistanceEdges, HasDistance, HasShortcut, TextFrom
from guided.fsm.language.states import Union
from guided.fsm.language.templates import FilledTemplate, Template
from guided.regex.finite import without_dead_ends
from guided.regex.kinds import ANY_TEXT
from guided.schema.algebra.constants import string_spellings
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import Objects, Schema
from guided.schema.algebra.object_plan import KeyClass, Member, ObjectPlan, Progress, plan_of
from guided.schema.json.frames import Frame, InFrame
from guided.schema.json.min_lengths import (
    members_owed,
    members_text,
    next_sizes,
    size_of,
    size_ranking,
)
from guided.schema.json.named_keys import lookup_edges, split_keys
from guided.schema.json.object_texts import texts_of
from guided.schema.json.scalars import openings, string_lexer
from guided.schema.json.seen import Seen, count_of
from guided.schema.json.string_capture import StringCapture, StringSlot

_ANY_KEY = string_lexer(ANY_TEXT)


class FreeKeyTemplates(NamedTuple):
    """What follows an undeclared key, in an object where any may come with any value."""

    last: Template  # the object may close after it
    early: Template  # a required key is still to come


class ObjectFrame(Frame[Objects]):
    __slots__ = ("_alone", "free_key_templates", "plan")

    closer = b"}"

    def prepare(self) -> None:
        self.plan = plan_of(self.shape)
        self.free_key_templates: FreeKeyTemplates | None = None
        self._alone: dict[Schema, ParserState] = {}

    def value_alone(self, schema: Schema) -> ParserState:
        """With nothing after it. Kept, so that a budget works out its text once."""
        return self._alone.get(schema) or self._alone.setdefault(schema, self.value(schema, END))

    def opening_edges(self) -> list[Edge]:
        start = self.plan.start
        edges: list[Edge] = []
        if self.plan.can_close(start):
            edges.append((self.punctuation.empty_object, self.then))
        if self.has_room(start):
            edges.append((self.punctuation.open_object, BeforeKey(self, start, None)))
        return edges

    def has_room(self, progress: Progress) -> bool:
        plan = self.plan
        if (self.free_key_templates is not None and plan.is_plain) or not plan.can_close(progress):
            return True
        if any(
            plan.other_members(progress, key_class, is_inhabited) for key_class in plan.key_classes
        ):
            return True
        if plan.paths is not None:
            return bool(next_sizes(plan, progress))
        _, optional = plan.next_keys(progress)
        return any(plan.named_members(progress, n, is_inhabited) for n in numbers_in(optional))

    def key_edges(self, progress: Progress, number: int, seen: Seen | None) -> Edges:
        """The spellings of a named key that order allows: none, if it cannot come."""
        plan = self.plan
        if plan.paths is not None:  # then only keys that can come are asked for
            tested = AfterTestedKey(self, progress, seen, number)
            return tuple([(text, tested) for text in string_spellings(plan.keys[number])])
        if not plan.is_plain:
            members = plan.named_members(progress, number, is_inhabited)
            spellings = string_spellings(plan.keys[number]) if members else ()
            after = self.after_key(members, seen)
            return tuple([(text, after) for text in spellings])
        spellings, schema = texts_of(plan).spelt_keys.get(number) or _spelt_key(plan, number)
        after = AfterKey(self, plan.after_named(progress, number), seen, schema)
        if len(spellings) == 1:
            return ((spellings[0], after),)
        return tuple([(text, after) for text in spellings])

    def after_key(self, members: list[Member], seen: Seen | None) -> ParserState:
        if len(members) == 1:
            schema, progress = members[0]
            return AfterKey(self, progress, seen, schema)
        return Union([AfterKey(self, progress, seen, schema) for schema, progress in members])


class InObject(InFrame):
    __slots__ = ("progress", "seen")

    frame: ObjectFrame

    def __init__(self, frame: ObjectFrame, progress: Progress, seen: Seen | None) -> None:
        self.edges = None
        self.frame = frame
        self.progress = progress
        self.seen = seen  # the unnamed keys so far

    def merge_key(self) -> Hashable:
        # Threads have read the same text, so equally many keys are the same keys.
        return type(self).__name__, self.frame.shape, self.progress, count_of(self.seen)


def _spelt_key(plan: ObjectPlan, number: int) -> tuple[tuple[bytes, ...], Schema]:
    key = plan.keys[number]
    schema = plan.shape.value(key)
    spellings = string_spellings(key) if schema.inhabited or is_inhabited(schema) else ()
    texts_of(plan).spelt_keys[number] = spellings, schema
    return spellings, schema


class BeforeKey(InObject, HasDistance):
    """After a key's opening quote."""

    __slots__ = ()

    def find_edges(self) -> Edges:
        frame, plan, progress, seen = self.frame, self.frame.plan, self.progress, self.seen
        others: list[Edge] = []
        if plan.key_classes and plan.allows_other_keys(progress, count_of(seen)):
            for key_class in plan.key_classes:
                if members := plan.other_members(progress, key_class, is_inhabited):
                    slot = OtherKey(self, key_class, members)
                    if key_class.term is ANY_TEXT and plan.is_plain:
                        return self._any_key_edges(slot)
                    term = without_dead_ends(key_class.term, slot.special_texts(""))
                    others.append((string_lexer(term), StringCapture(slot)))
        numbers, many = split_keys(plan, progress)
        edges: list[Edge] = []
        for number in numbers:
            edges += frame.key_edges(progress, number, seen)
        if many:
            edges += lookup_edges(plan, many, string_spellings, NamedKey(frame, progress, seen))
        return (*edges, *others)

    def _any_key_edges(self, slot: OtherKey) -> Edges:
        """The capture takes named keys too. One required key keeps an edge, to lead to the end."""
        required, optional = self.frame.plan.next_keys(self.progress)
        first = required & -required
        slot.named_keys = (required | optional) ^ first
        if (templates := self.frame.free_key_templates) is not None:
            beyond = AfterMember(self.frame, self.progress, self.seen) if first else self.frame.then
            slot.after_any_key = ((templates.early if first else templates.last, (beyond,)),)
        edges = (
            self.frame.key_edges(self.progress, first.bit_length() - 1, self.seen) if first else ()
        )
        return (*edges, (_ANY_KEY, StringCapture(slot)))

    def distance_edges(self) -> DistanceEdges:
        plan = self.frame.plan
        owed = members_owed(plan, self.progress)
        if owed and is_sure(owed):
            return self.frame.edge_past_end(owed - len(',"'))
        if owed or not plan.is_plain:
            return without_lookups(self.expand())
        edges: list[Edge] = []
        for edge in self.expand():
            if isinstance(lookup := edge[1], Lookup):
                on_offer = (n for n in size_ranking(plan)[0] if lookup.entries.words >> n & 1)
                edges += lookup.plain_edges(islice(on_offer, 1))
            else:
                edges.append(edge)
        return edges


class NamedKey(InObject, Destinations, FollowsKey):
    """One of many named keys."""

    __slots__ = ()

    def after_word(self, number: int) -> ParserState:
        return self.frame.key_edges(self.progress, number, self.seen)[0][1]

    def farthest(self) -> ParserState:
        if self.frame.plan.paths is not None:
            sizes = next_sizes(self.frame.plan, self.progress)
            return self.after_word(max(sizes, key=lambda n: (not is_sure(sizes[n]), sizes[n])))
        if not self.frame.plan.is_plain:
            return super().farthest()
        return AfterKey(self.frame, self.progress, self.seen, size_ranking(self.frame.plan)[1])


class OtherKey(InObject, StringSlot):
    """A key from one key class, unless it turns out to be a named one or a repeat."""

    __slots__ = ("after_any_key", "key_class", "members", "named_keys")

    def __init__(self, before: BeforeKey, key_class: KeyClass, members: list[Member]) -> None:
        super().__init__(before.frame, before.progress, before.seen)
        self.key_class = key_class
        self.members = members
        self.named_keys = 0  # a bit for each named key that may come here too
        self.after_any_key: tuple[FilledTemplate] | None = None

    def special_texts(self, prefix: str) -> Collection[str]:
        named = self.frame.plan.key_texts.after(prefix)
        return [*named, *self.seen.texts_after(prefix)] if self.seen else named

    def after_text(self, text: str) -> ParserState | None:
        frame = self.frame
        number = frame.plan.numbers.get(text)
        if number is None:
            if self.seen and text in self.seen:
                return None
            return frame.after_key(self.members, Seen(text, self.seen))
        is_offered = self.named_keys >> number & 1
        edges = frame.key_edges(self.progress, number, self.seen) if is_offered else ()
        return edges[0][1] if edges else None

    def after_other_text(self) -> ParserState:
        return self.frame.after_key(self.members, Seen(b"", self.seen))  # one more, of no text

    def templates(self) -> Sequence[FilledTemplate] | None:
        return self.after_any_key

    def merge_key(self) -> Hashable:
        return super().merge_key(), self.key_class


class AfterKey(InObject, HasDistance, FollowsKey):
    __slots__ = ("schema",)

    def __init__(
        self, frame: ObjectFrame, progress: Progress, seen: Seen | None, schema: Schema
    ) -> None:
        self.edges = None
        self.frame = frame
        self.progress = progress
        self.seen = seen
        self.schema = schema

    def find_edges(self) -> Edges:
        frame = self.frame
        value = frame.value(self.schema, AfterMember(frame, self.progress, self.seen))
        marks, schema = frame.punctuation, self.schema
        is_text = (schema.openings or openings(schema)).is_text
        return ((marks.colon_before_text if is_text else marks.colon, value),)

    def distance_edges(self) -> DistanceEdges:
        frame = self.frame
        return frame.edge_past_end(
            1 + size_of(self.schema) + members_owed(frame.plan, self.progress)
        )

    def merge_key(self) -> Hashable:
        return super().merge_key(), self.schema


class AfterTestedKey(InObject, HasDistance, FollowsKey):
    """After a named key, under conditions. Few keys are taken, so its value's kinds can wait."""

    __slots__ = ("number",)

    def __init__(
        self, frame: ObjectFrame, progress: Progress, seen: Seen | None, number: int
    ) -> None:
        super().__init__(frame, progress, seen)
        self.number = number

    def find_edges(self) -> Edges:
        plan = self.frame.plan
        members = plan.named_members(self.progress, self.number, is_inhabited)
        if len(members) > 1:
            members.sort(key=lambda each: size_of(each.schema) + members_owed(plan, each.progress))
        return self.frame.after_key(members, self.seen).expand()

    def distance_edges(self) -> DistanceEdges:
        return self.frame.edge_past_end(1 + next_sizes(self.frame.plan, self.progress)[self.number])

    def merge_key(self) -> Hashable:
        return super().merge_key(), self.number


class AfterMember(InObject, HasDistance, HasShortcut):
    __slots__ = ()

    def find_edges(self) -> Edges:
        frame, progress = self.frame, self.progress
        can_close = frame.plan.can_close(progress)
        edges: Edges = ((frame.punctuation.close_object, frame.then),) if can_close else ()
        if not can_close or frame.has_room(progress):
            edges += ((frame.punctuation.next_key, BeforeKey(frame, progress, self.seen)),)
        return edges

    def distance_edges(self) -> DistanceEdges:
        return self.frame.edge_past_end(members_owed(self.frame.plan, self.progress))

    def shortcut(self, text_from: TextFrom) -> tuple[bytes, ParserState] | None:
        frame, plan, marks = self.frame, self.frame.plan, self.frame.punctuation
        if plan.paths is None:
            return None
        text, progress = members_text(
            plan, self.progress, marks, lambda value: text_from(frame.value_alone(value))
        )
        if not (is_sure(length_of(text)) and plan.can_finish(progress, is_inhabited)):
            return None
        if plan.can_close(progress):
            return text + shortest_text(marks.close_object), frame.then
        return (text, AfterMember(frame, progress, self.seen)) if text else None

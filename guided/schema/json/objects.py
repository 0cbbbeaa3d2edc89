"""Positions within an object.

A named key is a literal, or one of a lookup's words if there are many. Where other keys may come, a
key is a string that a reader sorts out: it may be named, or have been used, or be new.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from itertools import islice

from guided.fsm.language import (
    Destinations,
    Edge,
    Edges,
    Lookup,
    Outlined,
    Position,
    Shortcuts,
    Union,
    is_sure,
    numbers_in,
    without_lookups,
)
from guided.regex.finite import without_dead_ends
from guided.regex.terms import ANY_TEXT
from guided.schema.algebra.constants import string_spellings
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import Objects, Schema
from guided.schema.algebra.object_plan import Member, ObjectPlan, Progress, Region, plan_of
from guided.schema.json.frames import Frame, InFrame
from guided.schema.json.min_lengths import members_owed, size_of, size_ranking
from guided.schema.json.named_keys import lookup_edges, split_keys
from guided.schema.json.scalars import openings, string_lexeme
from guided.schema.json.seen import Taken, count_of
from guided.schema.json.string_capture import StringReader, StringSlot

_ANY_KEY = string_lexeme(ANY_TEXT)


class ObjectFrame(Frame[Objects]):
    __slots__ = ("_ordered_edges", "after_free_key", "plan")

    closer = b"}"

    def prepare(self) -> None:
        self.plan = plan_of(self.shape)
        self._ordered_edges: dict[int, Edges] = {}
        # If any key may come with any value: what follows one.
        self.after_free_key: tuple[Outlined] | None = None

    def clear(self) -> None:
        self._ordered_edges.clear()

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
        if (self.after_free_key is not None and plan.is_plain) or not plan.can_close(progress):
            return True
        if any(plan.other_members(progress, region, is_inhabited) for region in plan.regions):
            return True
        _, optional = plan.next_keys(progress)
        return any(plan.named_members(progress, n, is_inhabited) for n in numbers_in(optional))

    def key_edges(self, progress: Progress, number: int, taken: Taken | None) -> Edges:
        """The spellings of a named key that order allows: none, if it cannot come."""
        plan = self.plan
        if not plan.is_plain:
            members = plan.named_members(progress, number, is_inhabited)
            spellings = string_spellings(plan.keys[number]) if members else ()
            after = self.after_key(members, taken)
            return tuple([(text, after) for text in spellings])
        # Until an unordered key has come, what follows a key is the same wherever it comes.
        is_shared = number < plan.ordered_count and not progress.seen and taken is None
        if is_shared and (edges := self._ordered_edges.get(number)) is not None:
            return edges
        spellings, schema = plan.spelt_keys.get(number) or _spelt_key(plan, number)
        after = AfterKey(self, plan.after_named(progress, number), taken, schema)
        edges = (
            ((spellings[0], after),)
            if len(spellings) == 1
            else tuple([(text, after) for text in spellings])
        )
        if is_shared:
            self._ordered_edges[number] = edges
        return edges

    def after_key(self, members: list[Member], taken: Taken | None) -> Position:
        if len(members) == 1:
            schema, progress = members[0]
            return AfterKey(self, progress, taken, schema)
        return Union([AfterKey(self, progress, taken, schema) for schema, progress in members])


class InObject(InFrame):
    __slots__ = ("progress", "taken")

    frame: ObjectFrame

    def __init__(self, frame: ObjectFrame, progress: Progress, taken: Taken | None) -> None:
        self.edges = None
        self.frame = frame
        self.progress = progress
        self.taken = taken  # the unnamed keys so far

    def merge_key(self) -> Hashable:
        # Threads have read the same text, so equally many keys are the same keys.
        return type(self).__name__, self.frame.shape, self.progress, count_of(self.taken)


def _spelt_key(plan: ObjectPlan, number: int) -> tuple[tuple[bytes, ...], Schema]:
    key = plan.keys[number]
    schema = plan.shape.value(key)
    spellings = string_spellings(key) if schema.inhabited or is_inhabited(schema) else ()
    plan.spelt_keys[number] = spellings, schema
    return spellings, schema


class BeforeKey(InObject):
    """After a key's opening quote."""

    __slots__ = ()

    def find_edges(self) -> Edges:
        frame, plan, progress, taken = self.frame, self.frame.plan, self.progress, self.taken
        others: list[Edge] = []
        if plan.regions and plan.allows_other_keys(progress, count_of(taken)):
            for region in plan.regions:
                if members := plan.other_members(progress, region, is_inhabited):
                    slot = OtherKey(self, region, members)
                    if region.term is ANY_TEXT and plan.is_plain:
                        return self._any_key_edges(slot)
                    term = without_dead_ends(region.term, slot.special_texts(""))
                    others.append((string_lexeme(term), StringReader(slot)))
        numbers, many = split_keys(plan, progress)
        edges: list[Edge] = []
        for number in numbers:
            edges += frame.key_edges(progress, number, taken)
        if many:
            edges += lookup_edges(plan, many, string_spellings, NamedKey(frame, progress, taken))
        return (*edges, *others)

    def _any_key_edges(self, slot: OtherKey) -> Edges:
        """The reader takes named keys too. One required key keeps an edge, to lead to the end."""
        required, optional = self.frame.plan.next_keys(self.progress)
        first = required & -required
        slot.named_keys = (required | optional) ^ first
        slot.may_be_last = not first
        edges = (
            self.frame.key_edges(self.progress, first.bit_length() - 1, self.taken) if first else ()
        )
        return (*edges, (_ANY_KEY, StringReader(slot)))

    def shortcuts(self) -> Shortcuts:
        plan = self.frame.plan
        owed = members_owed(plan, self.progress)
        if owed and is_sure(owed):
            return self.frame.way_out(owed - len(',"'))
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


class NamedKey(InObject, Destinations):
    """One of many named keys."""

    __slots__ = ()

    def after_word(self, number: int) -> Position:
        return self.frame.key_edges(self.progress, number, self.taken)[0][1]

    def farthest(self) -> Position:
        if not self.frame.plan.is_plain:
            return super().farthest()
        return AfterKey(self.frame, self.progress, self.taken, size_ranking(self.frame.plan)[1])


class OtherKey(InObject, StringSlot):
    """A key from one region, unless it turns out to be named or taken."""

    __slots__ = ("may_be_last", "members", "named_keys", "region")

    def __init__(self, before: BeforeKey, region: Region, members: list[Member]) -> None:
        super().__init__(before.frame, before.progress, before.taken)
        self.region = region
        self.members = members
        self.named_keys = 0  # a bit for each that it takes too
        self.may_be_last = False  # any key may come, and the object may close after it

    def special_texts(self, prefix: str) -> Collection[str]:
        named = self.frame.plan.key_texts.after(prefix)
        return [*named, *self.taken.texts_after(prefix)] if self.taken else named

    def after_text(self, text: str) -> Position | None:
        frame = self.frame
        number = frame.plan.numbers.get(text)
        if number is None:
            if self.taken and text in self.taken:
                return None
            return frame.after_key(self.members, Taken(text, self.taken))
        is_offered = self.named_keys >> number & 1
        edges = frame.key_edges(self.progress, number, self.taken) if is_offered else ()
        return edges[0][1] if edges else None

    def after_other_text(self) -> Position:
        return self.frame.after_key(self.members, Taken(b"", self.taken))  # one more, of no text

    def outlines(self) -> Sequence[Outlined] | None:
        return self.frame.after_free_key if self.may_be_last else None

    def merge_key(self) -> Hashable:
        return super().merge_key(), self.region


class AfterKey(InObject):
    __slots__ = ("schema",)

    def __init__(
        self, frame: ObjectFrame, progress: Progress, taken: Taken | None, schema: Schema
    ) -> None:
        self.edges = None
        self.frame = frame
        self.progress = progress
        self.taken = taken
        self.schema = schema

    def find_edges(self) -> Edges:
        frame = self.frame
        value = frame.value(self.schema, AfterMember(frame, self.progress, self.taken))
        marks, schema = frame.punctuation, self.schema
        is_text = (schema.openings or openings(schema)).is_text
        return ((marks.colon_before_text if is_text else marks.colon, value),)

    def shortcuts(self) -> Shortcuts:
        frame = self.frame
        return frame.way_out(1 + size_of(self.schema) + members_owed(frame.plan, self.progress))

    def merge_key(self) -> Hashable:
        return super().merge_key(), self.schema


class AfterMember(InObject):
    __slots__ = ()

    def find_edges(self) -> Edges:
        frame, progress = self.frame, self.progress
        can_close = frame.plan.can_close(progress)
        edges: Edges = ((frame.punctuation.close_object, frame.then),) if can_close else ()
        if not can_close or frame.has_room(progress):
            edges += ((frame.punctuation.next_key, BeforeKey(frame, progress, self.taken)),)
        return edges

    def shortcuts(self) -> Shortcuts:
        return self.frame.way_out(members_owed(self.frame.plan, self.progress))

"""Positions within an object.

A named key is a literal. Where other keys may come, a key is a string that a reader sorts out:
it may be named, or have been used, or be new.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

from guided.fsm.lengths import is_sure
from guided.fsm.outlines import Outlined
from guided.fsm.position import Edge, Edges, Position, Shortcuts, Union
from guided.regex.finite import without_dead_ends
from guided.regex.lexemes import text_lexeme
from guided.regex.spelling import JSON_STRING
from guided.regex.terms import ANY_TEXT
from guided.schema.constants import string_spellings
from guided.schema.emptiness import is_inhabited
from guided.schema.frames import Frame, InFrame
from guided.schema.nodes import Schema
from guided.schema.object_plan import Member, Progress, Region, ordered_progress, plan_of
from guided.schema.shapes import Objects
from guided.schema.sizes import members_owed, size_of
from guided.schema.string_reader import StringReader, StringSlot
from guided.schema.taken import Taken

_ANY_KEY = text_lexeme(ANY_TEXT, JSON_STRING)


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
        return (
            (self.after_free_key is not None and plan.is_plain)
            or not plan.can_close(progress)
            or any(plan.other_members(progress, region, is_inhabited) for region in plan.regions)
            or any(self.key_edges(progress, n, None) for n in plan.next_numbers(progress))
        )

    def named_edges(self, progress: Progress, taken: Taken | None) -> list[Edge]:
        edges: list[Edge] = []
        known = self._ordered_edges.get  # spares a call for each key that was on offer before
        for number in self.plan.next_numbers(progress):
            edges += known(number) or self.key_edges(progress, number, taken)
        return edges

    def key_edges(self, progress: Progress, number: int, taken: Taken | None) -> Edges:
        """The spellings of a named key: none, if it cannot come."""
        plan = self.plan
        # What follows such a key is the same wherever it comes, so the ways through join.
        is_shared = plan.is_plain and progress.number <= number < plan.ordered_count
        edges = self._ordered_edges.get(number) if is_shared else None
        if edges is None:
            edges = ()
            if is_shared:  # as below, but in a fraction of the time
                key = plan.keys[number]
                if (schema := plan.shape.value(key)).inhabited or is_inhabited(schema):
                    after: Position = AfterKey(self, ordered_progress(number + 1), taken, schema)
                    for text in string_spellings(key):
                        edges += ((text, after),)
                self._ordered_edges[number] = edges
            elif members := plan.named_members(progress, number, is_inhabited):
                after = self.after_key(members, taken)
                edges = tuple([(text, after) for text in string_spellings(plan.keys[number])])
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
        count = self.taken.count if self.taken else 0
        return type(self).__name__, self.frame.shape, self.progress, count


class BeforeKey(InObject):
    """After a key's opening quote."""

    __slots__ = ()

    def find_edges(self) -> Edges:
        frame, plan, progress = self.frame, self.frame.plan, self.progress
        others: list[Edge] = []
        if plan.regions and plan.allows_other_keys(progress):
            for region in plan.regions:
                if members := plan.other_members(progress, region, is_inhabited):
                    slot = OtherKey(self, region, members)
                    if region.term is ANY_TEXT and plan.is_plain and plan.can_close(progress):
                        slot.reads_named_keys = True  # so they need no threads of their own
                        return ((_ANY_KEY, StringReader(slot)),)
                    term = without_dead_ends(region.term, slot.special_texts(""))
                    others.append((text_lexeme(term, JSON_STRING), StringReader(slot)))
        return (*frame.named_edges(progress, self.taken), *others)

    def shortcuts(self) -> Shortcuts:
        owed = members_owed(self.frame.plan, self.progress)
        return self.frame.way_out(owed - len(',"')) if owed and is_sure(owed) else self.expand()


class OtherKey(InObject, StringSlot):
    """A key from one region, unless it turns out to be named or taken."""

    __slots__ = ("members", "reads_named_keys", "region")

    def __init__(self, before: BeforeKey, region: Region, members: list[Member]) -> None:
        super().__init__(before.frame, before.progress, before.taken)
        self.region = region
        self.members = members
        self.reads_named_keys = False

    def special_texts(self, prefix: str) -> Collection[str]:
        named = self.frame.plan.key_texts.after(prefix)
        return named + self.taken.texts_after(prefix) if self.taken else named

    def after_text(self, text: str) -> Position | None:
        frame = self.frame
        number = frame.plan.numbers.get(text)
        if number is None:
            if self.taken and text in self.taken:
                return None
            return frame.after_key(self.members, Taken(text, self.taken))
        edges = frame.key_edges(self.progress, number, self.taken) if self.reads_named_keys else ()
        return edges[0][1] if edges else None

    def after_other_text(self) -> Position:
        return self.frame.after_key(self.members, self.taken)

    def outlines(self) -> Sequence[Outlined] | None:
        return self.frame.after_free_key if self.reads_named_keys else None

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
        return ((frame.punctuation.colon, value),)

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

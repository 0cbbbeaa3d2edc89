"""Positions within an object.

Keys come in order: `properties` as written, then other required keys, then any others. Where no
other key may come, each declared key is a literal. Where one may, the key is any string, and a
reader sorts out the declared ones and those that have been used.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable
from typing import cast

from guided.fsm.position import Edge, Edges, Position
from guided.schema.constants import string_spellings
from guided.schema.emptiness import is_inhabited
from guided.schema.frames import Frame, InFrame, MakeValue
from guided.schema.keys import KeyReader
from guided.schema.normal_form import Schema
from guided.schema.punctuation import Punctuation
from guided.schema.scalars import STRING_BODY
from guided.schema.shapes import Objects

_NO_KEYS: frozenset[str] = frozenset()


class Layout:
    """The declared keys of a shape, numbered in the order in which they may come."""

    __slots__ = ("is_open", "keys", "numbers", "required")

    def __init__(self, shape: Objects) -> None:
        self.keys = list(shape.properties | shape.required)
        self.numbers = {key: number for number, key in enumerate(self.keys)}
        self.required = sorted([self.numbers[key] for key in shape.required])
        self.is_open = is_inhabited(shape.rest)

    def next_required(self, number: int) -> int | None:
        place = bisect_left(self.required, number)
        return self.required[place] if place < len(self.required) else None


class ObjectFrame(Frame[Objects]):
    __slots__ = ("_key_edges", "layout")

    closer = b"}"

    def __init__(
        self,
        shape: Objects,
        then: Position,
        punctuation: Punctuation,
        depth: int,
        make_value: MakeValue,
    ) -> None:
        super().__init__(shape, then, punctuation, depth, make_value)
        if shape.layout is None:
            shape.layout = Layout(shape)
        self.layout = cast(Layout, shape.layout)
        # Shared by every place where the key may come, so the ways through the object join.
        self._key_edges: dict[int, Edges] = {}

    def opening_edges(self) -> list[Edge]:
        edges: list[Edge] = []
        if not self.layout.required:
            edges.append((self.punctuation.empty_object, self.then))
        if self.has_room(0):
            edges.append((self.punctuation.open_object, BeforeKey(self, 0, _NO_KEYS)))
        return edges

    def has_room(self, number: int) -> bool:
        layout = self.layout
        if layout.is_open or (layout.required and number <= layout.required[-1]):
            return True
        return any(self.key_edges(later) for later in range(number, len(layout.keys)))

    def key_edges(self, number: int) -> Edges:
        """The spellings of a declared key: none, if no value can follow it."""
        edges = self._key_edges.get(number)
        if edges is None:
            key = self.layout.keys[number]
            schema = self.shape.value(key)
            edges = ()
            if schema.inhabited or is_inhabited(schema):
                after = AfterKey(self, schema, number + 1, _NO_KEYS)
                edges = tuple([(text, after) for text in string_spellings(key)])
            self._key_edges[number] = edges
        return edges


class InObject(InFrame):
    """Declared keys from `number` on may still come, and undeclared ones that are not `used`."""

    __slots__ = ("number", "used")

    frame: ObjectFrame

    def __init__(self, frame: ObjectFrame, number: int, used: frozenset[str]) -> None:
        self.edges = None
        self.frame = frame
        self.number = number
        self.used = used

    def merge_key(self) -> Hashable:
        return type(self).__name__, self.frame.shape, self.number, self.used


class BeforeKey(InObject):
    """After a key's opening quote."""

    __slots__ = ("_after_other",)

    def find_edges(self) -> Edges:
        frame, layout = self.frame, self.frame.layout
        required = layout.next_required(self.number)
        if required is None and layout.is_open:
            self._after_other = AfterKey(frame, frame.shape.rest, len(layout.keys), self.used)
            taken = layout.numbers.keys() | self.used if self.used else layout.numbers.keys()
            return ((STRING_BODY, KeyReader(self, "", b"", taken)),)
        last = len(layout.keys) - 1 if required is None else required
        numbers = range(last, self.number - 1, -1)  # the last is the shortest way to finish
        return tuple([edge for each in numbers for edge in frame.key_edges(each)])

    def after_key(self, key: str) -> Position | None:
        frame, layout = self.frame, self.frame.layout
        number = layout.numbers.get(key)
        if number is not None:
            edges = frame.key_edges(number) if number >= self.number else ()
            return edges[0][1] if edges else None
        if key in self.used:
            return None
        return AfterKey(frame, frame.shape.rest, len(layout.keys), self.used | {key})

    def after_other_key(self) -> Position:
        return self._after_other


class AfterKey(InObject):
    __slots__ = ("schema",)

    def __init__(
        self, frame: ObjectFrame, schema: Schema, number: int, used: frozenset[str]
    ) -> None:
        self.edges = None
        self.frame = frame
        self.schema = schema
        self.number = number
        self.used = used

    def find_edges(self) -> Edges:
        frame = self.frame
        value = frame.value(self.schema, AfterMember(frame, self.number, self.used))
        return ((frame.punctuation.colon, value),)

    def merge_key(self) -> Hashable:
        return super().merge_key(), self.schema


class AfterMember(InObject):
    __slots__ = ()

    def find_edges(self) -> Edges:
        frame, number = self.frame, self.number
        edges: list[Edge] = []
        required = frame.layout.required
        if not required or number > required[-1]:
            edges.append((frame.punctuation.close_object, frame.then))
        if frame.has_room(number):
            edges.append((frame.punctuation.next_key, BeforeKey(frame, number, self.used)))
        return tuple(edges)

"""Positions for an item that must differ from those before it.

Scalars are compared exactly. Arrays and objects are not compared, so at most one of each may come.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import TYPE_CHECKING

from guided.fsm.lexeme import Lexeme
from guided.fsm.position import Edge, Edges, Fixed, Position
from guided.regex.finite import list_matches, without_dead_ends
from guided.regex.lexemes import text_lexeme
from guided.regex.spelling import JSON_STRING
from guided.schema import array_plan
from guided.schema.array_plan import Progress
from guided.schema.constants import spellings
from guided.schema.emptiness import has_value, is_inhabited
from guided.schema.expansion import shapes_of
from guided.schema.nodes import Schema
from guided.schema.number_lexemes import number_lexeme
from guided.schema.numbers import Numbers
from guided.schema.shapes import ALL_NUMBERS, Arrays, Constants, Scalar, Shape, Strings
from guided.schema.string_reader import StringReader, StringSlot, Taken

if TYPE_CHECKING:
    from guided.schema.arrays import ArrayFrame

# Fewer strings than this are listed, so that they can run out exactly.
_FEW_STRINGS = 256


def unique_item(
    frame: ArrayFrame, schema: Schema, after: Progress, taken: Taken | None
) -> Position | None:
    """None if every value of `schema` is taken."""
    slot = ItemSlot(frame, after, taken)
    edges = [edge for shape in shapes_of(schema) if has_value(shape) for edge in slot.ways(shape)]
    return Fixed(tuple(edges)) if edges else None


class ItemSlot(StringSlot):
    __slots__ = ("after", "taken")

    frame: ArrayFrame

    def __init__(self, frame: ArrayFrame, after: Progress, taken: Taken | None) -> None:
        self.edges = None
        self.frame = frame
        self.after = after
        self.taken = taken

    def ways(self, shape: Shape) -> Iterator[Edge]:
        taken = set(self.taken or ())
        if isinstance(shape, Numbers):
            for piece in shape.without(value for value in taken if isinstance(value, Decimal)):
                # Only the unconstrained lexeme allows exponents too large to compare.
                banned = b"eE" if piece == ALL_NUMBERS else b""
                yield from _Digits(self, number_lexeme(piece), b"", banned).expand()
        elif isinstance(shape, (Constants, Strings)):
            values = self._listed(shape)
            if values is None and isinstance(shape, Strings):
                term = without_dead_ends(shape.as_term(), self._taken_strings())
                yield b'"', Fixed(((text_lexeme(term, JSON_STRING), StringReader(self)),))
            for value in values or ():
                if value not in taken:
                    after = self.after_value(value)
                    yield from ((text, after) for text in spellings(value))
        elif (mark := b"[" if isinstance(shape, Arrays) else b"{") not in taken:
            yield from self.frame.value(Schema((shape,)), self.after_value(mark)).expand()

    def _listed(self, shape: Shape) -> Collection[Scalar] | None:
        if isinstance(shape, Strings):
            limit = _FEW_STRINGS + (self.taken.count if self.taken else 0)
            return list_matches(shape.as_term(), limit)
        return shape.values if isinstance(shape, Constants) else None

    def _taken_strings(self) -> list[str]:
        return [value for value in self.taken or () if isinstance(value, str)]

    def after_value(self, value: Scalar) -> Position:
        return self.frame.after_item(self.after, Taken(value, self.taken))

    def special_texts(self) -> Collection[str]:
        """Those taken, and those that the next item may be left without."""
        texts = self._taken_strings()
        for item in array_plan.next_items(self.frame.shape, self.after, is_inhabited):
            for shape in shapes_of(item.schema):
                texts += [value for value in self._listed(shape) or () if isinstance(value, str)]
        return texts

    def after_text(self, text: str) -> Position | None:
        return None if self.taken and text in self.taken else self.after_value(text)

    def after_other_text(self) -> Position:
        return self.after_value(b"")


class _Digits(Position):
    """Within a number. It has no closing delimiter for a reader, so each byte is a position."""

    __slots__ = ("banned", "lexeme", "slot", "text")

    def __init__(self, slot: ItemSlot, lexeme: Lexeme, text: bytes, banned: bytes) -> None:
        self.edges = None
        self.slot = slot
        self.lexeme = lexeme
        self.text = text
        self.banned = banned

    def find_edges(self) -> Edges:
        edges: list[Edge] = []
        if self.lexeme.accepting:
            edges += self.slot.after_value(Decimal(self.text.decode())).expand()
        steps = [
            (bytes([byte]), rest)
            for byte in b"0123456789.-+eE"
            if byte not in self.banned and (rest := self.lexeme.step(byte)) is not None
        ]
        for text, rest in sorted(steps, key=lambda step: step[1].shortest()):
            edges.append((text, _Digits(self.slot, rest, self.text + text, self.banned)))
        return tuple(edges)

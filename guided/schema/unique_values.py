"""Positions for a value that must differ from those before it.

Scalars are compared exactly. Arrays and objects are not compared, so at most one of each may come.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal
from typing import Any

from guided.fsm.lexeme import Lexeme
from guided.fsm.position import Edge, Edges, Fixed, Position, Shortcuts, any_position
from guided.regex.finite import list_matches, without_dead_ends
from guided.regex.lexemes import text_lexeme
from guided.regex.spelling import JSON_STRING
from guided.schema.constants import spellings
from guided.schema.emptiness import has_value
from guided.schema.expansion import shapes_of
from guided.schema.frames import Frame
from guided.schema.nodes import Schema
from guided.schema.number_lexemes import number_lexeme
from guided.schema.numbers import MAX_DIGITS, Numbers
from guided.schema.shapes import ALL_NUMBERS, Arrays, Constants, Objects, Scalar, Shape, Strings
from guided.schema.string_reader import StringReader, StringSlot

# Fewer strings than this are listed, so that they can run out exactly.
_FEW_STRINGS = 256
# A number this long must head for its end, or it would outgrow what `Numbers` can compare.
_LONG_NUMBER = MAX_DIGITS // 2


class UniqueSlot(StringSlot):
    """`after_value` tells where each value leads, and `later` what the next such value may be."""

    __slots__ = ("_stand_in", "after_value", "later", "taken")

    def __init__(
        self,
        frame: Frame[Any],
        taken: Iterable[Scalar],
        after_value: Callable[[Scalar], Position],
        later: Callable[[], Iterable[Schema]],
    ) -> None:
        self.edges = None
        self.frame = frame
        self.taken = taken
        self.after_value = after_value
        self.later = later
        self._stand_in: Position | None = None

    def before(self, shapes: Iterable[Shape]) -> Position | None:
        """None if every value of `shapes` is taken."""
        edges: list[Edge] = []
        containers = []
        for shape in filter(has_value, shapes):
            if not isinstance(shape, (Arrays, Objects)):
                edges += self._scalar_edges(shape)
            elif (mark := b"[" if isinstance(shape, Arrays) else b"{") not in self.taken:
                containers.append(self.frame.value(Schema((shape,)), self.after_value(mark)))
        return any_position([Fixed(tuple(edges)), *containers] if edges else containers)

    def _scalar_edges(self, shape: Constants | Strings | Numbers) -> Iterator[Edge]:
        taken = set(self.taken)
        if isinstance(shape, Numbers):
            for piece in shape.without(value for value in taken if isinstance(value, Decimal)):
                # Only the unconstrained lexeme allows exponents too large to compare.
                banned = b"eE" if piece == ALL_NUMBERS else b""
                yield from _Digits(self, number_lexeme(piece), b"", banned).expand()
        else:
            values = _listed(shape, len(taken))
            if values is None and isinstance(shape, Strings):
                term = without_dead_ends(shape.as_term(), _strings(taken))
                yield b'"', Fixed(((text_lexeme(term, JSON_STRING), StringReader(self)),))
            for value in values or ():
                if value not in taken:
                    after = self.after_value(value)
                    yield from ((text, after) for text in spellings(value))

    def special_texts(self) -> Collection[str]:
        """Those taken, and those that the next value may be left without."""
        taken = _strings(self.taken)
        shapes = [shape for schema in self.later() for shape in shapes_of(schema)]
        return taken + [
            text for each in shapes for text in _strings(_listed(each, len(taken)) or ())
        ]

    def after_text(self, text: str) -> Position | None:
        return None if text in self.taken else self.after_value(text)

    def after_other_text(self) -> Position:
        if self._stand_in is None:
            self._stand_in = self.after_value(b"")
        return self._stand_in


def _listed(shape: Shape, taken_count: int) -> Collection[Scalar] | None:
    if isinstance(shape, Strings):
        return list_matches(shape.as_term(), _FEW_STRINGS + taken_count)
    return shape.values if isinstance(shape, Constants) else None


def _strings(values: Iterable[Scalar]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


class _Digits(Position):
    """Within a number. It has no closing delimiter for a reader, so each byte is a position."""

    __slots__ = ("banned", "lexeme", "slot", "text")

    def __init__(self, slot: UniqueSlot, lexeme: Lexeme, text: bytes, banned: bytes) -> None:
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
        if len(self.text) >= _LONG_NUMBER:
            steps = [step for step in steps if step[1].shortest() < self.lexeme.shortest()]
        for text, rest in sorted(steps, key=lambda step: step[1].shortest()):
            edges.append((text, _Digits(self.slot, rest, self.text + text, self.banned)))
        return tuple(edges)

    def shortcuts(self) -> Shortcuts:
        return ((self.lexeme, self.slot.after_other_text()),)

"""Shapes: sets of JSON values of one kind. A schema in normal form is a union of them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, TypeAlias

from guided.fsm.lexeme import UNBOUNDED

if TYPE_CHECKING:
    from guided.schema.normal_form import Schema

# null, true and false are kept as their text, since Python takes True for 1.
Scalar: TypeAlias = str | Decimal | bytes


@dataclass(eq=False, slots=True)
class Constants:
    values: Collection[Scalar]


@dataclass(eq=False, slots=True)
class Strings:
    least: int = 0
    most: int = UNBOUNDED


@dataclass(eq=False, slots=True)
class Numbers:
    integral: bool = False


@dataclass(eq=False, slots=True)
class Arrays:
    rest: Schema
    prefix: tuple[Schema, ...] = ()
    least: int = 0
    most: int = UNBOUNDED

    def item(self, number: int) -> Schema:
        return self.prefix[number] if number < len(self.prefix) else self.rest


@dataclass(eq=False, slots=True)
class Objects:
    rest: Schema
    properties: dict[str, Schema] = field(default_factory=dict)
    required: dict[str, None] = field(default_factory=dict)  # a set that keeps its order
    layout: object = None  # kept here by `objects.py`, which works it out

    def value(self, key: str) -> Schema:
        return self.properties.get(key, self.rest)


Shape: TypeAlias = Constants | Strings | Numbers | Arrays | Objects

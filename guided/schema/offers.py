"""What a unique value may be, and where it leads."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from guided.fsm.memo import STATES, Ledger
from guided.fsm.outlines import Outline, Outlined
from guided.fsm.position import Position
from guided.schema.number_ranges import loaded_value
from guided.schema.shapes import Scalar
from guided.schema.string_reader import StringReader

_SCALAR = re.compile(
    rb'"((?:[^"\\]|\\.)*")|(-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,9})?)|(true|false|null)'
)

_OUTLINES = Ledger(STATES)
_outlines: dict[Hashable, Outline] = {}


class Offer(NamedTuple):
    """Any value but those `taken`. It leads to `after_value`, which is as long as `stand_in`."""

    taken: Collection[Scalar]
    after_value: Callable[[Scalar], Position]
    stand_in: Callable[[], Position]

    def outlined(
        self, key: Hashable, make: Callable[[], Position], cost: int
    ) -> Sequence[Outlined]:
        """The rest of the value, as an outline that all offers share by `key`."""
        outline = _outlines.get(key) or _OUTLINES.store(
            _outlines, key, Outline(make(), _OUTLINES, has_exact_holes=False), cost
        )
        return ((outline, (self.stand_in(),)),)


@lru_cache(maxsize=8)
def scalars_in(text: bytes) -> frozenset[Scalar | None]:
    """All that the rest of a document holds, keys included. `text` starts right after a value."""
    return frozenset(
        StringReader.decode(string) if string else loaded_value(number) if number else word
        for string, number, word in _SCALAR.findall(text)
    )

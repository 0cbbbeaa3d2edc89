"""Parser states for a value that must differ from those before it.

Scalars are compared exactly. Arrays and objects are not compared, so at most one of each may come.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language import UNBOUNDED, Edge, Edges, LexerState, ParserState
from guided.fsm.language.lengths import shortest_text
from guided.fsm.language.listings import Listing, Owed
from guided.fsm.language.lookups import without_lookups
from guided.fsm.language.measures import DistanceEdges, HasDistance
from guided.fsm.language.states import Fixed, any_parser_state
from guided.regex.finite import without_dead_ends
from guided.regex.lexers import text_lexer
from guided.regex.quotations import quotes_of
from guided.schema.algebra.array_plan import Progress
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.emptiness import has_value
from guided.schema.algebra.ir import (
    Arrays,
    Constants,
    Contains,
    Objects,
    Scalar,
    Schema,
    Shape,
    Strings,
    all_of,
    negation,
)
from guided.schema.algebra.listings import FEW_STRINGS, listing_of, shortest_quotes
from guided.schema.algebra.normal_form import shapes_of
from guided.schema.algebra.prefix_index import rests_after
from guided.schema.json.frames import Frame
from guided.schema.json.scalars import string_encoding
from guided.schema.json.seen import Seen, count_of
from guided.schema.json.string_capture import StringCapture, StringSlot
from guided.schema.json.unique_choice import UniqueChoice, listed_edges
from guided.schema.json.unique_numbers import number_edges
from guided.schema.numerals.ranges import count_written
from guided.schema.numerals.sets import Numbers

_FEW_ITEMS = 8


class UniqueSlot(StringSlot):
    """`after_value` tells where each value leads, and `later` what the next such value may be."""

    __slots__ = ("_default", "after_value", "later", "seen")

    def __init__(
        self,
        frame: Frame[Any],
        seen: Seen | None,
        after_value: Callable[[Scalar], ParserState],
        later: Callable[[], Iterable[Schema]],
    ) -> None:
        self.edges = None
        self.frame = frame
        self.seen = seen
        self.after_value = after_value
        self.later = later
        self._default: ParserState | None = None

    def before(self, shapes: Iterable[Shape]) -> ParserState | None:
        """None if every value of `shapes` has been seen."""
        scalars = []
        containers = []
        for shape in filter(has_value, shapes):
            if not isinstance(shape, (Arrays, Objects)):
                scalars.append(shape)
            elif not self._is_seen(mark := b"[" if isinstance(shape, Arrays) else b"{"):
                containers.append(self.frame.value(Schema((shape,)), self.after_value(mark)))
        # A mask tries many values, and most often needs to know only that another may follow.
        scalar = _BeforeScalar(self, scalars)
        has_scalar = any(_outnumbers(shape, self._count) for shape in scalars) or scalar.expand()
        return any_parser_state([scalar, *containers] if has_scalar else containers)

    @property
    def _count(self) -> int:
        return count_of(self.seen)

    def _is_seen(self, value: Scalar) -> bool:
        return self.seen is not None and value in self.seen

    def _choice(self) -> UniqueChoice:
        return UniqueChoice(self.seen or (), self.after_value, self.after_other_text)

    def scalar_edges(self, shape: Constants | Strings | Numbers) -> Iterator[Edge]:
        if isinstance(shape, Numbers):
            yield from number_edges(shape, self._choice())
        elif (listing := listing_of(shape, self._count)) is not None:
            yield from listed_edges(listing, self._choice())
        elif isinstance(shape, Strings):
            lexer = _unseen_lexer(shape, _strings(self.seen or ()))
            yield b'"', Fixed(((lexer, StringCapture(self)),))

    def special_texts(self, prefix: str) -> Collection[str]:
        """Those seen, and those that the next value may be left without."""
        rests = self.seen.texts_after(prefix) if self.seen else []
        for schema in self.later():
            for shape in shapes_of(schema):
                if (listing := listing_of(shape, self._count)) is not None:
                    rests += rests_after(prefix, _strings(listing.numbers))
        return rests

    def after_text(self, text: str) -> ParserState | None:
        return None if self._is_seen(text) else self.after_value(text)

    def after_other_text(self) -> ParserState:
        if self._default is None:
            self._default = self.after_value(b"")
        return self._default


def _unseen_lexer(shape: Strings, seen: Iterable[str]) -> LexerState:
    """It may allow a string that was seen, but only one that can go on to be another."""
    term, encoding = shape.as_term(), string_encoding(shape.term)
    if (quotes := quotes_of(term)) is None:
        return text_lexer(without_dead_ends(term, seen), encoding)
    return quotes.without_dead_ends(seen) or text_lexer(term, encoding)


def values_owed(frame: Frame[Arrays], progress: Progress, seen: Seen | None) -> Owed | None:
    """The items that a unique array lacks, if all come from one list or are all quotations."""
    array, punctuation = frame.shape, frame.punctuation
    tallies = zip(array.contains, progress.tallies, strict=True)
    unsettled = [(each, n) for each, n in tallies if n < each.least or each.most < UNBOUNDED]
    count = max([array.least - progress.size, *[each.least - n for each, n in unsettled]])
    alike_from = max([len(array.prefix), *[each.start for each, _ in unsettled]])
    if count <= 0 or len(unsettled) > 1 or progress.size < alike_from:
        return None
    shape, *others = written_shapes(array.rest)
    if others or (unsettled and not isinstance(shape, Constants)):
        return None
    quotes = quotes_of(shape.term, shape.least, shape.most) if isinstance(shape, Strings) else None
    # A budget may ask for a second way, with none of the values of the first.
    wanted = count_of(seen) + 2 * count
    listing = shortest_quotes(quotes, wanted) if quotes else listing_of(shape, count_of(seen))
    # Item by item, `contains` is slow only if both are many, and its tokens are counted closer.
    if listing is None or (array.contains and (listing.is_short or count <= _FEW_ITEMS)):
        return None
    separator = shortest_text(punctuation.next_item)
    then = Fixed(((punctuation.close_array, frame.then),))
    are_captured = isinstance(shape, Strings) and len(listing.numbers) >= FEW_STRINGS
    free = listing.others(seen or ())
    if unsettled:
        free = _matches_first(listing, free, array.rest, *unsettled[0])
    return Owed(listing, free, count, separator, then, are_captured, is_ranked=bool(unsettled))


def _matches_first(
    listing: Listing, free: NDArray[np.intp], item: Schema, condition: Contains, tally: int
) -> NDArray[np.intp]:
    """Puts first the values that `condition` lacks, and leaves out those that are too many."""

    def fitting(schema: Schema) -> NDArray[np.bool_]:
        shapes = shapes_of(all_of(item, schema))
        values = [value for each in shapes if isinstance(each, Constants) for value in each.values]
        return listing.spells(values).take(free)

    is_match = fitting(condition.schema)
    tallies = tally + is_match.cumsum()
    is_lacked = is_match & (tallies <= condition.least)
    may_follow = ~is_lacked
    if condition.most < UNBOUNDED:
        may_follow &= (is_match & (tallies <= condition.most)) | fitting(negation(condition.schema))
    return np.concatenate((free[is_lacked], free[may_follow]))


def _outnumbers(shape: Constants | Strings | Numbers, count: int) -> bool:
    """Whether it plainly has more than `count` values."""
    if isinstance(shape, Numbers):  # with `not_steps`, counting would try each in turn
        return not shape.not_steps and count_written(shape, count + 1) > count
    if isinstance(shape, Strings):
        return listing_of(shape, count) is None
    return len(shape.values) > count


def _strings(values: Iterable[object]) -> Iterator[str]:
    yield from (value for value in values if isinstance(value, str))


class _BeforeScalar(HasDistance):
    __slots__ = ("shapes", "slot")

    def __init__(self, slot: UniqueSlot, shapes: list[Constants | Strings | Numbers]) -> None:
        self.edges = None
        self.slot = slot
        self.shapes = shapes

    def find_edges(self) -> Edges:
        return tuple([edge for shape in self.shapes for edge in self.slot.scalar_edges(shape)])

    def distance_edges(self) -> DistanceEdges:
        return without_lookups(self.expand(), only_nearest=True)

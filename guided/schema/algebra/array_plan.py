"""Which item an array may have next, given those that it has. It knows nothing of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple, cast

from guided.errors import LimitError
from guided.fsm.language import UNBOUNDED
from guided.schema.algebra.ir import (
    BY_TYPE,
    Arrays,
    Constants,
    Contains,
    Objects,
    Schema,
    Strings,
    all_of,
    any_of,
    negation,
)
from guided.schema.algebra.listings import count_strings
from guided.schema.algebra.normal_form import shapes_of
from guided.schema.algebra.object_plan import plan_of
from guided.schema.numerals.lexers import number_lexer
from guided.schema.numerals.ranges import count_written
from guided.schema.numerals.sets import Numbers

MAX_CONTAINS = 8
MAX_TRIES = 200_000
_MANY_VALUES = 16

IsInhabited = Callable[[Schema], bool]


class Progress(NamedTuple):
    """Each count stops rising once it no longer matters, so that the array's states repeat."""

    size: int
    tallies: tuple[int, ...]  # per `contains` condition


class Item(NamedTuple):
    schema: Schema
    progress: Progress


_NO_ITEMS = Progress(0, ())


def start(shape: Arrays) -> Progress:
    if len(shape.contains) > MAX_CONTAINS:
        raise LimitError(f"more than {MAX_CONTAINS} 'contains' conditions apply to one array")
    return Progress(0, (0,) * len(shape.contains)) if shape.contains else _NO_ITEMS


def can_close(shape: Arrays, progress: Progress) -> bool:
    if progress.size < shape.least:
        return False
    if not shape.contains:
        return True
    return all(
        n >= condition.least for n, condition in zip(progress.tallies, shape.contains, strict=True)
    )


def next_items(shape: Arrays, progress: Progress, test: IsInhabited) -> list[Item]:
    """The kinds of item after which the array can still be finished."""
    items = _items(shape, progress, test)
    if not shape.contains:
        return items
    if shape.plan is None:
        shape.plan = set()
    known = cast("set[Progress]", shape.plan)
    return [item for item in items if can_finish(shape, item.progress, test, known)]


def _settled_size(shape: Arrays) -> int:
    return max(shape.least, len(shape.prefix), *[condition.start for condition in shape.contains])


def _items(shape: Arrays, progress: Progress, test: IsInhabited) -> list[Item]:
    size = progress.size
    if size >= shape.most:
        return []
    if not shape.contains:
        schema = shape.item(size)
        size += shape.most < UNBOUNDED or size < shape.least or size < len(shape.prefix)
        after = progress if size == progress.size else Progress(size, ())
        return [Item(schema, after)] if schema.inhabited or test(schema) else []
    options: list[tuple[Schema, tuple[int, ...]]] = [(shape.item(size), ())]
    for tally, condition in zip(progress.tallies, shape.contains, strict=True):
        choices: list[tuple[tuple[Schema, ...], int]] = [((), tally)]
        if size >= condition.start and shape.unique and tally < condition.least:
            choices = [((condition.schema,), tally + 1)] * (tally < condition.most)
            choices.append(((_filler(condition),), tally))
        elif size >= condition.start and condition.most < UNBOUNDED:
            choices = [((condition.schema,), tally + 1)] * (tally < condition.most)
            choices.append(((negation(condition.schema),), tally))
        elif size >= condition.start and tally < condition.least:
            choices.insert(0, ((condition.schema,), tally + 1))
        options = [
            (all_of(schema, *more), (*tallies, count))
            for schema, tallies in options
            for more, count in choices
        ]
    size += shape.most < UNBOUNDED or size < _settled_size(shape)
    return [Item(schema, Progress(size, tallies)) for schema, tallies in options if test(schema)]


def _filler(condition: Contains) -> Schema:
    """The unique items that do not count towards `condition`, and use up no value that would."""
    kinds = {type(shape) for shape in shapes_of(condition.schema)}
    names = [name for kind, name in ((Arrays, "array"), (Objects, "object")) if kind in kinds]
    return all_of(*[negation(BY_TYPE[name]) for name in names], negation(condition.schema))


def can_finish(shape: Arrays, progress: Progress, test: IsInhabited, known: set[Progress]) -> bool:
    """Whether more items can meet the `contains` conditions. `known` keeps the states that can."""
    came_from: dict[Progress, Progress | None] = {progress: None}
    pending = [progress]
    tries = 0
    while pending:
        current = pending.pop()
        if current in known or can_close(shape, current):
            step: Progress | None = current
            while step is not None:
                known.add(step)
                step = came_from[step]
            return True
        is_settled = current.size >= _settled_size(shape)
        for _, after in reversed(_items(shape, current, test)):
            if after not in came_from and not (is_settled and after.tallies == current.tallies):
                came_from[after] = current
                pending.append(after)
        tries += 1 << len(shape.contains)
        if tries > MAX_TRIES:
            raise LimitError(f"meeting an array's 'contains' counts takes over {MAX_TRIES:,} tries")
    return False


def identifying_key(shape: Arrays) -> str | None:
    """The key by whose value unique objects are told apart: a required one with many, if any."""
    objects = [each for each in shapes_of(shape.rest) if isinstance(each, Objects)]
    if (
        shape.prefix
        or shape.contains
        or not objects
        or not all(plan_of(o).is_plain for o in objects)
    ):
        return None

    def merit(key: str) -> tuple[int, int, bool]:
        values = any_of([each.value(key) for each in objects])
        # The count can overshoot, and a key of many types must not outrank a required one.
        count = min(_count_values(values, _MANY_VALUES, lambda _: True), _MANY_VALUES)
        is_scalar = not any(isinstance(each, (Arrays, Objects)) for each in shapes_of(values))
        return count, sum(key in each.required for each in objects), is_scalar

    # Closing takes away a key that only a negation has named.
    names = objects[0].names
    keys = [key for key in objects[0].properties if not names.closes or key in names.keys]
    return max(keys, key=merit, default=None)


def has_enough_values(shape: Arrays, test: IsInhabited) -> bool:
    """Whether an array of unique items can be finished, whichever items it starts with."""

    def has_values(schema: Schema, wanted: int) -> bool:
        return wanted <= 0 or _count_values(schema, wanted, test) >= wanted

    if shape.least == 0 and not any(condition.least for condition in shape.contains):
        return True  # it may close at any point
    key = identifying_key(shape)
    objects = [each for each in shapes_of(shape.rest) if isinstance(each, Objects)]
    if key is not None and len(objects) == 1 and has_values(objects[0].value(key), shape.least):
        return (
            shape.least == 0
            or test(all_of(shape.rest, BY_TYPE["object"]))
            or has_values(shape.rest, shape.least)
        )
    for number in range(min(shape.least, len(shape.prefix))):
        item = shape.item(number)
        rivals = [each for each in shape.prefix[:number] if _may_collide(each, item)]
        if not has_values(item, len(rivals) + 1):
            return False
    if shape.least > len(shape.prefix):
        rivals = [each for each in shape.prefix if _may_collide(each, shape.rest)]
        if not has_values(shape.rest, shape.least - len(shape.prefix) + len(rivals)):
            return False
    if not shape.contains:
        return True
    if len(shape.contains) == 1 and not shape.prefix and shape.contains[0].start == 0:
        condition = shape.contains[0]
        filler = all_of(shape.rest, _filler(condition))
        return has_values(all_of(shape.rest, condition.schema), condition.least) and (
            condition.most == UNBOUNDED or has_values(filler, shape.least - condition.least)
        )
    # `contains` conditions may force any kind of item at any place, so no kind may run out.
    # Containers do not count, since an item of another kind may have been the one array or object.
    wanted = _settled_size(shape) + sum(condition.least for condition in shape.contains)
    kinds = [*shape.prefix, shape.rest]
    for condition in shape.contains:
        sides = (condition.schema, negation(condition.schema))
        kinds += [all_of(kind, side) for kind in kinds for side in sides]
    return all(
        not shapes_of(kind) or _count_values(kind, wanted, lambda _: False) >= wanted
        for kind in kinds
    )


def _may_collide(first: Schema, second: Schema) -> bool:
    """Two containers of a kind count as equal, since they are not compared."""
    kinds = [{type(shape) for shape in shapes_of(schema)} for schema in (first, second)]
    containers = kinds[0] & kinds[1] - {Constants, Strings, Numbers}
    return bool(containers or shapes_of(all_of(first, second)))


def _count_values(schema: Schema, limit: int, test: IsInhabited) -> int:
    """At least this many distinct items can be written. Shapes of one kind may overlap."""
    counts: Counter[type] = Counter()
    for shape in shapes_of(schema):
        if isinstance(shape, Constants):
            counts |= Counter(map(type, shape.values))
        elif isinstance(shape, Strings):
            counts |= Counter({str: count_strings(shape, limit)})
        elif isinstance(shape, Numbers):
            counts |= Counter(
                {Decimal: count_written(shape, limit) or int(bool(number_lexer(shape)))}
            )
        elif test(all_of(schema, BY_TYPE["array" if isinstance(shape, Arrays) else "object"])):
            counts[type(shape)] = 1
    return counts.total()

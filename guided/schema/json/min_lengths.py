"""The bytes of the shortest value of a schema, written without white space.

An object that requires an integer `a` takes 7, for `{"a":0}`. Where one member of a container
depends on another, a size is only an estimate. It then has `DOUBT` added, and serves only to steer.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial
from heapq import nsmallest
from itertools import accumulate

from guided.fsm.language import UNBOUNDED
from guided.fsm.language.lengths import DOUBT, is_sure, length_of, shortest_text
from guided.fsm.language.lookups import numbers_in
from guided.regex.kinds import ANY_TEXT
from guided.schema.algebra import array_plan, object_plan
from guided.schema.algebra.conditions import is_uncounted
from guided.schema.algebra.constants import string_spellings
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import (
    ALL_ARRAYS,
    ALL_OBJECTS,
    ANYTHING,
    Arrays,
    Constants,
    Schema,
    Strings,
    all_of,
)
from guided.schema.algebra.normal_form import shapes_of
from guided.schema.algebra.object_plan import ObjectPlan, plan_of
from guided.schema.json.object_texts import texts_of
from guided.schema.json.punctuation import Punctuation
from guided.schema.json.scalars import openings
from guided.schema.numerals.lexers import number_lexer
from guided.schema.numerals.ranges import loaded_value
from guided.schema.numerals.sets import Numbers

SizeOf = Callable[[Schema], float]

_EMPTY_CONTAINER = 2
_AROUND_KEY = len(',":')  # the closing quote counts as part of the key
_SHORTEST_MEMBER = len(',"":0')

# Where any string may come, this many more bytes are enough to avoid a capture's special cases.
FREE_DETOUR = 4
_MAX_ITEMS = 256
_MAX_KEPT_POINTS = 64
_SHORT_VALUE = 256


def size_of(schema: Schema) -> float:
    """A least fixed point, since schemas recurse."""
    if schema.size is not None:
        return schema.size
    sizes = {schema: math.inf}
    users: dict[Schema, dict[Schema, None]] = {schema: {}}
    pending = {schema: None}  # a stack without repeats
    unexplored: list[Schema] = []

    def size_so_far(part: Schema) -> float:
        if part.size is not None:
            return part.size
        if part not in sizes:
            sizes[part], users[part] = math.inf, {}
            unexplored.append(part)
        users[part][current] = None
        return sizes[part]

    while pending:
        current, _ = pending.popitem()
        size = _find_size(current, size_so_far)
        if size < sizes[current]:
            sizes[current] = size
            pending.update(users[current])
        if unexplored:
            pending[current] = None  # beneath its parts, to be looked at once, after them all
            pending.update(dict.fromkeys(unexplored))
            unexplored.clear()
    for each, size in sizes.items():
        each.size = size
    return sizes[schema]


def _find_size(schema: Schema, size: SizeOf) -> float:
    scalars, containers, _ = openings(schema)
    best = min(map(length_of, scalars), default=math.inf)
    for shape in containers:
        if best <= _EMPTY_CONTAINER:
            break
        if isinstance(shape, Arrays):
            members = items_owed(shape, array_plan.start(shape), size)
        else:
            plan = plan_of(shape)
            members = members_owed(plan, plan.start, size)
        best = min(best, members + 1 if members >= 1 else members + _EMPTY_CONTAINER)
    return best


def items_owed(shape: Arrays, progress: array_plan.Progress, size: SizeOf = size_of) -> float:
    """The bytes of the items that must still come, with a comma before each."""
    done = progress.size
    if done >= shape.least and not shape.contains:
        return 0
    count = max(shape.least - done, 0)
    lacks = [each.least - n for n, each in zip(progress.tallies, shape.contains, strict=True)]
    may_collide = shape.unique and done + max([count, *lacks]) > 1
    if may_collide and (each := distinct_size(shape)) < math.inf:
        return max([count, *lacks]) * (1 + each)
    total: float = sum([1 + size(item) for item in shape.prefix[done : shape.least]])
    fillers = shape.least - max(done, len(shape.prefix))
    for tally, condition in zip(progress.tallies, shape.contains, strict=True):
        if (missing := condition.least - tally) > 0:
            hosts = (*shape.prefix[max(done, condition.start) :], shape.rest)
            total += missing * (1 + min(size(all_of(host, condition.schema)) for host in hosts))
            fillers -= missing
            count += missing
    if fillers > 0:
        total += fillers * (1 + size(shape.rest))
    if count and shape.unique:
        total += count * FREE_DETOUR
    return total + DOUBT if count and (shape.contains or may_collide) else total


def members_owed(plan: ObjectPlan, progress: object_plan.Progress, size: SizeOf = size_of) -> float:
    """The bytes of the members that must still come, with a comma before each."""
    if plan.is_plain and (left := plan.ordered_keys_owed(progress)) is not None:
        if not left:
            return 0
        if (sums := texts_of(plan).required_sizes) is not None:
            return sums[left]
    ordered, unordered = plan.required_after(progress)
    total: float = 0
    if ordered:
        sums = texts_of(plan).required_sizes
        if sums is None:
            every, _ = plan.required_after(plan.start)
            sums = [0, *accumulate(_member(plan, number, size) for number in reversed(every))]
            if size is size_of:
                texts_of(plan).required_sizes = sums
        total = sums[len(ordered)]
    for number in unordered:
        total += _member(plan, number, size)
    if plan.is_plain:
        return total
    required = {*ordered, *unordered}
    if plan.paths is not None:
        price = partial(_extra, plan, size)
        total += (extra := plan.paths.least_cost(progress.position, price))
        room = plan.most - progress.size - len(required)
        if progress.size + len(required) >= plan.shape.least:
            return total + _doubt_of_room(extra, room)
        total += DOUBT
        required.update(plan.paths.cheapest(progress.position, price)[1])
    missing = plan.shape.least - progress.size - len(required)
    if missing <= 0 and not progress.owed:
        return total
    optional = [number for number in plan.available(progress) if number not in required]
    for number in range(len(plan.shape.exists_keys)):
        if progress.owed >> number & 1:
            hosts, other = _hosts(plan, number, size)
            if required.isdisjoint(hosts):
                total += min([other, *[hosts[each] for each in hosts.keys() & optional]])
                missing -= 1
    if missing > 0:
        named = nsmallest(missing, (_member(plan, number, size) for number in optional))
        other = min(
            (_other(each, each.schema, size) for each in plan.key_classes), default=math.inf
        )
        cheaper = [each for each in named if each < other]
        total += sum(cheaper) + (other * (missing - len(cheaper)) if missing > len(cheaper) else 0)
    # Under a count alone any keys will do, unless a pattern may run out of short ones.
    has_free_keys = all(each.term is ANY_TEXT for each in plan.key_classes)
    is_exact = has_free_keys and not plan.shape.exists_keys and plan.paths is None
    return total if is_exact else total + DOUBT


def next_sizes(plan: ObjectPlan, progress: object_plan.Progress) -> dict[int, float]:
    """Under conditions: the named keys that can come next, each with the bytes owed after it.

    The keys that lead to the end soonest come first.
    """
    if (known := texts_of(plan).next_sizes.get(progress)) is not None:
        return known
    assert plan.paths is not None
    required, optional = plan.next_keys(progress)
    sizes = dict.fromkeys([*numbers_in(required), *numbers_in(optional)], math.inf)
    if plan.shape.orders_optional:  # a key rules out those that it skips
        for number in sizes:
            for schema, after in plan.named_members(progress, number, is_inhabited):
                sizes[number] = min(sizes[number], size_of(schema) + members_owed(plan, after))
    else:
        price = partial(_extra, plan, size_of)
        costs = plan.paths.costs_by_key(progress.position, plan.is_late(progress), price)
        least = plan.paths.least_cost(progress.position, price)
        ordered, unordered = plan.required_after(progress)
        stated = sum([_member(plan, number, size_of) for number in ordered + unordered])
        for number in sizes:
            key = plan.keys[number]
            if number not in plan.paths.tested:
                costs[number] = least + price(number, plan.shape.value(key))
            sizes[number] = stated + costs.get(number, math.inf) - _key(key)
        if not is_uncounted(plan.shape) or plan.most < UNBOUNDED:
            _count_members(plan, progress, sizes, costs, len(ordered + unordered))
    totals = {n: size + _key(plan.keys[n]) for n, size in sizes.items() if size < math.inf}
    if len(texts_of(plan).next_sizes) >= _MAX_KEPT_POINTS:
        texts_of(plan).next_sizes.clear()
    ranked = {number: sizes[number] for number in sorted(totals, key=totals.__getitem__)}
    return texts_of(plan).next_sizes.setdefault(progress, ranked)


def _count_members(
    plan: ObjectPlan,
    progress: object_plan.Progress,
    sizes: dict[int, float],
    extras: dict[int, float],
    required: int,
) -> None:
    """Correct `sizes` for `minProperties` and `maxProperties`, which a path's price ignores."""

    def price(number: int, value: Schema) -> float:
        return plan.keys[number] not in plan.shape.required if is_inhabited(value) else math.inf

    assert plan.paths is not None
    counts = plan.paths.costs_by_key(progress.position, plan.is_late(progress), price)
    fewest = plan.paths.least_cost(progress.position, price)
    is_open = any(is_inhabited(each.schema) for each in plan.key_classes)
    lacks, room = plan.shape.least - progress.size - required, plan.most - progress.size - required
    for number in [number for number, size in sizes.items() if size < math.inf]:
        count = counts.get(number, fewest + price(number, ANYTHING))
        if count > room or not (
            count >= lacks or is_open or plan.named_members(progress, number, is_inhabited)
        ):
            sizes[number] = math.inf
        elif lacks > 0:
            sizes[number] += max(lacks - count, 0) * _SHORTEST_MEMBER + DOUBT
        else:
            sizes[number] += _doubt_of_room(extras[number], room)


def _doubt_of_room(size: float, room: int) -> float:
    """Zero if members of that size in all cannot be more than `room`."""
    return DOUBT if size > room * _SHORTEST_MEMBER else 0


def members_text(
    plan: ObjectPlan,
    progress: object_plan.Progress,
    marks: Punctuation,
    write: Callable[[Schema], bytes],
) -> tuple[bytes, object_plan.Progress]:
    """Under conditions: the shortest members that are owed, up to one whose value is long."""
    comma, colon, pieces = shortest_text(marks.next_key), shortest_text(marks.colon), []
    for number, (value, after) in plan.cheapest_members(progress, partial(_extra, plan, size_of)):
        size = size_of(value)
        # A sure size also means that writing the value cannot come back to this object.
        if not (is_sure(size) and size <= _SHORT_VALUE and (text := write(value))):
            break
        pieces += [comma, min(string_spellings(plan.keys[number]), key=length_of), colon, text]
        progress = after
    return b"".join(pieces), progress


def _extra(plan: ObjectPlan, size: SizeOf, number: int, value: Schema) -> float:
    """What a member adds to the bytes of the required ones."""
    key = plan.keys[number]
    if key not in plan.shape.required:
        return _key(key) + size(value)
    own, stated = size(value), size(plan.shape.value(key))
    return own - stated if stated < math.inf else stated


def size_ranking(plan: ObjectPlan) -> tuple[list[int], Schema]:
    """The named keys, shortest member first, and the longest value, or one that is in doubt."""
    texts = texts_of(plan)
    if texts.size_ranking is None:
        values = {n: plan.shape.value(key) for n, key in enumerate(plan.keys)}
        values = {n: value for n, value in values.items() if size_of(value) < math.inf}
        texts.size_ranking = (
            sorted(values, key=lambda number: _member(plan, number, size_of)),
            max(values.values(), key=lambda each: (not is_sure(size_of(each)), size_of(each))),
        )
    return texts.size_ranking


def _hosts(plan: ObjectPlan, condition: int, size: SizeOf) -> tuple[dict[int, float], float]:
    """The size of each named member that could meet an `ExistsKey`, and the least of any other."""
    found = texts_of(plan).host_sizes.get(condition)
    if found is None:
        exists = plan.shape.exists_keys[condition]
        named = {
            number: _key(key) + size(all_of(plan.shape.value(key), exists.schema))
            for number, key in enumerate(plan.keys)
            if exists.accepts(key)
        }
        others = [
            _other(key_class, all_of(key_class.schema, exists.schema), size)
            for key_class in plan.key_classes
            if key_class.exists_keys >> condition & 1
        ]
        hosts = {number: each for number, each in named.items() if each < math.inf}
        found = (hosts, min(others, default=math.inf))
        if size is size_of:  # any other is on its way to a fixed point
            texts_of(plan).host_sizes[condition] = found
    return found


def _member(plan: ObjectPlan, number: int, size: SizeOf) -> float:
    found = texts_of(plan).member_sizes.get(number)
    if found is None:
        key = plan.keys[number]
        found = _key(key) + size(plan.shape.value(key))
        if size is size_of:
            texts_of(plan).member_sizes[number] = found
    return found


@lru_cache(maxsize=4096)
def _key(key: str) -> float:
    return _AROUND_KEY + min(map(length_of, string_spellings(key)))


def _other(key_class: object_plan.KeyClass, value: Schema, size: SizeOf) -> float:
    return _AROUND_KEY + key_class.term.shortest + 1 + FREE_DETOUR + size(value)


def distinct_size(shape: Arrays) -> float:
    """Bytes that are sure to do for each item up to the least count, or infinity."""
    count = max([shape.least, *[condition.least for condition in shape.contains]])
    if count > _MAX_ITEMS or len(shape.contains) > 1:
        return math.inf
    kinds = [*shape.prefix, shape.rest]
    for condition in shape.contains:
        if shape.prefix or condition.start or condition.most < UNBOUNDED:
            return math.inf
        # The items that count come first. After those, any item will do.
        kinds.append(all_of(shape.rest, condition.schema))
    return max(_distinct_size(kind, count) for kind in kinds)


def _distinct_size(schema: Schema, count: int) -> float:
    size, detour = math.inf, 0
    for item in shapes_of(schema):
        if isinstance(item, Numbers):
            size = min(size, _longest_of_shortest(item, count))
        elif isinstance(item, Strings) and item.term is ANY_TEXT and item.most > item.least + 2:
            size, detour = min(size, item.least + len('""')), FREE_DETOUR
        elif not isinstance(item, Constants) and item not in (ALL_ARRAYS, ALL_OBJECTS):
            return math.inf  # it may look short, and turn out long
    return size + detour


@lru_cache(maxsize=256)
def _longest_of_shortest(numbers: Numbers, count: int) -> float:
    """Of the `count` shortest numbers one is free, for as long as fewer have been used."""
    lexers = {numbers: number_lexer(numbers)}
    longest = 0
    for _ in range(count):
        texts = {piece: shortest_text(lexer) for piece, lexer in lexers.items() if lexer}
        if not texts:
            return math.inf
        piece = min(texts, key=lambda each: len(texts[each]))
        del lexers[piece]
        lexers |= {rest: number_lexer(rest) for rest in piece.without([loaded_value(texts[piece])])}
        longest = max(longest, len(texts[piece]))
    return longest

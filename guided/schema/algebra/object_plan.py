"""Which members an object may have next, given those that it has. It knows nothing of text."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from guided.errors import LimitError
from guided.fsm.language import UNBOUNDED
from guided.fsm.language.lookups import bits_of, numbers_in
from guided.regex import terms
from guided.regex.finite import count_matches, list_matches
from guided.regex.kinds import ANY_TEXT, Term
from guided.regex.liveness import is_live
from guided.schema.algebra.conditions import is_uncounted
from guided.schema.algebra.ir import ANYTHING, NEVER, Objects, Schema, all_of
from guided.schema.algebra.paths import Paths, Position, Price, is_next
from guided.schema.algebra.placement import Placement
from guided.schema.algebra.prefix_index import Texts
from guided.util.work import check_work

MAX_KEY_CLASSES = 256
MAX_EXISTS_KEYS = 128
# A pattern with fewer keys than this has them listed, so that they can run out exactly.
_FEW_KEYS = 256
# One with more limits the object's size instead, unless it has this many.
_COUNTLESS_KEYS = 1_000_000
_SPARE_KEYS = 16
_FEW_HOSTS = 8
# Keys that may come in any order are all offered at each member, which is slow if they are many.
_FEW_LEADING_KEYS = 64
# After so many unnamed keys the required ones must come, or a model could put them off for ever.
_EARLY_OTHER_KEYS = 8

IsInhabited = Callable[[Schema], bool]


class KeyClass(NamedTuple):
    """Unnamed keys that all have the same schema, and can meet the same `ExistsKey` conditions."""

    term: Term
    schema: Schema
    exists_keys: int  # a bit for each condition that they can meet


class Progress(NamedTuple):
    """All that an object has to remember of its members so far."""

    number: int  # of the first ordered key that may still come
    used: int  # a bit for each unordered named key that has come
    size: int  # members so far, for as long as that matters
    owed: int  # a bit for each `ExistsKey` condition not yet met
    alive: int  # a bit for each arc of the conditions' diagram that the members allow

    @property
    def position(self) -> Position:
        return Position(self.alive, self.used, self.number)


class Member(NamedTuple):
    schema: Schema
    progress: Progress


def plan_of(shape: Objects) -> ObjectPlan:
    if shape.plan is None:
        shape.plan = ObjectPlan(shape)
    plan: ObjectPlan = shape.plan
    return plan


def _agreed_order(keys: list[str], rivals: tuple[tuple[str, ...], ...]) -> list[int]:
    """For each key, a bit for those before it that no rival order puts after it."""
    waits_for = []
    for number, key in enumerate(keys):
        later = {each for rival in rivals if key in rival for each in rival[rival.index(key) :]}
        waits_for.append(bits_of([n for n in range(number) if keys[n] not in later]))
    return waits_for


class ObjectPlan:
    """Named keys are numbered: first the ordered ones, then those that may come in any order.

    The *leading* keys, which `required` alone names, have no order among themselves. If optional
    keys are ordered too, the ordered keys come first, then the leading ones, and then all others.
    """

    def __init__(self, shape: Objects) -> None:
        self.shape = replace(shape)  # a copy, since a cycle would be left to the garbage collector
        self.most = shape.most
        self._others_wait = shape.orders_optional
        if self._others_wait:
            names = dict.fromkeys(shape.order)
        else:
            names = {key: None for key in shape.order if shape.required.get(key)}
        declared_count = len(names)
        names.update({key: None for key, is_ordered in shape.required.items() if is_ordered})
        leading_count = len(names) - declared_count
        if leading_count > _FEW_LEADING_KEYS or (leading_count == 1 and self._others_wait):
            leading_count = 0
        self._waits_for: list[int] = []  # for each key, a bit for those that must come before it
        if shape.rival_orders and len(names) <= _FEW_LEADING_KEYS:
            self._waits_for = _agreed_order(list(names)[:declared_count], shape.rival_orders)
            leading_count = len(names)
        self.ordered_count = len(names) - leading_count
        self._leading = (1 << leading_count) - 1 << self.ordered_count
        names.update(dict.fromkeys(shape.properties))
        names.update(dict.fromkeys(shape.required))
        for conditions in shape.conditions:
            names.update(dict.fromkeys(conditions.keys))
        self.key_classes = [] if shape.rest is NEVER else [KeyClass(ANY_TEXT, shape.rest, 0)]
        if shape.rules or shape.exists_keys:
            self._divide_keys(names)
        self.keys = list(names)
        self.key_texts = Texts(self.keys)
        self.numbers = {key: number for number, key in enumerate(self.keys)}
        required = sorted([self.numbers[key] for key in shape.required])
        split = bisect_left(required, self.ordered_count)
        self._ordered_required = required[:split]
        self._unordered_required = bits_of(required[split:])
        # Those that only a negation asks for wait, or each way to differ would stay open at once.
        self._late = 0
        if False in shape.required.values():
            unplaced = [key for key, has_place in shape.required.items() if not has_place]
            self._late = bits_of([self.numbers[key] for key in unplaced if key not in shape.order])
        self._hosts = {
            number: (meets, shape.value(key), key in shape.required)
            for number, key in enumerate(self.keys if shape.exists_keys else ())
            if (meets := self._exists_met(key))
        }
        # In a plain object, no choice of member can make the object impossible to finish.
        self.is_plain = is_uncounted(shape) and self.most == UNBOUNDED and not shape.conditions
        self.paths = Paths(shape, self.numbers, self._in_order()) if shape.conditions else None
        self.texts: Any = None  # see `json/object_texts.py`
        self._unordered = (1 << len(self.keys)) - (1 << self.ordered_count)
        self._optional = (1 << len(self.keys)) - 1 ^ bits_of(required) if self.paths else 0
        alive = self.paths.all if self.paths else 0
        self.start = Progress(0, 0, 0, (1 << len(shape.exists_keys)) - 1, alive)

    def _in_order(self) -> int:
        """A bit for each key that has its place already, so that no condition may give it one."""
        keys = [*self.shape.order, *self.keys[: self.ordered_count]]
        if self._others_wait or self._waits_for:
            keys += self.shape.required
        return bits_of([self.numbers[key] for key in keys if key in self.numbers])

    def _divide_keys(self, names: dict[str, None]) -> None:
        shape = self.shape
        # An `ExistsKey` on the value as well as on the key doubles the kinds of member.
        weight = sum(1 if each.schema is ANYTHING else 16 for each in shape.exists_keys)
        if weight > MAX_EXISTS_KEYS:
            raise LimitError(
                "an object must differ from too many schemas that limit its other keys"
            )
        for term, schema in sorted(shape.rules, key=lambda rule: rule[1] is not NEVER):
            self._split(KeyClass(term, schema, 0))
        for number, exists in enumerate(shape.exists_keys):
            names.update(dict.fromkeys(sorted(exists.exempt)))
            self._split(KeyClass(exists.term, ANYTHING, 1 << number))
        few = _FEW_KEYS + 2 * len(names)
        large = []
        for key_class in self.key_classes:
            count = count_matches(key_class.term, _COUNTLESS_KEYS)
            if count < few:
                names.update(dict.fromkeys(list_matches(key_class.term, few) or ()))
                continue
            large.append(key_class)
            if count < _COUNTLESS_KEYS:
                self.most = min(self.most, count - (few - _FEW_KEYS) // 2 - _SPARE_KEYS)
        self.key_classes = large

    def _split(self, by: KeyClass) -> None:
        key_classes = []
        for key_class in self.key_classes:
            inside = terms.both(key_class.term, by.term)
            if not is_live(inside):
                key_classes.append(key_class)
                continue
            if not is_live(terms.both(by.term, terms.negation(key_class.term))):
                inside = by.term  # the same keys, as a term that scans more cheaply
            if (schema := all_of(key_class.schema, by.schema)) is not NEVER:
                key_classes.append(KeyClass(inside, schema, key_class.exists_keys | by.exists_keys))
            if is_live(outside := terms.both(key_class.term, terms.negation(by.term))):
                key_classes.append(key_class._replace(term=outside))
        if len(key_classes) > MAX_KEY_CLASSES:
            raise LimitError(f"patternProperties overlap in more than {MAX_KEY_CLASSES} ways")
        self.key_classes = key_classes

    def next_required(self, progress: Progress) -> int | None:
        """The ordered key that no later one may come before."""
        place = bisect_left(self._ordered_required, progress.number)
        return self._ordered_required[place] if place < len(self._ordered_required) else None

    def allows_other_keys(self, progress: Progress, count: int) -> bool:
        """Whether an unnamed key may come, after `count` of them."""
        if count < _EARLY_OTHER_KEYS and not self._others_wait:
            return True
        if self.next_required(progress) is not None or self._leading & ~progress.used:
            return False
        return self.paths is None or self.paths.are_met(progress.position, only_due=True)

    def is_late(self, progress: Progress) -> bool:
        """Whether the required keys that the object itself puts in order have all come."""
        unordered = (1 << len(self._waits_for)) - 1 & self._unordered_required
        return self.next_required(progress) is None and not unordered & ~progress.used

    def required_after(self, progress: Progress) -> tuple[list[int], list[int]]:
        """The required keys that have not come yet: the ordered ones, and the others."""
        ordered = self._ordered_required
        return (
            ordered[bisect_left(ordered, progress.number) :],
            list(numbers_in(self._unordered_required & ~progress.used)),
        )

    def ordered_keys_owed(self, progress: Progress) -> int | None:
        """How many required keys have not come yet, if all of those have a place in the order."""
        if self._unordered_required & ~progress.used:
            return None
        return len(self._ordered_required) - bisect_left(self._ordered_required, progress.number)

    def can_close(self, progress: Progress) -> bool:
        required = self._ordered_required
        return (
            (not required or progress.number > required[-1])
            and not self._unordered_required & ~progress.used
            and progress.size >= self.shape.least
            and not progress.owed
            and (self.paths is None or self.paths.are_met(progress.position))
        )

    def next_keys(self, progress: Progress) -> tuple[int, int]:
        """A bit for each named key that order allows next: the required ones, and the optional."""
        number, used, _, _, _ = progress
        ordered = self.next_required(progress)
        unordered = self._unordered & ~used
        if self._others_wait:
            if ordered is not None:
                return 1 << ordered, (1 << ordered) - (1 << number)
            skippable = (1 << self.ordered_count) - (1 << number)
            unordered = (self._leading & ~used or unordered) | skippable
        elif ordered is not None:
            unordered &= ~self._late
        required = unordered & self._unordered_required
        optional = unordered ^ required
        for key, earlier in enumerate(self._waits_for):
            if earlier & ~used:
                required &= ~(1 << key)
        if not self.is_plain and self._least_size(progress) >= self.most:
            optional = 0
        return required if ordered is None else required | 1 << ordered, optional

    def takes_any_next_key(self, progress: Progress) -> bool:
        """Whether each of `next_keys` that has a value leaves a way to finish."""
        if self.is_plain:
            return True
        needs_later_keys = progress.owed or progress.size < self.shape.least
        if self._others_wait and needs_later_keys:
            return False  # a key rules out those that it skips
        return self._least_size(progress) + progress.owed.bit_count() < self.most

    def available(self, progress: Progress) -> Iterator[int]:
        numbers = range(progress.number, len(self.keys))
        return (number for number in numbers if not progress.used >> number & 1)

    def named_members(self, progress: Progress, number: int, test: IsInhabited) -> list[Member]:
        """The ways to go on with the named key `number`, if order allows it."""
        if number < progress.number or progress.used >> number & 1:
            return []
        key = self.keys[number]
        meets = self._exists_met(key) if progress.owed else 0
        schema, after = self.shape.value(key), self.after_named(progress, number)
        if self.paths is None or number not in self.paths.tested:
            return self._members(schema, meets, after, test)
        used = after.used | 1 << number  # even if it is ordered, as a path must know that it came
        return [
            member
            for kind, alive in self.paths.split(number, progress.position, self.is_late(progress))
            for member in self._members(kind, meets, after._replace(used=used, alive=alive), test)
        ]

    def cheapest_members(self, progress: Progress, price: Price) -> Iterator[tuple[int, Member]]:
        """What the object, a cheapest path and the least count need, in an order that can come."""
        assert self.paths is not None
        alive, arcs = self.paths.cheapest(progress.position, price)
        ordered, unordered = self.required_after(progress)
        wanted = {*ordered, *unordered, *arcs}
        lacking = self.shape.least - progress.size - len(wanted)
        if lacking > 0 and not self.key_classes:  # or else an unnamed key may be shorter
            spare = self._optional & ~self.paths.tested_bits | self.paths.skipped(alive)
            costs = {
                number: price(number, self.shape.value(self.keys[number]))
                for number in self.available(progress)
                if spare >> number & 1 and number not in wanted
            }
            wanted.update(sorted(costs, key=costs.__getitem__)[:lacking])
        early = {*ordered, *unordered, *[n for n in wanted if n < self.ordered_count]}
        pending = [*sorted(early), *sorted(wanted - early)]
        while pending:
            required, optional = self.next_keys(progress)
            offered = (n for n in pending if (required | optional) >> n & 1)
            position, is_late = progress.position, self.is_late(progress)
            number = next((n for n in offered if is_next(n, arcs, position, is_late)), None)
            if number is None:
                return
            pending.remove(number)
            schema = (
                arcs.pop(number).value if number in arcs else self.shape.value(self.keys[number])
            )
            first, used, size, owed, _ = self.after_named(progress, number)
            progress = Progress(first, used | 1 << number, size + 1, owed, alive)
            yield number, Member(schema, progress)

    def other_members(
        self, progress: Progress, key_class: KeyClass, test: IsInhabited
    ) -> list[Member]:
        after = progress._replace(number=self.ordered_count) if self._others_wait else progress
        return self._members(key_class.schema, key_class.exists_keys, after, test)

    def after_named(self, progress: Progress, number: int) -> Progress:
        """Leaves the size and the `ExistsKey` conditions as they are."""
        first, used, size, owed, alive = progress
        if number < self.ordered_count:
            first = number + 1
        else:
            if number > _FEW_KEYS:
                check_work(number // 8)  # the bits of `used`
            first, used = self.ordered_count if self._others_wait else first, used | 1 << number
        # Twice as quick as calling the class, and it runs for every key that may come.
        return tuple.__new__(Progress, (first, used, size, owed, alive))

    def _exists_met(self, key: str) -> int:
        return sum(1 << n for n, exists in enumerate(self.shape.exists_keys) if exists.accepts(key))

    def _members(
        self, schema: Schema, meets: int, after: Progress, test: IsInhabited
    ) -> list[Member]:
        if self.is_plain:
            return [Member(schema, after)] if schema.inhabited or test(schema) else []
        size = after.size + 1 if self.most < UNBOUNDED else min(after.size + 1, self.shape.least)
        members = [Member(schema, after._replace(size=size))]
        for number, exists in enumerate(self.shape.exists_keys):
            if (meets & after.owed) >> number & 1:
                met = [
                    Member(
                        all_of(value, exists.schema), each._replace(owed=each.owed ^ 1 << number)
                    )
                    for value, each in members
                ]
                members = met if exists.schema is ANYTHING else met + members
        return [
            each for each in members if test(each.schema) and self.can_finish(each.progress, test)
        ]

    def _least_size(self, progress: Progress) -> int:
        # This runs for every key that may come, so it must not go through them all in turn.
        ordered = self._ordered_required
        size = progress.size + len(ordered) - bisect_left(ordered, progress.number)
        return size + (self._unordered_required & ~progress.used).bit_count()

    def can_finish(self, progress: Progress, test: IsInhabited) -> bool:
        """Whether counts and conditions can be met. Required values are not tested."""
        shape = self.shape
        if self.paths is not None and not self.paths.can_be_met(progress.position, test):
            return False
        size = self._least_size(progress)
        if max(size, shape.least) > self.most:
            return False
        lacks_names = size < shape.least and not any(test(each.schema) for each in self.key_classes)
        if self.paths is not None:
            return self._fits_path(progress, test, shape.least - size if lacks_names else 0)
        if lacks_names:
            keys = (self.keys[number] for number in self.available(progress))
            optional = (key for key in keys if key not in shape.required and test(shape.value(key)))
            wanted = min(shape.least - size, len(self.keys) + 1)
            if len(list(islice(optional, wanted))) < wanted:
                return False
        owed = [number for number in range(len(shape.exists_keys)) if progress.owed >> number & 1]
        if not owed:
            return True
        available = (
            host
            for number, host in self._hosts.items()
            if number >= progress.number and not progress.used >> number & 1
        )
        # Mostly the first few will do, which spares going through all the keys of a large object.
        hosts = list(islice(available, _FEW_HOSTS))
        unnamed = [(each.exists_keys, each.schema, False) for each in self.key_classes]
        placement = partial(Placement, shape.exists_keys, unnamed, test)
        if placement(hosts).can_place(owed, self.most - size):
            return True
        more = list(available)
        return bool(more) and placement(hosts + more).can_place(owed, self.most - size)

    def _fits_path(self, progress: Progress, test: IsInhabited, wanted: int) -> bool:
        """Whether some path allows `wanted` more optional keys, and needs none too many."""
        assert self.paths is not None
        if not wanted and self.most == UNBOUNDED:
            return True
        optional = self._optional & ~progress.used >> progress.number << progress.number
        untested = numbers_in(optional & ~self.paths.tested_bits)
        usable = (number for number in untested if test(self.shape.value(self.keys[number])))
        wanted -= len([*islice(usable, min(wanted, len(self.keys)))])
        needed = self.paths.fewest_keys(progress.position, test, optional, wanted)
        return needed <= self.most - self._least_size(progress)

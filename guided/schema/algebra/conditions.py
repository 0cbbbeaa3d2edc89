"""Keeps independent conditions on an object apart, where their branches would multiply.

Twelve `if`s on twelve pairs of keys make 4,096 shapes. Instead, one shape gets twelve `choices`. An
object must fit one *branch* of each, and no two choices speak of the same key. So whether it can be
finished is settled choice by choice, and its progress has a bit for each branch that it still fits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from guided.fsm.language import UNBOUNDED
from guided.fsm.language.lookups import bits_of, numbers_in
from guided.schema.algebra.ir import (
    ANYTHING,
    NEVER,
    Choice,
    Constants,
    Not,
    Objects,
    Schema,
    all_of,
    negation,
)


def keys_of(choice: Choice) -> dict[str, None]:
    return {
        key: None for each in choice for key in (*each.properties, *each.required, *each.names.keys)
    }


def is_uncounted(shape: Objects) -> bool:
    return shape.least == 0 and shape.most == UNBOUNDED and not shape.exists_keys


def is_separable(shape: Objects) -> bool:
    """Whether the choices can be settled one by one, as far as validity and closing go."""
    keys = [key for choice in shape.choices for key in keys_of(choice)]
    if len(keys) != len(set(keys)) or not is_uncounted(shape):
        return not shape.choices
    names = shape.names
    is_settled = names.has_properties or names.speaks_of_others
    return all(
        (is_settled or not branch.names.has_properties)
        and not (branch.names.speaks_of_others or branch.names.patterns)
        and (not names.closes or all(map(names.joined(branch.names).has, branch.required)))
        for choice in shape.choices
        for branch in choice
    )


def can_be_branch(shape: Objects) -> bool:
    return is_uncounted(shape) and shape.rest is ANYTHING and not (shape.rules or shape.choices)


class _Branch(NamedTuple):
    required: int  # a bit for each key that it needs, if it is the one that holds
    values: dict[int, Schema]  # the whole schema of each key of its choice


class Branches:
    """The choices of one shape, by key number. `alive` has a bit for each branch that fits."""

    def __init__(self, shape: Objects, numbers: Mapping[str, int]) -> None:
        self._branches: list[_Branch] = []
        self._choices: list[int] = []  # a bit for each branch
        self.choice_of: dict[int, int] = {}
        self._own: dict[tuple[int, int], Schema] = {}  # what a branch itself asks of a key
        for choice in shape.choices:
            keys = keys_of(choice)
            bits = (1 << len(choice)) - 1 << len(self._branches)
            self._choices.append(bits)
            self.choice_of.update(dict.fromkeys(map(numbers.__getitem__, keys), bits))
            for each in choice:
                needed = [numbers[key] for key in keys if key in each.required | shape.required]
                values = {numbers[key]: all_of(shape.value(key), each.value(key)) for key in keys}
                self._own |= {(len(self._branches), numbers[key]): each.value(key) for key in keys}
                self._branches.append(_Branch(bits_of(needed), values))
        self.all = (1 << len(self._branches)) - 1

    def split(self, number: int, alive: int) -> list[tuple[Schema, int]]:
        """The kinds of value for a key, each with the branches that are alive after it."""
        choice = self.choice_of[number]
        groups: dict[Schema, int] = {}
        for branch in numbers_in(alive & choice):
            own = self._own[branch, number]
            groups[own] = groups.get(own, 0) | 1 << branch
        groups.pop(NEVER, None)
        indifferent = groups.pop(ANYTHING, 0)
        kinds = [(own, bits | indifferent) for own, bits in groups.items()]
        if indifferent:
            # Kinds that overlap are threads that stay apart, so leave out what is cheap to.
            kinds.append((all_of(*[negation(own) for own in groups if _is_list(own)]), indifferent))
        return [(own, alive & ~choice | bits) for own, bits in kinds]

    def are_met(self, alive: int, used: int) -> bool:
        return all(
            any(not self._branches[each].required & ~used for each in numbers_in(alive & choice))
            for choice in self._choices
        )

    def owed(self, alive: int, used: int, first: int) -> Iterator[list[dict[int, Schema]]]:
        """For each choice and each of its branches that can still hold, the members that it lacks.

        No key numbered below `first` can come any more.
        """
        for choice in self._choices:
            branches = (self._branches[each] for each in numbers_in(alive & choice))
            yield [
                {number: branch.values[number] for number in numbers_in(missing)}
                for branch in branches
                if not (missing := branch.required & ~used) & (1 << first) - 1
            ]

    def can_be_met(self, alive: int, used: int, first: int, test: Callable[[Schema], bool]) -> bool:
        # Lists, since `test` must hear of every schema that is still in doubt.
        verdicts = [
            any([all([test(each) for each in lacks.values()]) for lacks in options])  # noqa: C419
            for options in self.owed(alive, used, first)
        ]
        return all(verdicts)

    def values(self) -> Sequence[Schema]:
        return [each for branch in self._branches for each in branch.values.values()]


def _is_list(schema: Schema) -> bool:
    """Whether it is an `enum` of scalars or the opposite, whose negation is exact and cheap."""
    stated = schema.parts[0] if isinstance(schema, Not) else schema
    return type(stated) is Schema and all(isinstance(s, Constants) for s in stated.shapes or ())

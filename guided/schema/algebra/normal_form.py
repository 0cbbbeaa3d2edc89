"""Expands a combination of schemas to a union of shapes, one level of the value at a time.

`{"type": "integer", "not": {"minimum": 0, "maximum": 9}}` gives the integers below 0, and those
above 9.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import cast

from guided import limits
from guided.errors import ConstraintError, LimitError
from guided.regex import terms
from guided.regex.finite import one_of_texts
from guided.regex.terms import Term
from guided.schema.algebra.branch_order import ordered_as_stated
from guided.schema.algebra.conditions import can_be_branch, is_separable, keys_of
from guided.schema.algebra.discriminators import option_tags
from guided.schema.algebra.ir import (
    ALL_SHAPES,
    ANY_NAMES,
    ANYTHING,
    NEVER,
    AllOf,
    AnyOf,
    Arrays,
    Between,
    Choice,
    Combination,
    Conditional,
    Constants,
    Derived,
    ExistsKey,
    KeyNames,
    Not,
    Objects,
    OneOf,
    Scalar,
    Schema,
    Shape,
    Strings,
    all_of,
    any_of,
    negation,
    other_kinds,
)
from guided.schema.algebra.operations import Comparison, complement, intersect
from guided.util.work import tick

# Per option of a oneOf, and for a whole negation.
MAX_WAYS_TO_DIFFER = {"oneOf": 24, "not": 64}
_MAX_PEEK_DEPTH = 4
# Up to this many independent conditions are multiplied out, which is quicker to write from.
_FEW_CHOICES = 4

Shapes = tuple[Shape, ...]


class _Circular(ConstraintError):
    """A schema was needed in order to work out itself."""


class _TooMany(LimitError):
    """One schema has too many alternatives. That matters only if it is needed."""


def shapes_of(schema: Schema) -> Shapes:
    return schema.shapes or Expansion().shapes(schema)


class Expansion:
    """One piece of work, with its limits. Results are kept on the schemas."""

    def __init__(self) -> None:
        self._open: set[Schema] = set()
        self.steps = 0
        self._too_many: set[Schema] = set()  # not worth another peek
        self._peek_depth = 0
        self._partial_uses = 0
        self._tags: dict[OneOf, list[frozenset[Scalar] | None]] = {}

    @property
    def _comparison(self) -> Comparison:
        return Comparison(self._peek)  # not kept, as it would close a cycle

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > (most := limits.current.schema_steps):
            raise limits.exceeded(
                "schema_steps",
                f"combining the schema's allOf, oneOf, not and if takes over {most:,} steps",
            )
        tick()

    def shapes(self, schema: Schema) -> Shapes:
        if schema.shapes is not None:
            self._partial_uses += schema.is_partial
            return schema.shapes
        if schema in self._open:
            raise _Circular("the names of keys depend on the very schema that limits them")
        if len(self._open) >= (most := limits.current.nesting):
            raise limits.exceeded(
                "nesting", f"more than {most} references and combinations apply to one value"
            )
        self.spend(5)
        partial_uses = self._partial_uses
        self._open.add(schema)
        try:
            shapes = self._find(schema)
        finally:
            self._open.remove(schema)
        schema.is_partial = self._partial_uses > partial_uses
        schema.shapes = shapes
        return shapes

    def _peek(self, schema: Schema) -> Shapes | None:
        """All the shapes of a part, if they can be had without going round or far down."""
        self.spend(1)
        may_expand = self._peek_depth < _MAX_PEEK_DEPTH and schema not in self._too_many
        if schema.shapes is None and may_expand:
            partial_uses = self._partial_uses
            self._peek_depth += 1
            try:
                self.shapes(schema)
            except _Circular:
                pass
            except _TooMany:
                self._too_many.add(schema)
            finally:
                self._peek_depth -= 1
                self._partial_uses = partial_uses
        return None if schema.is_partial else schema.shapes

    def _find(self, schema: Schema) -> Shapes:
        if isinstance(schema, Derived):
            return tuple(schema.find())
        assert isinstance(schema, Combination)
        part = schema.parts[0]
        if isinstance(schema, AllOf):
            return ordered_as_stated(self._intersection(schema.parts), schema.parts)
        if isinstance(schema, OneOf):
            return self._conjunction((schema,))
        if isinstance(schema, AnyOf):
            options = [shape for part in schema.parts for shape in self.shapes(part)]
            self.spend(sum(map(_weight, options)) // 8)
            return _united(options)
        if isinstance(schema, Not):
            return self._negated(part)
        if isinstance(schema, KeyNames):
            shape = Objects(rules=((terms.negation(self._key_term(part)), NEVER),), names=ANY_NAMES)
            return (*other_kinds(shape), shape)
        return self.shapes(part)

    def _negated(self, schema: Schema) -> Shapes:
        if not isinstance(schema, Combination):
            shapes = ALL_SHAPES
            for shape in self.shapes(schema):
                shapes = self._restricted(shapes, complement(shape))
            return shapes
        opposites = [negation(part) for part in schema.parts]
        if isinstance(schema, AllOf):
            return self.shapes(any_of(opposites))
        if isinstance(schema, AnyOf):
            return self.shapes(all_of(*opposites))
        if isinstance(schema, OneOf):
            self.spend(len(opposites) ** 2)
            overlaps = [all_of(*pair) for pair in combinations(schema.parts, 2)]
            return self.shapes(any_of([all_of(*opposites), *overlaps]))
        if isinstance(schema, Between):
            return self.shapes(opposites[1])
        return (
            Objects(exists_keys=(ExistsKey(self._key_term(opposites[0]), frozenset(), ANYTHING),)),
        )

    def _key_term(self, schema: Schema) -> Term:
        options = []
        for shape in self.shapes(schema):
            if isinstance(shape, Strings):
                options.append(shape.as_term())
            elif isinstance(shape, Constants):
                options.append(one_of_texts(v for v in shape.values if isinstance(v, str)))
        return terms.either(*options)

    def _intersection(self, parts: Sequence[Schema]) -> Shapes:
        conditionals = [part for part in parts if isinstance(part, Conditional)]
        if len(conditionals) <= _FEW_CHOICES:
            return self._conjunction(parts)
        sides = {part: self.shapes(part) for part in conditionals}
        branches = {
            part: objects
            for part, shapes in sides.items()
            if all(map(can_be_branch, objects := _objects_in(shapes)))
        }
        choices = self._independent(branches.values())
        if len(choices) <= _FEW_CHOICES:
            return self._conjunction(parts)
        shapes = self._conjunction([part for part in parts if part not in branches])
        others: Shapes = tuple([each for each in shapes if not isinstance(each, Objects)])
        for part in branches:
            others = self._restricted(others, sides[part])
        factored = [
            replace(each, choices=each.choices + choices, plan=None) for each in _objects_in(shapes)
        ]
        return (*others, *[found for each in factored for found in self._separable(each)])

    def _independent(self, choices: Iterable[Choice]) -> tuple[Choice, ...]:
        """Multiply out the choices that share a key."""
        owners: dict[str, Choice] = {}
        found: dict[Choice, None] = {}
        for choice in choices:
            for other in dict.fromkeys([owners[key] for key in keys_of(choice) if key in owners]):
                if found.pop(other, True) is None:
                    choice = _objects_in(self._restricted(other, choice))
                    _check_count(len(choice))
            owners.update(dict.fromkeys(keys_of(choice), choice))
            found[choice] = None
        return tuple(found)

    def _separable(self, shape: Objects) -> Shapes:
        """The shape, or if its choices depend on each other after all, their product."""
        if is_separable(shape):
            return (shape,)
        shapes: Shapes = (replace(shape, choices=(), plan=None),)
        for choice in shape.choices:
            shapes = self._restricted(shapes, choice)
            _check_count(len(shapes))
        return shapes

    def _conjunction(self, parts: Sequence[Schema]) -> Shapes:
        # Each oneOf first picks an option. The others are ruled out last, when most is known and
        # so most of them are plainly out already.
        branches: list[tuple[Shapes, tuple[tuple[OneOf, int], ...]]] = [(ALL_SHAPES, ())]
        for part in parts:
            if isinstance(part, OneOf) and not (part.shapes is not None and not part.is_partial):
                branches = [
                    (common, (*picks, (part, number)))
                    for shapes, picks in branches
                    for number, option in enumerate(part.parts)
                    if (common := self._restricted(shapes, self.shapes(option)))
                ]
            else:
                negated = part.parts[0] if isinstance(part, Not) else None
                branches = [
                    (common, picks)
                    for shapes, picks in branches
                    if (common := self._limited(shapes, part, negated, "not"))
                ]
            if sum(len(shapes) for shapes, _ in branches) > limits.current.schema_alternatives:
                # An option without `type` lets whole kinds pass, and those do not multiply.
                counts = (sum(each not in ALL_SHAPES for each in shapes) for shapes, _ in branches)
                _check_count(sum(count or 1 for count in counts))
        found: list[Shape] = []
        for shapes, picks in branches:
            for one_of, number in picks:
                shapes = self._exclusive(shapes, one_of, number)
            found += shapes
            _check_count(len(found))
        return _united(found)

    def _exclusive(self, shapes: Shapes, one_of: OneOf, picked: int) -> Shapes:
        if one_of not in self._tags:
            self._tags[one_of] = option_tags(one_of.parts)
        tags = self._tags[one_of]
        own = tags[picked]
        self.spend(len(tags) // 16)
        only_objects = all(isinstance(shape, Objects) for shape in shapes)
        for number, tag in enumerate(tags):
            if number == picked or (only_objects and own and tag and own.isdisjoint(tag)):
                continue
            shapes = self._limited(shapes, negation(one_of.parts[number]), one_of, "oneOf")
            if not shapes:
                break
            only_objects = only_objects or all(isinstance(shape, Objects) for shape in shapes)
        return shapes

    def _limited(self, shapes: Shapes, by: Schema, cause: Schema | None, keyword: str) -> Shapes:
        """Restrict `shapes`. The ways to differ from a `cause` multiply, so few are kept."""
        common = self._restricted(shapes, self.shapes(by))
        most = max(MAX_WAYS_TO_DIFFER[keyword], len(shapes))
        if len(common) <= most or shapes is ALL_SHAPES or cause is None or cause.origin is None:
            return common
        notes, place = cause.origin
        message = f"narrowed: a value can differ from this in many ways, of which {most} are kept"
        notes.add(place, keyword, message)
        self._partial_uses += 1
        return tuple(sorted(common, key=_obligations)[:most])

    def _restricted(self, shapes: Shapes, others: Shapes) -> Shapes:
        if shapes is ALL_SHAPES:
            return others
        found: list[Shape] = []
        for shape in shapes:
            rivals = others
            if not isinstance(shape, Constants):
                rivals = tuple([each for each in others if type(each) in (type(shape), Constants)])
            self.spend(1 + len(rivals) * _weight(shape))
            is_forking = len(rivals) > 1
            if (
                is_forking
                and not _gains_names(shape, rivals)
                and self._comparison.is_within(shape, rivals)
            ):
                found.append(shape)
                continue
            for rival in rivals:
                common = intersect(shape, rival)
                if isinstance(common, Objects):
                    self.spend(2 + len(common.properties) // 8 + len(common.required) // 4)
                if common is not None and not (
                    (is_forking or len(shapes) > 1) and self._comparison.is_empty(common)
                ):
                    has_choices = isinstance(common, Objects) and common.choices
                    found += self._separable(cast(Objects, common)) if has_choices else [common]
        return _united(found)


def _objects_in(shapes: Shapes) -> Choice:
    return tuple([shape for shape in shapes if isinstance(shape, Objects)])


def _gains_names(shape: Shape, rivals: Shapes) -> bool:
    """A rival that rules out no value may still name keys, which a closed object would lose."""
    return isinstance(shape, Objects) and any(
        rival.names.has_properties or rival.names.adds_to(shape.names)
        for rival in rivals
        if isinstance(rival, Objects) and rival is not shape
    )


def _weight(shape: Shape) -> int:
    """About how many steps it takes to intersect `shape`, so that the limit bounds the time."""
    if isinstance(shape, Constants):
        return 1 + len(shape.values) // 8
    if isinstance(shape, Arrays):
        return 2 + len(shape.prefix) // 2
    return 1 if isinstance(shape, Objects) or shape in ALL_SHAPES else 10


def _united(shapes: Iterable[Shape]) -> Shapes:
    """Without repeats, and with all constants in one shape."""
    found = dict.fromkeys(shapes)
    constants = [shape for shape in found if isinstance(shape, Constants)]
    if len(constants) < 2:
        return tuple(found)
    values = dict.fromkeys([value for shape in constants for value in shape.values])
    return (Constants(values), *[shape for shape in found if not isinstance(shape, Constants)])


def _check_count(count: int) -> None:
    if count > (most := limits.current.schema_alternatives):
        raise _TooMany(
            f"the schema's combinations multiply to more than {most:,} alternatives "
            "for one value (Limits.schema_alternatives)"
        )


def _obligations(shape: Shape) -> int:
    """Of many ways to differ from another option, those that ask least are the likeliest."""
    if isinstance(shape, Objects):
        return len(shape.required) + len(shape.exists_keys)
    return len(shape.contains) + shape.least if isinstance(shape, Arrays) else 0

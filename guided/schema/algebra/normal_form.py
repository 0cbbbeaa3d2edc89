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
from guided.regex.kinds import Term
from guided.schema.algebra.branch_order import ordered_as_stated
from guided.schema.algebra.conditions import (
    can_be_planned,
    shun_diagram,
    without_objects,
)
from guided.schema.algebra.diagram_choice import DiagramChoice, first_choice
from guided.schema.algebra.discriminators import required_keys
from guided.schema.algebra.ir import (
    ALL_OBJECTS,
    ALL_SHAPES,
    ANY_NAMES,
    ANYTHING,
    NEVER,
    AllOf,
    AnyOf,
    Arrays,
    Between,
    Combination,
    Conditional,
    Constants,
    Derived,
    ExistsKey,
    KeyNames,
    Not,
    Objects,
    OneOf,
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
        self._choice = DiagramChoice()
        self._required: dict[OneOf, list[set[str]]] = {}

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
            return ordered_as_stated(self._either_way(schema), schema.parts)
        if isinstance(schema, (OneOf, Conditional)):
            return self._either_way(schema)
        if isinstance(schema, AnyOf):
            return self._union(schema.parts)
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

    def _union(self, parts: Sequence[Schema]) -> Shapes:
        options = [shape for part in parts for shape in self.shapes(part)]
        self.spend(sum(map(_weight, options)) // 8)
        return _united(options)

    def _either_way(self, schema: Combination) -> Shapes:
        """With its conditions in a diagram, or multiplied out. Each way backs up the other."""
        parts = schema.parts if isinstance(schema, AllOf) else (schema,)
        counts = self._choice.conditions_among(parts)
        if (
            counts
            and (shapes := self._with_diagram(parts, first_choice(parts, counts))) is not None
        ):
            return shapes
        steps = self.steps
        try:
            if isinstance(schema, Conditional):
                return self._union(schema.parts)
            return self._conjunction(parts)
        except LimitError:
            if not (sources := self._choice.last_resort(counts)):
                raise
            self.steps = steps
            if (shapes := self._with_diagram(parts, sources)) is None:
                raise
            return shapes

    def diagram_parts(self, parts: Sequence[Schema]) -> list[Combination]:
        """Those of an intersection's parts that go into a diagram at once."""
        return first_choice(parts, self._choice.conditions_among(parts))

    def _with_diagram(self, parts: Sequence[Schema], sources: Sequence[Schema]) -> Shapes | None:
        """The intersection of `parts`, with one diagram for the `sources` among them."""
        if not sources:
            return None
        taken = set(sources)
        others = [part for part in parts if part not in taken]
        shapes = self._conjunction(others)
        objects = stated = _objects_in(shapes)
        if len(objects) > 1:
            plain = [part for part in others if type(part) is Schema]
            stated = _objects_in(self._conjunction(plain))
        if objects and all(each.exists_keys for each in objects):
            # Or each link of an `else` chain would make a diagram, only to multiply it out.
            shun_diagram(*[each for each in sources if isinstance(each, Conditional)])
            return None
        found = self._choice.diagrams(sources, stated[0] if len(stated) == 1 else ALL_OBJECTS)
        if found is None:
            return None
        rest: Shapes = tuple([each for each in shapes if not isinstance(each, Objects)])
        if rest:
            known: dict[Schema, Schema] = {}
            agreeing = all_of(*[without_objects(source, known) for source in sources])
            rest = self._restricted(rest, self.shapes(agreeing))
            rest = tuple([each for each in rest if not isinstance(each, Objects)])
        return (*rest, *self._restricted(objects, found))

    def _planned(self, shape: Objects) -> Shapes:
        """The shape, or if no plan can follow it, others with one diagram or with none."""
        if can_be_planned(shape):
            return (shape,)
        stated = replace(shape, conditions=(), plan=None)
        sources = [*{source: None for each in shape.conditions for source in each.sources}]
        if not shape.exists_keys and (found := self._choice.diagrams(sources, stated)) is not None:
            return self._restricted((stated,), found)
        shun_diagram(*sources)
        return self._conjunction(sources, (stated,))

    def _conjunction(self, parts: Sequence[Schema], start: Shapes = ALL_SHAPES) -> Shapes:
        # Each oneOf first picks an option. The others are ruled out last, when most is known and
        # so most of them are plainly out already.
        branches: list[tuple[Shapes, tuple[tuple[OneOf, int], ...]]] = [(start, ())]
        for part in parts:
            if isinstance(part, OneOf) and not _is_expanded(part):
                branches = [
                    (common, (*picks, (part, number)))
                    for shapes, picks in branches
                    for number, option in enumerate(part.parts)
                    if (common := self._restricted(shapes, self.shapes(option)))
                ]
            elif isinstance(part, Conditional) and start is not ALL_SHAPES:
                # Its own shapes may hold the very diagram that is being multiplied out.
                sides = self._union(part.parts)
                branches = [(self._restricted(shapes, sides), picks) for shapes, picks in branches]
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
        tags = self._choice.tags_of(one_of)
        own = tags[picked]
        self.spend(len(tags) // 16)
        only_objects = all(isinstance(shape, Objects) for shape in shapes)
        for number, tag in enumerate(tags):
            if number == picked or (only_objects and own and tag and own.isdisjoint(tag)):
                continue
            if only_objects and self._lacks_keys(shapes, one_of, number):
                continue
            shapes = self._limited(shapes, negation(one_of.parts[number]), one_of, "oneOf")
            if not shapes:
                break
            only_objects = only_objects or all(isinstance(shape, Objects) for shape in shapes)
        return shapes

    def _lacks_keys(self, shapes: Shapes, one_of: OneOf, number: int) -> bool:
        """Whether an option requires a key that the one object in `shapes` cannot have."""
        shape = shapes[0] if len(shapes) == 1 else None
        if not isinstance(shape, Objects) or shape.rest is not NEVER:
            return False
        if one_of not in self._required:
            self._required[one_of] = list(map(required_keys, one_of.parts))
        return not shape.properties.keys() >= self._required[one_of][number]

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
                    has_diagram = isinstance(common, Objects) and common.conditions
                    found += self._planned(cast(Objects, common)) if has_diagram else [common]
        return _united(found)


def _is_expanded(one_of: OneOf) -> bool:
    """Whether its shapes are all known, and hold no diagram."""
    if one_of.shapes is None or one_of.is_partial:
        return False
    return not any(one_of in c.sources for s in _objects_in(one_of.shapes) for c in s.conditions)


def _objects_in(shapes: Shapes) -> tuple[Objects, ...]:
    return tuple([shape for shape in shapes if isinstance(shape, Objects)])


def _gains_names(shape: Shape, rivals: Shapes) -> bool:
    """A rival that rules out no value may still name keys, which a closed object would lose."""
    return isinstance(shape, Objects) and any(
        rival.names.has_properties or rival.conditions or rival.names.adds_to(shape.names)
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

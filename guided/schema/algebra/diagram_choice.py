"""Which conditions on an object go into a diagram, and which are multiplied out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from guided import limits
from guided.schema.algebra.conditions import (
    count_groups,
    declare_keys,
    fits_diagram,
    graph_of,
    keeps_whole_order,
    keys_of,
    stated_objects,
)
from guided.schema.algebra.diagrams import TooLarge
from guided.schema.algebra.discriminators import option_tags, required_keys
from guided.schema.algebra.ir import (
    NEVER,
    Between,
    Combination,
    Conditional,
    Objects,
    OneOf,
    Scalar,
    Schema,
)
from guided.schema.algebra.translation import Translation

# Up to this many conditions are multiplied out, which is quicker to write from,
_FEW_CONDITIONS = 9
# unless they fall into more groups than this that share no key.
_FEW_GROUPS = 4
# Where a diagram allows the same keys, it takes over before the product slows a budget down.
_FEW_ON_OWN_KEYS = 6
# A diagram may take this share of `Limits.schema_steps`, as its steps are slow ones.
_DIAGRAM_SHARE = 10


class DiagramChoice:
    """What one expansion has learnt about its conditions."""

    def __init__(self) -> None:
        self._tags: dict[OneOf, list[frozenset[Scalar] | None]] = {}
        self._too_large: set[Schema] = set()  # was part of a diagram that could not be made

    def conditions_among(self, parts: Sequence[Schema]) -> dict[Combination, int]:
        return {
            part: count
            for part in parts
            if isinstance(part, (Conditional, OneOf, Between)) and part not in self._too_large
            if (count := self._count_conditions(part))
        }

    def _count_conditions(self, part: Schema) -> int:
        if not isinstance(part, OneOf):
            return sum(isinstance(each, Conditional) for each in graph_of(part))
        options = part.parts
        if len(options) <= _FEW_CONDITIONS or not all(map(required_keys, options)):
            return 0
        # Options that a discriminator tells apart do not multiply.
        tags = Counter(self.tags_of(part))
        count = sum([count for tag, count in tags.items() if tag is None or count > 1])
        return count if count > _FEW_CONDITIONS else 0

    def tags_of(self, one_of: OneOf) -> list[frozenset[Scalar] | None]:
        if one_of not in self._tags:
            self._tags[one_of] = option_tags(one_of.parts)
        return self._tags[one_of]

    def last_resort(self, conditions: Iterable[Combination]) -> list[Combination]:
        """Those that go into a diagram once multiplying them out has met a limit."""
        return [each for each in conditions if each not in self._too_large and fits_diagram(each)]

    def diagrams(self, sources: Sequence[Schema], stated: Objects) -> tuple[Objects, ...] | None:
        """None if they are too large."""
        # In one order, the keys of many unrelated conditions would only get in each other's way.
        names = stated.names
        is_settled = names.has_properties or names.speaks_of_others or not declare_keys(sources)
        is_loose = is_settled and _are_independent(sources)
        most = limits.current.schema_steps // _DIAGRAM_SHARE
        translation = Translation(sources, stated, is_loose, most)
        try:
            return tuple(translation.shapes())
        except TooLarge:
            self._too_large.update(graph_of(*sources))
            return None


def first_choice(parts: Sequence[Schema], counts: dict[Combination, int]) -> list[Combination]:
    """Those that go into a diagram at once."""
    few = _FEW_CONDITIONS
    if _FEW_ON_OWN_KEYS < len(counts) <= few and _ask_only_of_own_keys(parts, [*counts]):
        few = _FEW_ON_OWN_KEYS
    if len(counts) <= _FEW_GROUPS and sum(counts.values()) <= few:
        return []
    sources = [part for part in counts if fits_diagram(part)]
    willing = [part for part in sources if not (part.shuns_diagram or keeps_whole_order(part))]
    is_many = sum([counts[part] for part in willing]) > few
    return sources if is_many or _are_independent(sources) else []


def _ask_only_of_own_keys(parts: Sequence[Schema], conditions: Sequence[Schema]) -> bool:
    """Whether an object takes no key but those that it declares, and they name no other."""
    keys = {key for shape in stated_objects(graph_of(*conditions)) for key in keys_of(shape)}
    return not declare_keys(conditions) and any(
        (own.names.closes or own.rest is NEVER)
        and not own.names.patterns
        and keys <= own.names.keys.keys()
        for own in stated_objects(parts)
    )


def _are_independent(sources: Sequence[Schema]) -> bool:
    return count_groups([each for each in sources if isinstance(each, Conditional)]) > _FEW_GROUPS

"""The edges for an object's named keys, in a number that does not grow with the keys."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from guided.fsm.language import Edge
from guided.fsm.language.lookups import Destinations, Dictionary, Lookup, bits_of, numbers_in
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.object_plan import ObjectPlan, Progress
from guided.schema.json.min_lengths import next_sizes
from guided.schema.json.object_texts import texts_of

# Up to this many keys are cheaper as literals, whose scans every schema shares.
MAX_LITERAL_KEYS = 16

Spell = Callable[[str], Sequence[bytes]]


def split_keys(plan: ObjectPlan, progress: Progress) -> tuple[list[int], int]:
    """The next keys that get an edge each, those nearest to the end first, and the rest as bits."""
    if plan.paths is not None:
        numbers = list(next_sizes(plan, progress))
        cut = 1 if len(numbers) > MAX_LITERAL_KEYS else len(numbers)
        return numbers[:cut], bits_of(numbers[cut:])
    required, optional = plan.next_keys(progress)
    keys = required | optional
    if keys.bit_count() <= MAX_LITERAL_KEYS or not plan.takes_any_next_key(progress):
        return [*numbers_in(required), *numbers_in(optional)], 0
    first = required & -required
    return list(numbers_in(first)), keys ^ first


def lookup_edges(plan: ObjectPlan, keys: int, spell: Spell, leads: Destinations) -> list[Edge]:
    """One edge for all of `keys`, or none if none of them has a value."""
    dictionary: Dictionary | None = texts_of(plan).dictionaries.get(spell)
    if dictionary is None:
        numbered = enumerate(plan.keys)
        dictionary = texts_of(plan).dictionaries[spell] = Dictionary(
            {number: spell(key) for number, key in numbered if is_inhabited(plan.shape.value(key))}
        )
    entries = dictionary.offering(keys)
    return [(entries, Lookup(entries, leads))] if entries else []

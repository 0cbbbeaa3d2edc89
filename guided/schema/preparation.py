"""Does at compile time what would otherwise hold up the first step to reach a long text or list."""

from __future__ import annotations

from guided.errors import GuidedError
from guided.fsm.language.states import Prefixed
from guided.regex.encodings import JSON_STRING
from guided.regex.quotations import quotation_lexer, quotes_of
from guided.regex.tables import bytes_held, needs_table
from guided.schema.algebra.ir import Arrays, Constants, Objects, Schema, Shape, Strings
from guided.schema.algebra.listings import listing_of
from guided.schema.algebra.normal_form import Expansion
from guided.schema.json.scalars import openings

# A schema is expanded no further than this. What lies beyond waits for a step, as all else does.
_MAX_STEPS = 5_000


def prepare(root: Schema) -> int:
    """Returns the bytes of the tables that the schema then holds."""
    expansion, held = Expansion(), 0
    pending = [(root, False)]  # with whether it is a unique item, or a member of one
    seen = set(pending)
    for schema, is_unique in pending:
        if expansion.steps > _MAX_STEPS or len(seen) > _MAX_STEPS:
            break
        try:
            for shape in expansion.shapes(schema):
                parts = [each for each in _prepared(shape, is_unique) if each not in seen]
                seen.update(parts)
                pending += parts
                if isinstance(shape, Strings) and needs_table(shape.term):
                    strings = [x for x in openings(schema).scalars if isinstance(x, Prefixed)]
                    held += bytes_held([each.rest for each in strings])
        except GuidedError:  # An optional part fails only if a text gets there.
            continue
    return held


def _prepared(shape: Shape, is_unique: bool) -> list[tuple[Schema, bool]]:
    """The parts of `shape`, which are still to be prepared."""
    if isinstance(shape, Arrays):
        return [(item, bool(shape.unique)) for item in (*shape.prefix, shape.rest)]
    if isinstance(shape, Objects):
        return [(value, is_unique) for value in (*shape.properties.values(), shape.rest)]
    if isinstance(shape, Strings):
        bounds = shape.least, shape.most
        if (quotes := quotes_of(shape.term, *bounds)) and not quotes.is_empty:
            quotation_lexer(shape.term, JSON_STRING, *bounds)
            if is_unique:
                listing_of(shape, 0)
    elif isinstance(shape, Constants) and is_unique and (listing := listing_of(shape, 0)):
        listing.dictionaries  # noqa: B018 - it is kept
    return []

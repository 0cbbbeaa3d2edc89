"""How long an item may have to be, when it must differ from those before it."""

from __future__ import annotations

import math
from functools import lru_cache

from guided.fsm.lengths import shortest_text
from guided.regex.terms import ANY_TEXT
from guided.schema.expansion import shapes_of
from guided.schema.number_lexemes import number_lexeme
from guided.schema.number_ranges import loaded_value
from guided.schema.numbers import Numbers
from guided.schema.shapes import ALL_ARRAYS, ALL_OBJECTS, Arrays, Constants, Strings

# Where any text may be read, this many more bytes get past all those that a reader awaits.
FREE_DETOUR = 4
_MAX_ITEMS = 256


def distinct_size(shape: Arrays) -> float:
    """Bytes that are sure to do for each item up to the least count, or infinity."""
    if shape.prefix or shape.quotas or shape.least > _MAX_ITEMS:
        return math.inf
    size, detour = math.inf, 0
    for item in shapes_of(shape.rest):
        if isinstance(item, Numbers):
            size = min(size, _longest_of_shortest(item, shape.least))
        elif isinstance(item, Strings) and item.term is ANY_TEXT and item.most > item.least + 2:
            size, detour = min(size, item.least + len('""')), FREE_DETOUR
        elif not isinstance(item, Constants) and item not in (ALL_ARRAYS, ALL_OBJECTS):
            return math.inf  # it may look short, and turn out long
    return size + detour


@lru_cache(maxsize=256)
def _longest_of_shortest(numbers: Numbers, count: int) -> float:
    """Of the `count` shortest numbers one is free, for as long as fewer have been taken."""
    lexemes = {numbers: number_lexeme(numbers)}
    longest = 0
    for _ in range(count):
        texts = {piece: shortest_text(lexeme) for piece, lexeme in lexemes.items() if lexeme}
        if not texts:
            return math.inf
        piece = min(texts, key=lambda each: len(texts[each]))
        del lexemes[piece]
        lexemes |= {
            rest: number_lexeme(rest) for rest in piece.without([loaded_value(texts[piece])])
        }
        longest = max(longest, len(texts[piece]))
    return longest

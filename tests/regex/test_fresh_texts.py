"""How soon a pattern has more matches than a capture has special cases."""

import math

import pytest

from guided.fsm.language.captures import MANY_TEXTS
from guided.regex.bounds import fresh_texts_of
from guided.regex.ecma import search_term


def characters_for(choices):
    """The least length within which so many characters make `MANY_TEXTS` texts."""
    return next(n for n in range(99) if sum(choices**k for k in range(1, n + 1)) >= MANY_TEXTS)


@pytest.mark.parametrize(
    ("pattern", "length", "reach"),
    [
        ("", characters_for(93), characters_for(93)),
        ("^[0-9]+$", characters_for(10), characters_for(10)),
        ("^id_[a-z]+$", 3 + characters_for(26), 3 + characters_for(26)),
        ("^([a-z]+|000[01]+)$", characters_for(26), 2 + characters_for(2)),
        ("^(?!x)[a-z]+$", characters_for(26), characters_for(26)),
        # After some text, too few are left.
        ("^[a-z]+!$", characters_for(26) + 1, math.inf),
        ("^([a-z]+|1é+)$", characters_for(26), math.inf),
        # Too few, or none that takes only a byte a character.
        ("^a+$", math.inf, math.inf),
        ("^[0-9]{7}$", math.inf, math.inf),
        ("^[à-ÿ]+$", math.inf, math.inf),
        ('^["\\\\]+$', math.inf, math.inf),
        # Too many states to look through.
        ("^[a-z]{40}.*$", math.inf, math.inf),
    ],
)
def test_lengths_agree_with_counting(pattern, length, reach):
    assert fresh_texts_of(search_term(pattern)) == (length, reach)

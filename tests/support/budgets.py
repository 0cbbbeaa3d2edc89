"""Walks through masks under a token budget."""

import pytest

import guided
from driving import _token_kinds, allowed_array


def needed(index):
    """The least budget that `index` takes."""
    with pytest.raises(guided.BudgetError) as caught:
        index.matcher(max_tokens=0)
    return caught.value.needed


def budgeted_walk(index, vocabulary, budget, rng):
    """The tokens before end-of-sequence, on a walk that puts the end off for as long as it can."""
    matcher, free = index.matcher(max_tokens=budget), index.matcher()
    long_tokens, closers = _token_kinds(vocabulary)
    tokens = []
    while True:
        choices, unbudgeted = allowed_array(matcher, vocabulary), allowed_array(free, vocabulary)
        where = f"after {vocabulary.decode(tokens)!r} with {budget - len(tokens)} tokens left"
        assert len(choices), f"dead end {where}"
        assert matcher.is_pressed == (len(choices) < len(unbudgeted)), where
        assert not free.can_end or vocabulary.eos_token_ids[0] in choices, where
        probe = int(rng.choice(unbudgeted))
        assert matcher.fork().advance(probe) == (probe in choices), where
        kind = rng.choice([long_tokens, closers, None])
        preferred = choices if kind is None else choices[kind[choices]]
        token = int(rng.choice(preferred if len(preferred) else choices))
        assert matcher.advance(token) and free.advance(token), where
        if matcher.is_finished:
            return tokens
        tokens.append(token)
        assert len(tokens) < budget, where

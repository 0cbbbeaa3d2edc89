"""Decoders that strip a space from the first token."""

import pickle

import pytest

import guided
from driving import allowed, masks_accept

SPACE, A, SPACE_A, END = 32, 97, 256, 257


def vocabulary(strips_until_text):
    tokens = [*(bytes([byte]) for byte in range(256)), b" a", None]
    first = [text and text.removeprefix(b" ") for text in tokens]
    made = guided.Vocabulary(tokens, [END], first_tokens=first, strips_until_text=strips_until_text)
    return pickle.loads(pickle.dumps(made))


@pytest.mark.parametrize(("strips", "after_blank"), [(False, {A}), (True, {A, SPACE_A})])
def test_only_the_first_token_loses_its_space(strips, after_blank):
    words = vocabulary(strips)
    matcher = guided.compile(guided.Regex("a+"), words).matcher()
    assert allowed(matcher, words) == {SPACE, A, SPACE_A}
    assert matcher.advance(SPACE)
    assert allowed(matcher, words) == after_blank
    matcher.rollback(1)
    assert matcher.advance(SPACE_A)
    assert allowed(matcher, words) == {A, END}
    assert not matcher.advance(SPACE_A)


def test_a_leading_space_needs_a_blank_token_before_it():
    words = vocabulary(strips_until_text=False)
    index = guided.compile(guided.Choice([" a"]), words)
    assert masks_accept(index, words, [SPACE, SPACE_A])
    assert not masks_accept(index, words, [SPACE_A])


def test_a_leading_space_that_is_always_stripped_cannot_be_written():
    with pytest.raises(guided.VocabularyError, match="cannot spell ' '"):
        guided.compile(guided.Choice([" a"]), vocabulary(strips_until_text=True))

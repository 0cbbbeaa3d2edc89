import pickle

import pytest

import guided
from driving import accepts, llama3, masks_accept


@pytest.mark.parametrize("padding", [0, 50], ids=["literals", "sorted list"])
def test_only_whole_options_match(padding):
    options = ["", "a", "ab", "abc", "é", "a.b", *map(str, range(100, 100 + padding))]
    constraint = pickle.loads(pickle.dumps(guided.Choice(options)))
    assert all(accepts(constraint, option) for option in options)
    assert not any(accepts(constraint, text) for text in ["b", "aa", "abca", "è", "axb", "10"])


def test_a_hundred_thousand_options():
    encoding, vocabulary = llama3()
    index = guided.compile(guided.Choice(f"item {n * 7}" for n in range(100_000)), vocabulary)
    assert masks_accept(index, vocabulary, encoding.encode("item 699993"))
    assert not masks_accept(index, vocabulary, encoding.encode("item 699994"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [([], "empty"), ("yes", "list of strings"), (["a", 1], "option 1"), (["\ud800"], "surrogate")],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(guided.ConstraintError, match=cause):
        guided.Choice(options)

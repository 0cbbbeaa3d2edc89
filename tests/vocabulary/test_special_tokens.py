import pickle
import re

import numpy as np
import pytest
from tokenizers import Tokenizer
from tokenizers.models import BPE

import guided
from driving import allowed
from guided import Vocabulary, VocabularyError
from guided.decoding.indexes import Indexes

SPECIAL = {"</s>": 1, "<x>": 2, "<alias>": 2, "<y>": 3}


def named():
    return Vocabulary([b"a", None, b"<x>", None], 1, special_tokens=SPECIAL)


def test_a_special_token_is_never_text():
    vocabulary = named()
    assert allowed(guided.compile(guided.Regex("[a<x>]+"), vocabulary).matcher(), vocabulary) == {0}


def test_names_survive_pickling_and_cannot_be_changed():
    vocabulary = pickle.loads(pickle.dumps(named()))
    assert vocabulary.special_tokens == SPECIAL
    with pytest.raises(TypeError):
        vocabulary.special_tokens["<z>"] = 0


def test_a_narrow_model_keeps_the_names_that_it_scores():
    (index,) = Indexes([guided.Token("<x>")], named()).fit(3)
    assert index.matcher().advance(2)
    with pytest.raises(VocabularyError, match="'<y>'"):
        Indexes([guided.Token("<y>")], named()).fit(3)


def test_names_follow_the_tokenizer_and_the_size():
    tokenizer = Tokenizer(BPE({"a": 0, "b": 1}, merges=[]))
    assert Vocabulary.from_tokenizer(tokenizer, eos_token_ids=1).special_tokens == {}
    tokenizer.add_special_tokens(["<x>", "<y>"])
    assert Vocabulary.from_tokenizer(tokenizer, None, 1).special_tokens == {"<x>": 2, "<y>": 3}
    assert Vocabulary.from_tokenizer(tokenizer, 3, 1).special_tokens == {"<x>": 2}


def test_decoding_writes_names_and_stops_at_the_end_token():
    assert named().decode(np.array([0, 2, 0, 3, 1, 0])) == "a<x>a<y>"
    with pytest.raises(VocabularyError, match="-100 is not an id"):
        named().decode([-100])


@pytest.mark.parametrize(("strips_until_text", "after_blank"), [(False, " a"), (True, "a")])
def test_decoding_strips_the_space_that_the_masks_strip(strips_until_text, after_blank):
    vocabulary = Vocabulary(
        [b" a", b" ", None, None],
        3,
        special_tokens={"<x>": 2},
        first_tokens=[b"a", b"", None, None],
        strips_until_text=strips_until_text,
    )
    for token_ids, text in [([0, 0], "a a"), ([2, 0], "<x> a"), ([1, 0], after_blank)]:
        assert vocabulary.decode(token_ids) == text
        matcher = guided.compile(guided.Marker(text), vocabulary).matcher()
        assert all(map(matcher.advance, [*token_ids, 3]))


@pytest.mark.parametrize(
    ("special_tokens", "cause"),
    [
        (["<x>"], "must map names to token ids, not be a list"),
        ({1: "<x>"}, "1 is not a name"),
        ({"": 1}, "'' is not a name"),
        ({"<x>": None}, "special_tokens['<x>'] must be a token id, not None"),
        ({"<x>": True}, "must be a token id, not True"),
        ({"<x>": 2}, "is 2, which is outside a vocabulary of 2 tokens"),
        ({"<x>": -1}, "is -1, which is outside"),
    ],
)
def test_bad_special_tokens_are_named(special_tokens, cause):
    with pytest.raises(VocabularyError, match=re.escape(cause)):
        Vocabulary([b"a", None], 1, special_tokens=special_tokens)

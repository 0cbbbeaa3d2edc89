import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders
from tokenizers.models import BPE
from transformers import PreTrainedTokenizerFast

from guided import Vocabulary
from guided.errors import VocabularyError
from guided.vocabulary.readers import fast
from guided.vocabulary.reuse import VARIANTS_PER_TOKENIZER


def bare():
    tokenizer = Tokenizer(BPE({"a": 0, "</s>": 1, "▁b": 2, "c": 3}, merges=[]))
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


def wrapped():
    return PreTrainedTokenizerFast(tokenizer_object=bare(), eos_token="</s>")


def test_equal_requests_share_a_vocabulary():
    tokenizer = wrapped()
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert Vocabulary.from_tokenizer(tokenizer, np.int64(4), [1, 1]) is vocabulary
    assert Vocabulary.from_tokenizer(SimpleNamespace(tokenizer=tokenizer)) is vocabulary
    assert Vocabulary.from_tokenizer(tokenizer, 5) is not vocabulary
    assert Vocabulary.from_tokenizer(tokenizer, eos_token_ids=3).eos_token_ids == (3,)
    assert Vocabulary.from_tokenizer(wrapped()) is not vocabulary


def test_threads_and_sizes_share_one_reading(monkeypatch):
    tokenizer, readings, read = wrapped(), [], fast.read
    monkeypatch.setattr(fast, "read", lambda each: readings.append(each) or read(each))
    with ThreadPoolExecutor(8) as pool:
        built = set(pool.map(Vocabulary.from_tokenizer, [tokenizer] * 32, [4, 9] * 16))
    assert (len(built), len(readings)) == (2, 1)


@pytest.mark.parametrize("make", [bare, wrapped])
def test_a_vocabulary_goes_with_its_tokenizer(make):
    tokenizer = make()
    vocabulary = weakref.ref(Vocabulary.from_tokenizer(tokenizer, eos_token_ids=1))
    gc.collect()
    assert Vocabulary.from_tokenizer(tokenizer, eos_token_ids=1) is vocabulary()
    assert pickle.loads(pickle.dumps(tokenizer)).decode([0, 2]) == "a b"
    del tokenizer
    gc.collect()
    gc.collect()  # the vocabulary is let go during the first collection
    assert vocabulary() is None


def test_the_least_recently_used_variant_is_dropped():
    tokenizer = wrapped()
    kept, dropped = (Vocabulary.from_tokenizer(tokenizer, size) for size in (4, 5))
    for size in range(6, 6 + VARIANTS_PER_TOKENIZER):
        Vocabulary.from_tokenizer(tokenizer, size)
        assert Vocabulary.from_tokenizer(tokenizer, 4) is kept
    assert Vocabulary.from_tokenizer(tokenizer, 5) is not dropped


@pytest.mark.parametrize("make", [bare, wrapped])
def test_changes_to_the_tokenizer_are_noticed(make):
    tokenizer = make()

    def tokens():
        return Vocabulary.from_tokenizer(tokenizer, eos_token_ids=1).tokens

    assert tokens() == (b"a", None, b" b", b"c")
    tokenizer.add_tokens(["new"])
    assert tokens() == (b"a", None, b" b", b"c", b"new")
    tokenizer.add_special_tokens(["c"] if make is bare else {"pad_token": "c"})
    assert tokens() == (b"a", None, b" b", None, b"new")
    getattr(tokenizer, "backend_tokenizer", tokenizer).decoder = decoders.Fuse()
    assert tokens()[2] == "▁b".encode()


def test_a_wider_model_has_ids_that_are_never_text():
    vocabulary = Vocabulary.from_tokenizer(wrapped(), 6, [1, 5])
    assert vocabulary.tokens == (b"a", None, b" b", b"c", None, None)
    assert vocabulary.first_tokens == (b"a", None, b"b", b"c", None, None)
    assert vocabulary.eos_token_ids == (1, 5)


def test_a_narrower_model_loses_the_ids_beyond_it():
    vocabulary = Vocabulary.from_tokenizer(wrapped(), 3, [3, 1])
    assert vocabulary.first_tokens == (b"a", None, b"b")
    assert vocabulary.eos_token_ids == (1,)


@pytest.mark.parametrize(
    ("size", "eos_token_ids", "message"),
    [
        (1, None, "holds 1, which is outside"),
        (3, [1, 4], "holds 4, which is outside"),
        (None, [], "pass eos_token_ids"),
        (None, "</s>", "must be token ids"),
        *[(size, None, "positive integer") for size in (0, True, 4.0, "4")],
    ],
)
def test_bad_arguments_are_refused(size, eos_token_ids, message):
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.from_tokenizer(wrapped(), size, eos_token_ids)

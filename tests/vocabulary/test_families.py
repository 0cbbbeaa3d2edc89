"""Real tokenizers of every family, judged by their own `encode` and `decode`."""

import copy
import functools
import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from types import SimpleNamespace

import jsonschema
import pytest
import sentencepiece
import transformers
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

import guided
from driving import masks_accept, random_walk
from guided.errors import VocabularyError
from guided.vocabulary.tokenizers import find_source
from models import FLAN_T5, GPT2, SMOLLM, load_llama3_encoding, load_tokenizer

BERT = "google-bert/bert-base-uncased"
MISTRAL_DATA = resources.files("mistral_common") / "data"
PIECES_V1 = str(MISTRAL_DATA / "tokenizer.model.v1")
PIECES_V3 = str(MISTRAL_DATA / "mistral_instruct_tokenizer_240323.model.v3")


@dataclass
class Family:
    tokenizer: object
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]
    eos_token_id: int | None = None

    @property
    def vocabulary(self):
        return guided.Vocabulary.from_tokenizer(self.tokenizer, eos_token_ids=self.eos_token_id)


def hugging_face(tokenizer, eos_token_id=None):
    encode = functools.partial(tokenizer.encode, add_special_tokens=False)
    decode = functools.partial(
        tokenizer.decode, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    return Family(tokenizer, encode, decode, eos_token_id)


def plain(tokenizer, eos_token_id=None):
    return Family(tokenizer, tokenizer.encode, tokenizer.decode, eos_token_id)


def mistral(tokenizer):
    inner = tokenizer.instruct_tokenizer.tokenizer
    return Family(tokenizer, functools.partial(inner.encode, bos=False, eos=False), inner.decode)


def llama4():
    from llama_models.llama4.tokenizer import Tokenizer

    tokenizer = Tokenizer(resources.files("llama_models") / "llama4" / "tokenizer.model")
    return Family(tokenizer, tokenizer.model.encode, tokenizer.model.decode)


def mistral_backed():
    from transformers.tokenization_mistral_common import MistralCommonBackend

    return hugging_face(MistralCommonBackend(PIECES_V3))


def sentencepiece_backed():
    return hugging_face(transformers.BertGenerationTokenizer(PIECES_V1))


def fast_with_byte_fallback():
    """Mistral's pieces behind the decoder that Llama 2 and its kin are published with."""
    from tokenizers import Tokenizer, decoders, models, normalizers

    pieces = family("sentencepiece").tokenizer
    scores = [(pieces.id_to_piece(i), -1.0) for i in range(pieces.get_piece_size())]
    backend = Tokenizer(models.Unigram(scores, unk_id=0, byte_fallback=True))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return hugging_face(
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend, bos_token="<s>", eos_token="</s>"
        )
    )


LOADERS = {
    "smollm": lambda: hugging_face(load_tokenizer(SMOLLM)),
    "gpt2": lambda: hugging_face(load_tokenizer(GPT2)),
    "t5": lambda: hugging_face(load_tokenizer(FLAN_T5)),
    "bert": lambda: hugging_face(load_tokenizer(BERT), load_tokenizer(BERT).sep_token_id),
    "llama3": lambda: plain(load_llama3_encoding(), 128_009),
    "llama4": llama4,
    "sentencepiece": lambda: plain(sentencepiece.SentencePieceProcessor(PIECES_V1)),
    "mistral": lambda: mistral(MistralTokenizer.v3()),
    "tekken": lambda: mistral(MistralTokenizer.v3(is_tekken=True)),
    "mistral-backed": mistral_backed,
    "sentencepiece-backed": sentencepiece_backed,
    "fast-byte-fallback": fast_with_byte_fallback,
    "byt5": lambda: hugging_face(transformers.ByT5Tokenizer()),
}
# These cannot write every text, or do not decode every text that they encode.
LOSSY = {"t5", "bert", "sentencepiece-backed"}

PATTERNS = [
    r"[a-z]{2,8}( [a-z]{1,8}){1,3}",
    r" {0,2}(yes|no), \d{1,3}\.",
    r"[^ ]{1,6} [é道a]{1,3}",
]
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 12}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}


@functools.cache
def family(name):
    return LOADERS[name]()


@pytest.fixture(scope="module", autouse=True)
def _free_the_tokenizers():
    yield
    family.cache_clear()


def walks(name, constraint, count):
    rng, chosen = random.Random(0), family(name)
    return [chosen.decode(random_walk(constraint, chosen.vocabulary, rng)) for _ in range(count)]


def accepts(name, constraint, text):
    chosen = family(name)
    index = guided.compile(constraint, chosen.vocabulary)
    return masks_accept(index, chosen.vocabulary, chosen.encode(text))


@pytest.mark.parametrize("name", LOADERS)
def test_random_walks_decode_to_matches(name):
    for pattern in PATTERNS:
        for text in walks(name, guided.Regex(pattern), 12):
            assert re.fullmatch(pattern, text)


@pytest.mark.parametrize("name", [name for name in LOADERS if name != "t5"])
def test_random_walks_decode_to_valid_json(name):
    for text in walks(name, guided.JsonSchema(SCHEMA), 6):
        assert jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(text)), text


@pytest.mark.parametrize("name", LOADERS)
def test_texts_are_accepted_as_encoded(name):
    texts = ["yes", "hello world", "42 unbelievably odd words, really.", "zyzzyva"]
    if name not in LOSSY:
        texts += [" one space", "  two", "\nnaïve\t日本語 🦙\r\n", "🦙", "end "]
    for text in texts:
        assert accepts(name, guided.Choice(texts), text), text
    assert not accepts(name, guided.Choice(texts), "hello")


@pytest.mark.parametrize("name", [name for name in LOADERS if name not in LOSSY])
def test_json_is_accepted_as_encoded(name):
    for indent in (None, 2):
        text = json.dumps({"name": 'Zoë "🦙"', "age": -12}, ensure_ascii=False, indent=indent)
        assert accepts(name, guided.JsonSchema(SCHEMA), text)


@pytest.mark.parametrize("name", LOADERS)
def test_tokens_add_up_to_what_decode_gives(name):
    chosen, rng = family(name), random.Random(0)
    vocabulary = chosen.vocabulary
    later, first = vocabulary.tokens, vocabulary.first_tokens or vocabulary.tokens
    whole = [
        i for i, text in enumerate(later) if text and "\ufffd" not in text.decode(errors="replace")
    ]
    spaces = [i for i in whole if later[i].isspace()] or whole
    last = chosen.encode("end")[-1]
    for _ in range(500):
        tokens = [*(rng.choice(rng.choice([whole, spaces])) for _ in range(3)), last]
        texts, table = [], first
        for token in tokens:
            texts.append(table[token])
            if texts[-1] or not vocabulary.strips_until_text:
                table = later
        if None not in texts and texts.count(b"") < 2:
            assert b"".join(texts).decode() == chosen.decode(tokens), tokens


@pytest.mark.parametrize("name", LOADERS)
def test_special_tokens_are_never_text(name):
    chosen = family(name)
    known = {"llama3": [128_000], "llama4": [200_000], "mistral": [0, 1, 3], "tekken": range(1000)}
    special = getattr(chosen.tokenizer, "all_special_ids", None) or known.get(name, [0, 1, 2])
    assert {chosen.vocabulary.tokens[token_id] for token_id in special} == {None}
    assert chosen.vocabulary is chosen.vocabulary


def test_t5_cannot_write_an_object():
    with pytest.raises(VocabularyError, match=r"\{"):
        guided.compile(guided.JsonSchema(SCHEMA), family("t5").vocabulary)


@pytest.mark.parametrize("name", ["gpt2", "byt5", "mistral-backed", "sentencepiece"])
def test_processors_share_the_vocabulary_of_their_tokenizer(name):
    processor = SimpleNamespace(tokenizer=family(name).tokenizer, image_processor=object())
    assert guided.Vocabulary.from_tokenizer(processor) is family(name).vocabulary


def test_a_copy_with_cached_properties_is_read_as_vllm_makes_it():
    tokenizer = copy.copy(load_tokenizer(FLAN_T5))
    special = tokenizer.all_special_tokens
    tokenizer.__class__ = type("Cached", (type(tokenizer),), {"all_special_tokens": special})
    assert guided.Vocabulary.from_tokenizer(tokenizer).tokens == family("t5").vocabulary.tokens


def test_a_wrapper_that_looks_slow_is_read_through_what_it_holds():
    inner = family("tekken").tokenizer.instruct_tokenizer.tokenizer
    wrapper = SimpleNamespace(
        tokenizer=inner, eos_token_id=7, get_vocab=dict, convert_tokens_to_string="".join
    )
    source = find_source(wrapper)
    assert (source.tokenizer, source.eos_token_ids()) == (inner, 7)


@pytest.mark.parametrize(
    ("name", "special", "token_id"),
    [
        ("smollm", "<|im_start|>", 1),
        ("t5", "<extra_id_0>", 32_099),
        ("bert", "[MASK]", 103),
        ("llama3", "<|python_tag|>", 128_010),
        ("llama4", "<|begin_of_text|>", 200_000),
        ("sentencepiece", "<s>", 1),
        ("mistral", "[TOOL_CALLS]", 5),
        ("tekken", "[TOOL_CALLS]", 9),
        ("mistral-backed", "[TOOL_CALLS]", 5),
        ("sentencepiece-backed", "<s>", 1),
        ("fast-byte-fallback", "<s>", 1),
        ("byt5", "<extra_id_0>", 259),
    ],
)
def test_special_tokens_are_named(name, special, token_id):
    vocabulary = family(name).vocabulary
    assert vocabulary.special_tokens[special] == token_id
    assert {type(each) for each in vocabulary.special_tokens} == {str}
    assert masks_accept(guided.compile(guided.Token(special), vocabulary), vocabulary, [token_id])
    assert vocabulary.decode([token_id]) == special


@pytest.mark.parametrize("name", LOADERS)
def test_a_vocabulary_decodes_text_as_its_tokenizer_does(name):
    chosen = family(name)
    for text in ["yes, 12 times", " a b"]:
        token_ids = chosen.encode(text)
        assert chosen.vocabulary.decode(token_ids) == chosen.decode(token_ids)

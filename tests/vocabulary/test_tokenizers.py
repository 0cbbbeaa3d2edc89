import pytest
import tiktoken
from tokenizers import AddedToken, Tokenizer, decoders, normalizers, pre_tokenizers
from tokenizers.models import BPE

from guided.errors import VocabularyError
from guided.vocabulary.tokenizers import find_source, read_tokenizer
from models import GPT2, SMOLLM, load_llama3_encoding, load_tokenizer

TEXT = "naïve café\t日本語 🦙\r\n\x00\x7f\xa0\xad  {}"


def byte_level_tokenizer(vocabulary=None):
    if vocabulary is None:
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        vocabulary = {character: token_id for token_id, character in enumerate(alphabet)}
    tokenizer = Tokenizer(BPE(vocabulary, merges=[]))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


@pytest.mark.parametrize("name", [SMOLLM, GPT2])
def test_every_token_is_what_the_tokenizer_decodes(name):
    tokenizer = load_tokenizer(name)
    contents = read_tokenizer(tokenizer)
    ids = [[token_id] for token_id in range(len(tokenizer))]
    expected = tokenizer.backend_tokenizer.decode_batch(ids, skip_special_tokens=True)
    assert [(token or b"").decode(errors="replace") for token in contents.tokens] == expected
    assert find_source(tokenizer).eos_token_ids() == tokenizer.eos_token_id
    assert contents.tokens[tokenizer.eos_token_id] is None


def test_parts_of_characters_join_up():
    tokenizer = load_tokenizer(GPT2)
    tokens = read_tokenizer(tokenizer).tokens
    assert b"".join(tokens[token_id] for token_id in tokenizer.encode(TEXT)) == TEXT.encode()


def test_the_alphabet_spells_every_byte_once():
    contents = read_tokenizer(byte_level_tokenizer())
    assert sorted(contents.tokens) == [bytes([byte]) for byte in range(256)]
    assert contents.first_tokens is None


@pytest.mark.parametrize(
    "text", ["<tool>", "two words", "\n\n", "Ġx", "Ġ x", "café", "é é", "日本"]
)
@pytest.mark.parametrize("normalized", [False, True])
def test_added_tokens_are_what_the_decoder_gives(text, normalized):
    tokenizer = byte_level_tokenizer()
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.add_tokens([AddedToken(text, normalized=normalized)])
    assert read_tokenizer(tokenizer).tokens[256].decode(errors="replace") == tokenizer.decode([256])


def test_special_tokens_and_unused_ids_are_not_text():
    tokenizer = byte_level_tokenizer({"a": 0, "<s>": 1, "Ġb": 4})
    tokenizer.add_special_tokens(["<s>"])
    assert read_tokenizer(tokenizer).tokens == [b"a", None, None, None, b" b"]


def test_a_sequence_of_only_the_byte_level_decoder_is_read():
    tokenizer = byte_level_tokenizer({"Ġa": 0})
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel()])
    assert read_tokenizer(tokenizer).tokens == [b" a"]


def test_llama3():
    encoding = load_llama3_encoding()
    tokens = read_tokenizer(encoding).tokens
    assert len(tokens) == 128_256
    assert None not in tokens[:128_000]
    assert set(tokens[128_000:]) == {None}
    assert b"".join(tokens[token_id] for token_id in encoding.encode(TEXT)) == TEXT.encode()


@pytest.mark.parametrize(("special", "eos_token_ids"), [("<|endoftext|>", 3), ("<|x|>", ())])
def test_tiktoken_gaps_and_end_token(special, eos_token_ids):
    encoding = tiktoken.Encoding(
        "tiny", pat_str=".", mergeable_ranks={b"a": 0, b"\xff": 1}, special_tokens={special: 3}
    )
    contents = read_tokenizer(encoding)
    assert contents.tokens == [b"a", b"\xff", None, None]
    assert find_source(encoding).eos_token_ids() == eos_token_ids


@pytest.mark.parametrize("not_a_tokenizer", ["gpt2", None, {"a": 0}])
def test_other_objects_are_refused(not_a_tokenizer):
    with pytest.raises(VocabularyError, match=f"of type {type(not_a_tokenizer).__name__}"):
        read_tokenizer(not_a_tokenizer)

"""Tokenizers whose way of decoding has to be found out by trying it."""

import io

import pytest
import sentencepiece
from tokenizers import pre_tokenizers
from transformers import ByT5Tokenizer, PreTrainedTokenizer

import guided
from guided.errors import VocabularyError
from guided.vocabulary.bytes import decode_byte_level
from guided.vocabulary.tokenizers import read_tokenizer


class Slow(PreTrainedTokenizer):
    def __init__(self, spellings, join):
        self.spellings, self.join = spellings, join
        super().__init__()

    @property
    def vocab_size(self):
        return len(self.spellings)

    def get_vocab(self):
        return {spelling: token_id for token_id, spelling in enumerate(self.spellings)}

    def _convert_id_to_token(self, index):
        return self.spellings[index]

    def convert_tokens_to_string(self, tokens):
        return self.join(tokens)


def test_slow_wordpiece():
    tokenizer = Slow(["a", "##b", "c"], lambda tokens: " ".join(tokens).replace(" ##", "").strip())
    contents = read_tokenizer(tokenizer)
    assert contents.tokens == [b" a", b"b", b" c"]
    assert contents.first_tokens == [b"a", b"##b", b"c"]


def test_slow_byte_level():
    def join(tokens):
        return decode_byte_level("".join(tokens)).decode(errors="replace")

    tokens = read_tokenizer(Slow([*pre_tokenizers.ByteLevel.alphabet(), "ĠÃ"], join)).tokens
    assert sorted(tokens[:256]) == [bytes([byte]) for byte in range(256)]
    assert tokens[256] == b" \xc3"


def test_slow_with_tokens_spelt_in_bytes():
    spellings = [b"a", b" b", b"\xc3"]
    tokenizer = Slow(spellings, lambda tokens: b"".join(tokens).decode(errors="replace"))
    assert read_tokenizer(tokenizer).tokens == spellings


@pytest.mark.parametrize(
    ("spellings", "join"),
    [
        (["a", "b@@", "c@@"], lambda tokens: " ".join(tokens).replace("@@ ", "")),
        (["a", "b</w>", "c</w>"], lambda tokens: "".join(tokens).replace("</w>", " ").strip()),
        (["a", "b", "c"], lambda tokens: "".join(tokens).replace("bc", "x")),
    ],
)
def test_slow_decoders_that_look_across_tokens_are_refused(spellings, join):
    with pytest.raises(VocabularyError, match="one token at a time"):
        read_tokenizer(Slow(spellings, join))


def test_a_token_added_to_a_slow_tokenizer_is_what_decode_gives():
    tokenizer = ByT5Tokenizer()
    size = guided.Vocabulary.from_tokenizer(tokenizer).size
    tokenizer.add_tokens(["<tool>"])
    tokens = guided.Vocabulary.from_tokenizer(tokenizer).tokens
    ids = [100, size, 101]
    assert b"".join(tokens[token_id] for token_id in ids).decode() == tokenizer.decode(ids)


@pytest.mark.parametrize("adds_prefix", [False, True])
@pytest.mark.parametrize("removes_spaces", [False, True])
def test_sentencepiece_settings_decide_what_is_stripped(adds_prefix, removes_spaces):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["ab ab ba ab b a"] * 9),
        model_writer=model,
        model_type="bpe",
        vocab_size=9,
        add_dummy_prefix=adds_prefix,
        remove_extra_whitespaces=removes_spaces,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    vocabulary = guided.Vocabulary.from_tokenizer(processor)
    assert vocabulary.strips_until_text == removes_spaces
    assert (vocabulary.first_tokens is not None) == (adds_prefix or removes_spaces)
    tokens = processor.piece_to_id(["▁", "▁ab"])
    matcher = guided.compile(guided.Choice([processor.decode(tokens)]), vocabulary).matcher()
    assert all(map(matcher.advance, [*tokens, processor.eos_id()]))


def test_an_empty_sentencepiece_processor_is_refused():
    with pytest.raises(VocabularyError, match="no model loaded"):
        read_tokenizer(sentencepiece.SentencePieceProcessor())

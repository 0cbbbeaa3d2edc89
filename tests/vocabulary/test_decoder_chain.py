import itertools

import pytest
from tokenizers import Regex, Tokenizer, decoders
from tokenizers.decoders import ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Strip, WordPiece
from tokenizers.models import BPE, Unigram, WordLevel

from guided.errors import VocabularyError
from guided.vocabulary.tokenizers import read_tokenizer

SPELLINGS = [
    *["a", "▁a", "▁", "▁▁", "a▁b", "▁▁b", " c ", "é", "Ġd", "##e", "##", "####"],
    *[".", "n't", "'s", "' x", "do not", "<0x20>", "<0x41>", "<0x0a>", "<0xZZ>"],
]
SPACES = Replace("▁", " ")


def tokenizer_with(steps, spellings=SPELLINGS):
    tokenizer = Tokenizer(BPE({spelling: i for i, spelling in enumerate(spellings)}, merges=[]))
    if steps is not None:
        tokenizer.decoder = decoders.Sequence(steps) if isinstance(steps, list) else steps
    return tokenizer


@pytest.mark.parametrize(
    "steps",
    [
        None,
        [],
        Fuse(),
        Metaspace(),
        Metaspace(prepend_scheme="first"),
        Metaspace(prepend_scheme="never"),
        WordPiece(),
        WordPiece(prefix="▁", cleanup=False),
        Strip(" ", 1, 0),
        Strip("c", 0, 1),
        Replace(Regex(r"\p{L}$"), "!"),
        [SPACES, ByteFallback(), Fuse()],
        [SPACES, ByteFallback(), Fuse(), Strip(" ", 1)],
        [decoders.Sequence([Metaspace(), ByteFallback()]), Fuse()],
        [Fuse(), SPACES, Strip(" ", 1)],
        [Replace(Regex("▁+"), " "), Fuse()],
        [ByteLevel(), Strip(" ", 1), Replace("a", "bb")],
    ],
    ids=str,
)
def test_tokens_add_up_to_what_the_decoder_gives(steps):
    tokenizer = tokenizer_with(steps)
    contents = read_tokenizer(tokenizer)
    later, first = contents.tokens, contents.first_tokens or contents.tokens
    ids = [token_id for token_id, text in enumerate(later) if text]
    assert len(ids) >= len(SPELLINGS) - 1
    for head, *rest in itertools.product(ids, repeat=3):
        text = b"".join([first[head], *(later[token_id] for token_id in rest)])
        assert text.decode(errors="replace") == tokenizer.decode([head, *rest])


class Reverser:
    def decode_chain(self, tokens):
        return tokens[::-1]


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        (decoders.BPEDecoder(), "its BPEDecoder step"),
        (decoders.CTC(), "its CTC step"),
        ([Fuse(), Strip(" ", 0, 1)], r"Fuse \+ Strip: what its Strip step"),
        ([Fuse(), Strip(" ", 2)], "its Strip step"),
        ([Metaspace(), Fuse(), Strip(" ", 1)], "its Strip step"),
        ([Fuse(), Replace("ab", "c")], "its Replace step"),
        ([ByteFallback(), SPACES], "its Replace step"),
        ([Fuse(), ByteFallback()], "its ByteFallback step"),
        ([ByteLevel(), WordPiece()], "its WordPiece step"),
        (decoders.Decoder.custom(Reverser()), "custom Python code"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_decoders_that_look_across_tokens_are_refused(steps, named):
    with pytest.raises(VocabularyError, match=named):
        read_tokenizer(tokenizer_with(steps))


@pytest.mark.parametrize(
    "model",
    [
        BPE({"a": 0, "?": 1}, merges=[], unk_token="?"),
        WordLevel({"a": 0, "?": 1}, unk_token="?"),
        Unigram([("a", 0.0), ("?", 0.0)], unk_id=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_unknown_token_is_not_text(model):
    contents = read_tokenizer(Tokenizer(model))
    assert (contents.first_tokens, contents.tokens) == ([b"a", None], [b" a", None])

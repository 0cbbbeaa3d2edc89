"""llguidance and XGrammar judge their own dialects, whole mask for whole mask."""

import functools
import random

import numpy as np
import pytest

import guided
from budgets import budgeted_walk, needed
from random_grammars import (
    ALL,
    END,
    OTHER_BYTES,
    TOKENS,
    VOCABULARY,
    llguidance_grammar,
    short_texts,
    walk_beside,
    xgrammar_grammar,
)

SEEDS = range(60)
peer = pytest.importorskip


class Tokenizer:
    eos_token_id, bos_token_id, special_token_ids = END, None, (END,)
    tokens = (*TOKENS, *OTHER_BYTES, b"\xff<end>")

    def __call__(self, text):
        return [self.tokens.index(bytes([byte])) for byte in text]


@functools.cache
def llguidance_tokenizer():
    return peer("llguidance").LLTokenizer(peer("llguidance").TokenizerWrapper(Tokenizer()))


def llguidance_matcher(source):
    source = '%llguidance {"no_forcing": true}\n' + source
    matcher = peer("llguidance").LLMatcher(llguidance_tokenizer(), source, log_level=0)
    assert not matcher.is_error(), matcher.get_error()

    def mask():
        return {token for token, bias in enumerate(matcher.compute_logit_bias()) if bias}

    return mask, matcher.consume_token


@functools.cache
def xgrammar_compiler():
    info = peer("xgrammar").TokenizerInfo([*TOKENS, *OTHER_BYTES, b"</s>"], stop_token_ids=[END])
    return peer("xgrammar").GrammarCompiler(info, max_threads=1)


def xgrammar_matcher(source):
    matcher = peer("xgrammar").GrammarMatcher(xgrammar_compiler().compile_grammar(source))
    bitmask = peer("xgrammar").allocate_token_bitmask(1, END + 1)

    def mask():
        matcher.fill_next_token_bitmask(bitmask)
        bits = np.unpackbits(bitmask.numpy().view(np.uint8), bitorder="little")
        return set(bits.nonzero()[0].tolist())

    def taken():
        return {token for token in range(END + 1) if matcher.fork().accept_token(token)}

    # Its masks run past the end of a lazy rule, and hold tokens that it then refuses.
    return taken if "[lazy]" in source else mask, matcher.accept_token


def compiled(piece, syntax):
    try:
        return guided.compile(guided.Grammar(piece.source, syntax), VOCABULARY)
    except guided.ConstraintError as error:
        assert "matches nothing" in str(error) and not piece.texts
        return None


def takes(matcher, data):
    _, advance = matcher
    return all(map(advance, [*Tokenizer()(data), END]))


def check_budget(index, piece, rng):
    """A walk's text, if it is too long or too strange for the sets to judge."""
    tokens = budgeted_walk(index, VOCABULARY, needed(index) + 1, rng)
    if (text := VOCABULARY.decode(tokens)) in ALL:
        assert text in piece.texts, (piece.source, text)
        return None
    return text


@pytest.mark.parametrize("seed", SEEDS)
def test_llguidance_allows_nothing_more(seed):
    """Its lexer never goes back, so it loses some texts. The sets show that guided adds none."""
    rng = random.Random(seed)
    piece, has_lazy = llguidance_grammar(rng)
    if (index := compiled(piece, "llguidance")) is None:
        return
    ours = short_texts(index)
    assert ours <= piece.texts if has_lazy else ours == piece.texts, piece.source
    for text in piece.texts - ours:
        assert not takes(llguidance_matcher(piece.source), text.encode()), (piece.source, text)
    check_budget(index, piece, rng)
    for _ in range(5):
        for text, ours, theirs in walk_beside(index, *llguidance_matcher(piece.source), rng):
            assert theirs <= ours, (piece.source, text)


@pytest.mark.parametrize("seed", SEEDS)
def test_xgrammar_has_the_same_masks(seed):
    rng = random.Random(seed)
    piece = xgrammar_grammar(rng)
    index = compiled(piece, "gbnf")
    assert short_texts(index) == piece.texts, piece.source
    if (text := check_budget(index, piece, rng)) and "[lazy]" not in piece.source:
        assert takes(xgrammar_matcher(piece.source), text.encode()), (piece.source, text)
    for _ in range(5):
        for text, ours, theirs in walk_beside(index, *xgrammar_matcher(piece.source), rng):
            # It loses a lazy rule's match where one that began earlier has ended.
            assert theirs <= ours if "[lazy]" in piece.source else theirs == ours, text


@pytest.mark.parametrize(
    ("source", "make_matcher"),
    [
        ('start: free "c"\nfree[max_tokens=3]: /[ab]*/', llguidance_matcher),
        ('start: free "c" | TEXT\nfree[lazy]: /[a-c]*ab/\nTEXT: /[a-c]*/', llguidance_matcher),
        ('start: "a" "b" "c"\n%ignore "cc"', llguidance_matcher),
        ('root ::= free "c"\nfree[max_tokens=3] ::= [ab]*', xgrammar_matcher),
        ('root ::= free "c"\nfree[max_tokens=2] ::= "a" free "b" | "ab"', xgrammar_matcher),
        ('root ::= word "c"\nword ::= [ab]+ (= "c")', xgrammar_matcher),
        ("root ::= TokenTagDispatch((0, b), excludes=(2,))\nb ::= Token(1)", xgrammar_matcher),
    ],
)
def test_caps_winners_and_hints(source, make_matcher):
    index, rng = guided.compile(guided.Grammar(source), VOCABULARY), random.Random(0)
    if "%ignore" in source:
        index = guided.compile(guided.Grammar(source, "llguidance"), VOCABULARY)
    for _ in range(30):
        for text, ours, theirs in walk_beside(index, *make_matcher(source), rng):
            assert theirs <= ours if "%ignore" in source else theirs == ours, text

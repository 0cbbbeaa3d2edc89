"""Vocabularies, and ways to drive a matcher through its masks."""

import functools
import math
import random

import numpy as np
from llama_models.llama3.tokenizer import Tokenizer

import guided
from guided.fsm.mask.plain import plain_mask
from reference import Reference

# Tokens that run across lexemes and through characters, as few real ones do but any may.
AWKWARD_TOKENS = [
    *rb"""{" {"a {"a" {"a": {"": {} [] [[ ]] }} }] ]} [{ [{" },{" "} "] "," ",\n ": ":" ":{" ":[
    "" """.split(),
    *rb"""a" b" a": ab" ab": c":1,"c" c":1,"c":2 c":1,"d": ":1,"a ,"a": ,"b ,"c" "a" "a", "b"]
    \n \" \\ \\" \u \u00 \u0061 \u0061" 61" \ud83e \ud83e\udd8a dd8a" aa ab ba abc aaaa bbbbbbb
    10 00 12 100 -1 .5 1. 1e 0, 1, 1,1 1] 1} 0}, 1,2,3 true, tr ue false} null nul l]""".split(),
    *[b' "', b'": ', b'": "', b", ", b', "', b'", "', b"\n  ", b",\n", b'\n"', b"\n}", b"  "],
    *[text.encode() for text in ["é", 'é"', "éé", "道", "🦊", 'a🦊"', " a"]],
    *[b"a\xc3", b"\xa9a", b'\xa9"', b"\xf0\x9f", b'\xa6\x8a",'],
    *[b"a", b'"', b'a"'],  # second ids for the same bytes
]


@functools.cache
def small_vocabulary():
    tokens = [*(bytes([byte]) for byte in range(256)), *AWKWARD_TOKENS, None, None]
    return guided.Vocabulary(tokens, eos_token_ids=[len(tokens) - 1])


@functools.cache
def llama3():
    """The encoding and its vocabulary."""
    encoding = Tokenizer.get_instance().model
    tokens = [
        None if encoding.is_special_token(token) else encoding.decode_single_token_bytes(token)
        for token in range(encoding.n_vocab)
    ]
    return encoding, guided.Vocabulary(tokens, [encoding.encode_single_token("<|eot_id|>")])


def allowed_array(matcher, vocabulary):
    bitmask = guided.allocate_bitmask(1, vocabulary.size)
    matcher.fill_bitmask(bitmask, 0)
    return np.unpackbits(bitmask.view(np.uint8), bitorder="little").nonzero()[0]


def allowed(matcher, vocabulary):
    return set(allowed_array(matcher, vocabulary).tolist())


def masks_accept(index, vocabulary, tokens):
    """Whether the masks let `tokens` and then the end through. `advance` must agree with them."""
    matcher = index.matcher()
    bitmask = guided.allocate_bitmask(1, vocabulary.size)
    for token in [*tokens, vocabulary.eos_token_ids[0]]:
        matcher.fill_bitmask(bitmask, 0)
        in_mask = bool(int(bitmask[0, token >> 5]) >> (token & 31) & 1)
        assert matcher.advance(token) == in_mask
        if not in_mask:
            return False
    return matcher.is_finished


def random_tokenisation(text, rng):
    """Tokens of the small vocabulary that spell `text`."""
    data, tokens = text.encode(), []
    while data:
        longer = [256 + n for n, token in enumerate(AWKWARD_TOKENS) if data.startswith(token)]
        tokens.append(rng.choice([data[0], *longer, *longer]))
        data = data[len(small_vocabulary().tokens[tokens[-1]]) :]
    return tokens


def accepts(constraint, text):
    """The verdict on `text`, which must be the same in several tokenisations."""
    vocabulary, rng = small_vocabulary(), random.Random(0)
    index = guided.compile(constraint, vocabulary)
    spellings = [text.encode(), random_tokenisation(text, rng), random_tokenisation(text, rng)]
    (verdict,) = {masks_accept(index, vocabulary, tokens) for tokens in spellings}
    return verdict


def advances_over(constraint, text):
    """The verdict on `text` without masks, which cost far more where many alternatives are open."""
    matcher = _latest_index(constraint).matcher()
    return all(map(matcher.advance, text.encode())) and matcher.can_end


@functools.lru_cache(maxsize=1)
def _latest_index(constraint):
    return guided.compile(constraint, small_vocabulary())


def random_walk(constraint, vocabulary, rng, steps=300, against_reference=False):
    """The tokens of a whole text. The walk roams for `steps` tokens at most, and then must end."""
    index = guided.compile(constraint, vocabulary)
    matcher = index.matcher()
    reference = Reference(constraint, vocabulary) if against_reference else None
    long_tokens, closers = _token_kinds(vocabulary)
    tokens = []
    for step in range(steps):
        choices = allowed_array(matcher, vocabulary)
        assert len(choices), f"dead end after {text_of(tokens, vocabulary)!r}"
        if reference:
            assert set(choices.tolist()) == reference.allowed(), text_of(tokens, vocabulary)
            plain = plain_mask(vocabulary.table.scanner.trie, matcher._state.threads)
            assert plain == set(choices.tolist()).difference(vocabulary.eos_token_ids)
        if matcher.can_end and rng.random() < 0.3:
            return tokens
        # Uniform choices would hardly ever leave a string.
        kind = closers if rng.random() < 0.2 + step / steps else rng.choice([long_tokens, None])
        preferred = choices if kind is None else choices[kind[choices]]
        token = int(rng.choice(preferred if len(preferred) else choices))
        assert matcher.advance(token)
        if matcher.is_finished:
            return tokens
        tokens.append(token)
        if reference:
            reference.advance(token)
    return tokens + ending(index, vocabulary, tokens)


def ending(index, vocabulary, tokens):
    """Tokens that finish `tokens`. A budget finds the way, and the masks must allow it."""
    matcher, rest = index.matcher(), []
    assert all(map(matcher.advance, tokens))
    # A walk under the budget itself would be several times as slow.
    way = index.matcher(max_tokens=10**6)._filter.completion(matcher._state)
    assert way.count < math.inf, f"no way to end after {vocabulary.decode(tokens)!r}"
    while not matcher.can_end:
        where = f"dead end after {vocabulary.decode(tokens + rest)!r}"
        assert way.count and way.token in allowed_array(matcher, vocabulary), where
        assert matcher.advance(way.token), where
        rest.append(way.token)
        way = way.after
    assert vocabulary.eos_token_ids[0] in allowed_array(matcher, vocabulary)
    return rest


def text_of(tokens, vocabulary):
    return b"".join(vocabulary.tokens[token] for token in tokens)


@functools.cache
def _token_kinds(vocabulary):
    texts = [text or b"" for text in vocabulary.tokens]
    long_tokens = np.array([len(text) > 1 for text in texts])
    return long_tokens, np.array([text[-1:] in (b'"', b"]", b"}") for text in texts])

"""Generated patterns, through real masks on a small byte-level vocabulary."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import guided
from driving import ending, text_of
from random_patterns import ALPHABET, all_texts, compile_as_guided_reads, random_pattern

# Besides single bytes: whole words, and tokens that begin or end inside é, É, 中 or 😀.
TOKENS = [
    *(bytes([byte]) for byte in range(256)),
    *(text.encode() for text in ["ab", "aa", "ba", "aab", " a", "b\n", "é", "éa", "É", "中", "😀"]),
    *[b"a\xc3", b"\xa9a", b"\xa9\xc3", b"\x89b", b"\xe4\xb8", b"\xad ", b"\xf0\x9f", b"\x98\x80a"],
]
END = len(TOKENS)
VOCABULARY = guided.Vocabulary([*TOKENS, None], eos_token_ids=[END])
TEXTS = all_texts(ALPHABET, 2) + all_texts("abé", 3) + ["É", "Éb", "中 ", "😀a"]
RANDOMS = st.randoms(use_true_random=True)


def compiled(pattern):
    oracle = compile_as_guided_reads(pattern)
    try:
        return guided.compile(guided.Regex(pattern), VOCABULARY), oracle
    except guided.GuidedError as error:
        if "would rather be empty" not in str(error):
            assert "matches no text" in str(error)
            assert not any(map(oracle.fullmatch, TEXTS))
        assume(False)


def allowed(matcher):
    bitmask = np.zeros((1, END // 32 + 1), np.int32)
    matcher.fill_bitmask(bitmask, 0)
    return np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little")).tolist()


def random_tokenisation(text, rng):
    data = text.encode()
    while data:
        longer = [token for token in range(256, END) if data.startswith(TOKENS[token])]
        token = rng.choice([data[0], *longer, *longer])
        yield token
        data = data[len(TOKENS[token]) :]


def masks_accept(matcher, tokens):
    return all(token in allowed(matcher) and matcher.advance(token) for token in [*tokens, END])


def random_walk(index, rng, steps):
    """The text of a walk that roams for `steps` tokens at most, and then must end."""
    matcher, tokens = index.matcher(), []
    for _ in range(steps):
        choices = allowed(matcher)
        assert choices, f"dead end after {text_of(tokens, VOCABULARY)!r}"
        if choices == [END] or (END in choices and rng.random() < 0.3):
            return text_of(tokens, VOCABULARY).decode()
        # Uniform choices would nearly always be characters that no pattern names.
        familiar = [t for t in choices if 256 <= t < END or (t < 128 and chr(t) in ALPHABET)]
        token = rng.choice(rng.choice([familiar, []]) or [t for t in choices if t != END])
        assert matcher.advance(token)
        tokens.append(token)
    return text_of(tokens + ending(index, VOCABULARY, tokens), VOCABULARY).decode()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(RANDOMS.map(lambda rng: random_pattern(rng, depth=2)), RANDOMS)
def test_masks_accept_exactly_the_matching_texts_in_any_tokenisation(pattern, rng):
    index, oracle = compiled(pattern)
    accepted = [t for t in TEXTS if masks_accept(index.matcher(), random_tokenisation(t, rng))]
    assert accepted == [text for text in TEXTS if oracle.fullmatch(text)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(RANDOMS.map(lambda rng: random_pattern(rng, depth=2)), RANDOMS)
def test_random_walks_meet_no_dead_end_and_end_in_a_match(pattern, rng):
    index, oracle = compiled(pattern)
    for _ in range(4):
        assert oracle.fullmatch(random_walk(index, rng, steps=16))

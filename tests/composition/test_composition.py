import itertools
import pickle
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import guided
from driving import accepts, allowed, masks_accept, random_walk, small_vocabulary
from guided import Either, FreeText, JsonSchema, Marker, Regex, Repeat, Sequence, Token, Until

THINK, CALL, WORD, END = range(256, 260)
TEXTS = ["".join(t) for n in range(5) for t in itertools.product("ab,", repeat=n)]


def vocabulary(missing=b""):
    tokens = [*(None if n in missing else bytes([n]) for n in range(256)), None, None, b"ab", None]
    special = {"</think>": THINK, "<call>": CALL, "</s>": END}
    return guided.Vocabulary(tokens, [END], special_tokens=special)


def passes(constraint, *pieces, missing=b""):
    words = vocabulary(missing)
    tokens = [t for piece in pieces for t in ([piece] if isinstance(piece, int) else piece)]
    return masks_accept(guided.compile(constraint, words), words, tokens)


def random_composite(rng, depth):
    """A constraint, and a pattern for the same language."""
    kind = rng.choice(["sequence", "either", "repeat"] if depth else ["text", "regex", "free"])
    if kind == "text":
        return (text := rng.choice(["", "a", "ab", ","])), text
    if kind == "regex":
        return Regex(pattern := rng.choice(["a*", "b?", "[ab]", "a|b,"])), f"(?:{pattern})"
    if kind == "free":
        return rng.choice([(FreeText(["ab"]), "(?:(?!ab).)*"), (Until("aa"), "(?:(?!aa).)*aa")])
    (a, first), (b, second) = (random_composite(rng, rng.randrange(depth)) for _ in range(2))
    if kind == "sequence":
        return Sequence(a, b), first + second
    if kind == "either":
        return Either(a, b), f"(?:{first}|{second})"
    least = rng.randint(0, 2)
    most = rng.choice([None, least + 1])
    if rng.random() < 0.5:
        return Repeat(a, least, most), f"(?:{first}){{{least},{most or ''}}}"
    later = f"(?:{second}{first}){{{max(least - 1, 0)},{most - 1 if most else ''}}}"
    return Repeat(a, least, most, b), f"(?:{first}{later})" + "?" * (least == 0)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=True))
def test_composites_match_what_re_matches(rng):
    constraint, pattern = random_composite(rng, 3)
    # A lookahead in `re` sees past the free text, so that is spelt out instead.
    pattern = pattern.replace("(?:(?!ab).)*", "(?:[b,]|a+,)*a*")
    index = guided.compile(constraint, small_vocabulary())
    accepted = [t for t in TEXTS if masks_accept(index, small_vocabulary(), t.encode())]
    assert accepted == [text for text in TEXTS if re.fullmatch(pattern, text)]
    random_walk(constraint, small_vocabulary(), rng, steps=5, against_reference=True)


@pytest.mark.parametrize("missing", [b"", b"z{"], ids=["all bytes", "gaps"])
@pytest.mark.parametrize("ending", [THINK, b"</think>"], ids=["one token", "several"])
def test_think_then_answer(ending, missing):
    constraint = pickle.loads(pickle.dumps(Until("</think>") + JsonSchema({"type": "integer"})))
    assert passes(constraint, b"1 </ 2", ending, b"12", missing=missing)
    assert not passes(constraint, b"hm", missing=missing)
    assert not passes(constraint, b"hm", ending, b"x", missing=missing)
    assert not passes(constraint, b"hm", ending, ending, b"1", missing=missing)
    assert not passes(constraint, CALL, ending, b"1", missing=missing)


def test_a_marker_mixes_text_and_special_tokens():
    marker = Marker("\n<call>x</think>")
    assert passes(marker, b"\n", CALL, b"x</think>")
    assert passes(marker, b"\n<call>x", THINK)
    assert not passes(marker, b"\n", THINK, b"x", THINK)
    assert passes(Until("</think>\n"), b"a", THINK, b"\n")


@pytest.mark.parametrize("delimiters", [("aa",), ("ab", "ba"), ("abc", "b"), ("aaaa", "ab")])
def test_until_ends_at_the_first_delimiter_in_any_tokenisation(delimiters):
    words = small_vocabulary()
    index = guided.compile(pickle.loads(pickle.dumps(Until(*delimiters))), words)
    pieces = [b"a", b"b", b"aa", b"ab", b"ba", b"abc", b"aaaa"]
    for chosen in itertools.product(pieces, repeat=3):
        text = b"".join(chosen).decode()
        expected = text.endswith(delimiters) and not any(each in text[:-1] for each in delimiters)
        assert masks_accept(index, words, map(words.tokens.index, chosen)) == expected, chosen


def test_a_token_is_taken_whole():
    assert passes("x" + Token("ab", CALL), b"x", WORD)
    assert not passes("x" + Token("ab", CALL), b"xab")
    words = vocabulary()
    matcher = guided.compile(Token("<call>", 97, negate=True), words).matcher()
    assert allowed(matcher, words) == set(range(259)) - {CALL, 97}


@pytest.mark.parametrize("token", ["<none>", 999])
def test_a_missing_token_is_named(token):
    with pytest.raises(guided.VocabularyError, match=re.escape(repr(token))):
        guided.compile("a" | Token(token), vocabulary())


def test_keys_are_still_read_in_a_round_that_may_be_empty():
    constraint = Repeat("" | JsonSchema({"type": "object"}))
    assert accepts(constraint, '{"c":1,"d":2}{"c":1}')
    assert not accepts(constraint, '{}{"c":1,"c":2}')
    random_walk(constraint, small_vocabulary(), random.Random(1), 40, against_reference=True)


def test_notes_are_gathered():
    part = JsonSchema({"format": "colour"})
    assert (part + "," + part).notes == part.notes != ()


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Regex("a") + 1, "not 1"),
        (Either, "needs an option"),
        (lambda: Repeat("a", 3, 2), "least <= most"),
        (lambda: Until(""), "not empty"),
        (lambda: Token(-1), "an id or a name"),
        (lambda: Sequence(*[Regex("a?")] * 200), "more than 100 deep"),
    ],
)
def test_bad_input_is_named(build, cause):
    with pytest.raises(guided.GuidedError, match=cause):
        build()

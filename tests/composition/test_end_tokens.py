"""An end-of-sequence token that a constraint names comes exactly where it completes the text."""

import itertools
import pickle
import random

import pytest

import guided
from budgets import needed
from driving import allowed
from guided import Either, Grammar, JsonSchema, Marker, Regex, Repeat, StructuralTag, Token, Until

MESSAGE, RETURN, CALL, PLAIN = range(256, 260)
ENDS = {RETURN, CALL, PLAIN}
NAMES = {"<|message|>": MESSAGE, "<|return|>": RETURN, "<|call|>": CALL}
INTEGER = {"type": "json_schema", "json_schema": {"type": "integer"}}


def make_vocabulary(missing=b"", strips=False):
    tokens = [*(None if n in missing else bytes([n]) for n in range(256)), *[None] * 4, b"xy"]
    first = [b"" if text == b" " else text for text in tokens] if strips else None
    return guided.Vocabulary(tokens, sorted(ENDS), special_tokens=NAMES, first_tokens=first)


WHOLE = make_vocabulary()
VOCABULARIES = pytest.mark.parametrize(
    "vocabulary",
    [WHOLE, make_vocabulary(missing=b"z|"), make_vocabulary(strips=True)],
    ids=["all bytes", "gaps", "first token"],
)


def tag(end, content=INTEGER):
    return {"type": "tag", "begin": "<|message|>", "content": content, "end": end}


HARMONY = StructuralTag(
    {
        "type": "tags_with_separator",
        "tags": [tag(["<|call|>", "<|return|>"])],
        "separator": ",",
        "at_least_one": True,
    }
)

# A constraint, the fewest tokens that come before its end, and the end tokens that may follow them.
ENDINGS = {
    "marker": (Marker("xy<|return|>"), [260], {RETURN}),
    "until": (Until("<|return|>", "<|call|>"), [], {RETURN, CALL}),
    "token": ("a" + Token("<|call|>"), [*b"a"], {CALL}),
    "token by id": ("a" + Token(PLAIN, MESSAGE), [*b"a"], {PLAIN}),
    "nothing else": (Token("<|call|>"), [], {CALL}),
    "optional text after": ("a" + Token(CALL) + Regex("b*"), [*b"a"], {CALL}),
    "repeat": (Repeat("a" + Token(CALL), 1, separator=","), [*b"a"], {CALL}),
    "tag": (StructuralTag(tag("<|call|>")), [MESSAGE, *b"1"], {CALL}),
    "tag of text": (StructuralTag(tag("<|return|>", {"type": "any_text"})), [MESSAGE], {RETURN}),
    "tag of tokens": (
        StructuralTag(tag({"type": "token", "token": "<|return|>"}, {"type": "any_tokens"})),
        [MESSAGE],
        {RETURN},
    ),
    "tags": (HARMONY, [MESSAGE, *b"1"], {RETURN, CALL}),
    "grammar": (Grammar('root ::= "(" root ")" | "a" <|call|>'), [*b"a"], {CALL}),
    "lark": (Grammar('start: "a"+ END', terminals={"END": Token(CALL)}), [*b"a"], {CALL}),
    "schema": (JsonSchema({"type": "object"}) + Marker("<|call|>"), [*b"{}"], {CALL}),
}


@VOCABULARIES
@pytest.mark.parametrize("budgeted", [False, True], ids=["free", "least budget"])
@pytest.mark.parametrize("name", ENDINGS)
def test_a_named_end_token_finishes_the_output(name, budgeted, vocabulary):
    constraint, tokens, ends = ENDINGS[name]
    index = guided.compile(constraint, vocabulary)
    assert needed(index) == len(tokens) + 1
    matcher = index.matcher(len(tokens) + 1 if budgeted else None)
    for token in tokens:
        assert not allowed(matcher, vocabulary) & ENDS
        assert matcher.advance(token)
    assert not matcher.can_end
    assert allowed(matcher, vocabulary) & ENDS == ends
    for token in ENDS:
        trial = matcher.fork()
        assert trial.advance(token) == trial.is_finished == (token in ends)
    assert matcher.advance(min(ends))
    assert allowed(matcher, vocabulary) == ENDS
    matcher.rollback()
    assert not matcher.is_finished and allowed(matcher, vocabulary) & ENDS == ends


@VOCABULARIES
@pytest.mark.parametrize("name", ENDINGS)
def test_every_walk_ends_within_its_budget(name, vocabulary):
    constraint, tokens, _ = ENDINGS[name]
    index, rng = guided.compile(constraint, vocabulary), random.Random(0)
    for spare in (0, 1, 2, 5, 14):
        matcher, free = index.matcher(len(tokens) + 1 + spare), index.matcher()
        while not matcher.is_finished:
            choices, unbudgeted = allowed(matcher, vocabulary), allowed(free, vocabulary)
            assert choices <= unbudgeted and choices & ENDS == unbudgeted & ENDS
            assert matcher.is_pressed == (choices != unbudgeted)
            token = rng.choice(sorted(choices - ENDS or choices))
            assert matcher.advance(token) and free.advance(token)
        assert matcher.token_count <= matcher.max_tokens


def random_language(rng, depth):
    """A constraint, the same in GBNF, and its texts as tuples of tokens."""
    kind = rng.choice(["sequence", "sequence", "either", "repeat"] if depth else ["text", "token"])
    if kind == "text":
        text = rng.choice(["", "a", "b"])
        return text, f'"{text}"', {tuple(text.encode())}
    if kind == "token":
        tokens = rng.sample([MESSAGE, RETURN, CALL], rng.choice([1, 1, 2]))
        return Token(*tokens), f"<[{','.join(map(str, tokens))}]>", {(each,) for each in tokens}
    (a, left, firsts), (b, right, seconds) = (
        random_language(rng, rng.randrange(depth)) for _ in range(2)
    )
    if kind == "either":
        return Either(a, b), f"({left} | {right})", firsts | seconds
    if kind == "sequence":
        texts = {first + second for first in firsts for second in seconds}
        return guided.Sequence(a, b), f"({left} {right})", texts
    least = rng.randint(0, 2)
    rounds = (itertools.product(firsts, repeat=count) for count in range(least, 3))
    texts = {sum(parts, ()) for parts in itertools.chain(*rounds)}
    return Repeat(a, least, 2), f"(({left}){{{least},2}})", texts


def outputs_of(matcher):
    """Every way through the masks."""
    if matcher.is_finished:
        return {()}
    choices = allowed(matcher, WHOLE)
    assert choices, "a dead end"
    found = set()
    for token in choices:
        fork = matcher.fork()
        assert fork.advance(token)
        found |= {(token, *rest) for rest in outputs_of(fork)}
    return found


def test_random_constraints_have_exactly_the_outputs_that_end_once():
    served = 0
    for seed in range(150):
        composite, gbnf, texts = random_language(random.Random(seed), 3)
        whole = {text for text in texts if not ENDS & set(text[:-1])}
        expected = {
            text if ENDS & set(text) else (*text, end) for text in whole for end in sorted(ENDS)
        }
        for constraint in (guided.Sequence(composite), Grammar(f"root ::= {gbnf}")):
            try:
                index = guided.compile(constraint, WHOLE)
            except guided.VocabularyError as error:
                assert "needs more after the token" in str(error)
                assert not whole if isinstance(constraint, Grammar) else whole != texts, gbnf
                continue
            served += 1
            assert outputs_of(index.matcher()) == expected, gbnf
            for budget in range(needed(index), 5):
                within = outputs_of(index.matcher(budget))
                assert within <= {output for output in expected if len(output) <= budget}, gbnf
    assert served > 200


@pytest.mark.parametrize("budget", [None, 12])
def test_a_marker_that_more_must_follow_is_only_spelt(budget):
    matcher = guided.compile(Marker("<|call|>") + "a", WHOLE).matcher(budget)
    assert allowed(matcher, WHOLE) == {ord("<")}
    assert all(map(matcher.advance, b"<|call|>a")) and matcher.can_end


def test_a_budget_counts_the_spelling_of_all_but_the_last_round():
    index = guided.compile(Repeat(Marker("<|call|>"), 3), WHOLE)
    assert needed(index) == 2 * len("<|call|>") + 1
    assert outputs_of(index.matcher(needed(index))) == {(*b"<|call|>" * 2, CALL)}


@pytest.mark.parametrize(
    "constraint",
    [
        "a" + Token("<|call|>") + "b",
        "a" | Token("<|call|>") + Token("<|return|>"),
        Repeat(Token("<|call|>"), 2),
        Repeat("a", 0, 3, separator=Token("<|call|>")),
        Grammar('root ::= "a" <|call|>') + "b",
        Grammar('root ::= "a" <|call|> "b"'),
    ],
    ids=repr,
)
def test_more_after_an_end_token_is_refused(constraint):
    with pytest.raises(guided.VocabularyError, match=r"more after the token '<\|call\|>', which"):
        guided.compile(constraint, WHOLE)


@pytest.mark.parametrize("name", ["token", "repeat", "tag of tokens", "tags"])
def test_no_search_is_needed_outside_a_grammar(name):
    assert guided.compile(ENDINGS[name][0], WHOLE).dfa.pruner is None


def test_a_negated_token_is_never_an_end():
    matcher = guided.compile(Token("<|call|>", negate=True), WHOLE).matcher()
    assert not allowed(matcher, WHOLE) & ENDS


def test_a_finished_matcher_pickles():
    matcher = guided.compile(HARMONY, WHOLE).matcher(9)
    assert all(map(matcher.advance, [MESSAGE, *b"1", CALL]))
    assert pickle.loads(pickle.dumps(matcher)).is_finished

"""The drafter, on a real vocabulary and with no model."""

import json
import random

import pytest

import guided
from driving import llama3, random_walk, small_vocabulary
from guided.fsm.draft import memory as memories
from random_schemas import random_schema
from reference import Reference

TEXT = {"type": "string"}
PATIENT = {
    "type": "object",
    "properties": {
        "name": TEXT,
        "ward": {"type": "integer"},
        "result": {"enum": ["positive", "negative"]},
        "doctor": TEXT,
        "notes": TEXT,
    },
    "required": ["name", "ward", "result"],
}
SECRET = {"name": "Zebulon Quixote", "ward": 7319, "result": "negative", "notes": 'a, {b}: "c"'}
OTHER = {"name": "Ada", "ward": 2, "result": "positive", "notes": "none at all"}


def start(prompt="", memory=None, schema=PATIENT, written=""):
    encoding, vocabulary = llama3()
    constraint = schema if isinstance(schema, guided.Constraint) else guided.JsonSchema(schema)
    matcher = guided.compile(constraint, vocabulary).matcher()
    drafter = guided.Drafter(matcher, encoding.encode(prompt), memory)
    assert all(map(drafter.advance, encoding.encode(written)))
    return drafter


def drafted(*arguments, **options):
    return llama3()[0].decode(start(*arguments, **options).propose().tokens)


def calls_for(drafter, text):
    """The model calls that it takes to write `text`, if each checks a whole draft."""
    tokens, calls = llama3()[0].encode(text), 0
    while tokens:
        calls += 1
        for guess in [*drafter.propose().tokens, None]:
            token = tokens.pop(0)
            assert drafter.advance(token)
            if token != guess or not tokens:
                break
    return calls


def taught(*documents, indent=2, **options):
    memory = guided.DraftMemory(**options)
    for document in documents:
        calls_for(start(memory=memory), json.dumps(document, indent=indent))
    return memory


def test_forced_text_is_drafted_in_the_tokenizer_s_own_tokens():
    drafter = start(schema=guided.Regex("The total amount is [0-9]"))
    assert drafter.propose().tokens[:4] == llama3()[0].encode("The total amount is")


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_the_next_key_comes_in_the_white_space_that_the_output_has_begun(indent):
    text = json.dumps({"name": "Al", "ward": 3, "result": "positive"}, indent=indent)
    written, rest = text.split("3,")
    assert drafted(written=written + "3,").startswith(rest[: rest.index("result")] + "result")


def test_layout_carries_over_to_another_schema():
    schema = {"type": "object", "properties": {"title": TEXT}, "required": ["title"]}
    assert drafted(memory=taught(OTHER, indent=4), schema=schema) == '{\n    "title": "'


@pytest.mark.parametrize("optional_keys", [0, 40])
def test_the_key_that_came_next_is_remembered(optional_keys):
    more = {f"field_{number}": TEXT for number in range(optional_keys)}
    schema, memory = {**PATIENT, "properties": PATIENT["properties"] | more}, guided.DraftMemory()
    schema = guided.JsonSchema(schema)
    for _ in range(2):  # An index is kept once it has been asked for twice.
        calls_for(start(memory=memory, schema=schema), json.dumps(OTHER))
    written = '{"name": "Bo", "ward": 5, "result": "negative", "'
    assert drafted(memory=memory, schema=schema, written=written).startswith("notes")


def test_a_value_is_copied_from_the_prompt_though_its_tokens_differ():
    prompt = "Please admit Bartholomew Okonkwo tonight."
    assert drafted(prompt, written='{"name": "Bar').startswith("tholomew Okonkwo")


def test_the_output_s_own_values_are_remembered():
    schema = {"type": "array", "items": PATIENT}
    one, three = (calls_for(start(schema=schema), json.dumps([SECRET] * n)) for n in (1, 3))
    assert three - one < 8


def test_what_is_shared_does_not_depend_on_the_values():
    first, second = (dict(taught(each).layout._followers) for each in (SECRET, OTHER))
    assert first == second


@pytest.mark.parametrize("written", ['{"name": "', '{"name": "Z', '{"name": "Al", "ward": 731'])
def test_values_are_shared_only_on_request(written):
    def draft(*documents, **options):
        return drafted(memory=taught(*documents, indent=None, **options), written=written)

    secrets = ("Zeb", "ebulon", "9")
    assert not any(each in draft(SECRET, SECRET) for each in secrets)
    assert any(each in draft(SECRET, SECRET, share_values=True) for each in secrets)


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(memories, "_MAX_CONTEXTS", 10)
    memory = taught(SECRET, OTHER, share_values=True)
    assert len(memory.layout) == len(memory.values) == 10


def test_guesses_that_keep_failing_are_given_up():
    rng, encoding = random.Random(0), llama3()[0]
    words = [" one", " two", " red", " blue", " cat", " dog", " sun", " sea", " sky", " oak"]
    drafter, costs = start(schema=TEXT, written='"'), guided.CallCosts()
    for tokens, seconds in (1, 0.05), (2, 0.08), (4, 0.09):
        costs.record(tokens, seconds)
    lengths = []
    for word in rng.choices(words, k=300):
        lengths.append(costs.best_length([drafter.propose().chances]))
        assert all(map(drafter.advance, encoding.encode(word)))
    assert sum(map(bool, lengths[100:])) < 5


@pytest.mark.parametrize("seed", range(40))
def test_every_draft_is_allowed_and_a_rollback_leaves_no_trace(seed):
    rng, vocabulary = random.Random(seed), small_vocabulary()
    try:
        constraint = guided.JsonSchema(random_schema(rng))
    except guided.ConstraintError:
        constraint = guided.Grammar('start: "[" (start | /[a-c]+/ ",")* "]"')
    tokens = random_walk(constraint, vocabulary, rng, steps=40)
    matcher = guided.compile(constraint, vocabulary).matcher()
    drafter, reference = guided.Drafter(matcher, tokens[::-1]), Reference(constraint, vocabulary)
    for count, token in enumerate(tokens):
        draft, place = drafter.propose(5), (reference.threads, reference.can_end)
        assert len(draft.tokens) == len(draft.chances) <= 5
        for guess in draft.tokens:
            reference.advance(guess)
            assert (reference.threads or reference.can_end) and drafter.advance(guess)
        drafter.rollback(len(draft.tokens))
        reference.threads, reference.can_end = place
        assert drafter.matcher.token_count == count and drafter.advance(token)
        reference.advance(token)
    assert matcher.token_count == 0


def test_a_draft_keeps_to_the_budget():
    encoding, vocabulary = llama3()
    matcher = guided.compile(guided.JsonSchema(TEXT), vocabulary).matcher(max_tokens=6)
    drafter = guided.Drafter(matcher, encoding.encode("a b c d e f g h i j"))
    for token in encoding.encode('"a b'):
        assert drafter.advance(token) and matcher.advance(token)
    tokens = drafter.propose().tokens
    assert tokens and matcher.count_allowed(tokens) == len(tokens)


@pytest.mark.parametrize(
    "seconds, chances, length",
    [
        (lambda tokens: 1, [0.5] * 3, 3),
        (lambda tokens: tokens, [0.9] * 6, 0),
        (lambda tokens: 1 + tokens / 8, [0.99] * 4 + [0.05] * 8, 4),
        (lambda tokens: {1: 1, 2: 2, 3: 2.5}.get(tokens, 1.2 + tokens / 20), [0.95], 3),
    ],
    ids=["tokens are free", "tokens are dear", "the tail is unsure", "padding is quicker"],
)
def test_a_draft_is_sized_by_what_calls_have_cost(seconds, chances, length):
    costs = guided.CallCosts()
    for tokens in [*range(1, 17)] * 20:
        costs.record(tokens, seconds(tokens))
    assert costs.best_length([chances]) == length


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: guided.Drafter(PATIENT), "takes a guided.Matcher"),
        (lambda: guided.Drafter(start().matcher, "text"), "a prompt's id must be an integer"),
        (lambda: guided.Drafter(start().matcher, [], {}), "must be a guided.DraftMemory"),
        (lambda: guided.DraftMemory("no"), "True or False"),
        (lambda: start().rollback(), "cannot roll back 1"),
        (lambda: guided.CallCosts().record(0, 1), "a call needs tokens"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(guided.GuidedError, match=cause):
        call()

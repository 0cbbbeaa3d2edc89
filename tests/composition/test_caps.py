"""`max_tokens` on free text."""

import pickle
import random

import pytest

import guided
from budgets import budgeted_walk, needed
from driving import allowed, allowed_array, llama3, small_vocabulary
from guided.composition.caps import Capped
from tag_cases import END, TOKENS, form, tag, tokenise, vocabulary

CLOSE = TOKENS.index(b"</think>")
THOUGHTS = {
    "until": guided.Until("</think>", max_tokens=3),
    "free text": guided.FreeText("</think>", max_tokens=3) + guided.Marker("</think>"),
    "tag": guided.StructuralTag(tag("", form("any_text", max_tokens=3), "</think>")),
    "grammar": guided.Grammar('start: x\nx[suffix="</think>", max_tokens=3]: /(?s:.*)/'),
}


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize("name", THOUGHTS)
def test_the_delimiter_is_forced_after_so_many_tokens(name, special):
    words = vocabulary(special)
    constraint = pickle.loads(pickle.dumps(THOUGHTS[name])) + "!"
    matcher = guided.compile(constraint, words).matcher()
    assert matcher.count_allowed(tokenise("a</think>!")) == 3
    assert matcher.count_allowed(tokenise("aaaaaaaa")) == 3
    for token in tokenise("aaaaaa"):
        assert ord("b") in allowed(matcher, words) and matcher.advance(token)
    assert allowed(matcher, words) == {ord("<"), CLOSE}
    twin = matcher.fork()
    matcher.rollback(1)
    assert matcher.count_allowed(b"bb") == 1
    assert twin.count_allowed([ord("b")]) == 0
    assert twin.count_allowed([CLOSE, ord("!"), END]) == 3
    assert twin.count_allowed([*b"</think>!", END]) == 10


def test_a_character_or_a_delimiter_that_has_begun_is_finished():
    index = guided.compile(guided.Until("ab", max_tokens=1), vocabulary())
    assert index.matcher().count_allowed([*"道".encode(), *b"ab", END]) == 6
    assert index.matcher().count_allowed("道道".encode()) == 3
    assert index.matcher().count_allowed([*b"ab", END]) == 3


def test_a_special_token_within_the_text_counts():
    matcher = guided.compile(THOUGHTS["tag"], vocabulary(special=True)).matcher()
    assert matcher.count_allowed(tokenise("<think>a<tool_call>b")) == 3


def test_each_round_has_its_own_count_and_an_outer_cap_holds_too():
    rounds = guided.Repeat(guided.Until(";", max_tokens=1))
    assert guided.compile(rounds, vocabulary()).matcher().count_allowed(b"a;b;cd") == 5
    outer = Capped(rounds, 3) + "!"
    assert guided.compile(outer, vocabulary()).matcher().count_allowed(b"a;b;c;") == 4


def test_a_schema_keeps_its_keys_apart_under_a_cap():
    properties = {f"k{n}": {"const": 1} for n in range(30)}
    schema = guided.JsonSchema({"type": "object", "properties": properties}, undeclared_keys=True)
    matcher = guided.compile(Capped(schema + guided.FreeText(), 22), vocabulary()).matcher()
    assert matcher.count_allowed(b'{"k21":1,"x":2,"x"') == 17
    assert matcher.count_allowed(b'{"k21":1,"x":2}abcdefghij') == 22


def test_threads_do_not_pile_up_where_a_cap_can_start_anywhere():
    constraint = guided.FreeText() + guided.FreeText(max_tokens=500) + "!"
    matcher = guided.compile(constraint, vocabulary()).matcher()
    assert all(map(matcher.advance, b"a" * 300))
    assert len(matcher._state.threads) < 60


def test_random_walks_on_a_real_vocabulary():
    encoding, words = llama3()
    index = guided.compile(guided.Until("</think>", max_tokens=5) + "yes", words)
    rng = random.Random(0)
    for _ in range(20):
        matcher, tokens = index.matcher(), []
        while not matcher.can_end:
            tokens.append(int(rng.choice(allowed_array(matcher, words))))
            assert matcher.advance(tokens[-1])
        thought, answer = encoding.decode(tokens, errors="strict").split("</think>")
        begun = encoding.decode(tokens[:5])
        assert answer == "yes" and (len(thought) <= len(begun) or begun.endswith("\ufffd"))


@pytest.mark.parametrize("name", THOUGHTS)
def test_under_a_budget(name):
    words, rng = small_vocabulary(), random.Random(0)
    index = guided.compile(THOUGHTS[name] + guided.Regex("[0-9]{2}"), words)
    for spare in (0, 2, 5, 30):
        text = words.decode(budgeted_walk(index, words, needed(index) + spare, rng))
        assert text[:-2].endswith("</think>")


def test_drafts_stop_at_the_cap():
    index, memory = guided.compile(THOUGHTS["until"], vocabulary()), guided.DraftMemory()
    prompt = [*b"abcdefgh " * 5]
    matcher = index.matcher()
    drafter = guided.Drafter(matcher, prompt, memory)
    for token in b"abc":
        draft = list(drafter.propose(8).tokens)
        assert matcher.count_allowed(draft) == len(draft)
        assert drafter.advance(token) and matcher.advance(token)
    assert not drafter.advance(ord("d")) and drafter.advance(CLOSE)


@pytest.mark.parametrize("value", [-1, 1.5, "3", True])
def test_a_bad_cap_is_refused(value):
    for make in guided.Until, guided.FreeText:
        with pytest.raises(guided.ConstraintError, match="max_tokens must be"):
            make("a", max_tokens=value)


def test_a_cap_is_part_of_what_a_constraint_is():
    assert guided.Until("a", max_tokens=1) != guided.Until("a", max_tokens=2) != guided.Until("a")
    assert guided.FreeText(max_tokens=1) == guided.FreeText(max_tokens=1) != guided.FreeText()
    none = guided.compile(guided.Until("a", max_tokens=0), vocabulary()).matcher()
    assert none.forced_bytes() == b"" and none.count_allowed(b"b") == 0 < none.count_allowed(b"a")

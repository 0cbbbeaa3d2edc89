"""Completions, sampling and logprobs, against the toy model's own logits."""

import numpy as np
import pytest

import guided
from served import Parrot, serve
from toy_backend import Toy, logits_after, plain_greedy, small_tokenizer

LETTERS = "[a-z]{20}"


@pytest.fixture(scope="module")
def server():
    with serve(Toy(context=400)) as served:
        yield served


def texts(server, prompt="Ada is", **fields):
    fields = {"guided_regex": LETTERS, "max_tokens": 30} | fields
    return [each["text"] for each in server.complete(prompt, **fields)["choices"]]


def logprobs_after(tokens):
    logits = logits_after(tokens).astype(np.float64)
    return logits - np.log(np.exp(logits).sum())


def test_prompts_as_texts_or_ids_give_what_the_plain_loop_does(server):
    prompts = ["Ada is", "from Oslo", "36"]
    expected = [plain_greedy(each, guided.Regex(LETTERS)) for each in prompts]
    ids = list(map(small_tokenizer().encode, prompts))
    assert texts(server, prompts) == texts(server, ids) == expected
    assert texts(server, ids[0]) == expected[:1]
    assert texts(server, prompts, n=2, temperature=0) == [e for e in expected for _ in range(2)]


def test_a_seed_fixes_the_draws_and_no_two_are_alike(server):
    drawn = texts(server, n=4, seed=-1)
    assert len(set(drawn)) == 4 and drawn == texts(server, n=4, seed=-1)
    assert not {*drawn} & {*texts(server, n=4, seed=2), *texts(server, n=4)}


@pytest.mark.parametrize("field", [{"top_k": 1}, {"top_p": 0.0}, {"min_p": 1}])
def test_each_cut_of_the_distribution_is_applied(server, field):
    assert texts(server, temperature=2, **field) == texts(server) != texts(server, temperature=2)


def test_penalties_count_the_output_alone(server):
    tokens = small_tokenizer().encode(prompt := "Ada is 36, from Oslo.")
    start, favourite = len(tokens), tokens[0]
    for _ in range(12):
        counts = np.bincount(tokens[start:], minlength=len(small_tokenizer()))
        logits = logits_after(tokens) - 1.5 * counts - 0.5 * (counts > 0)
        logits[favourite] += 9
        tokens.append(int(logits.argmax()))
    fields = {"frequency_penalty": 1.5, "presence_penalty": 0.5, "logit_bias": {favourite: 9}}
    (found,) = texts(server, prompt, guided_regex=None, max_tokens=12, **fields)
    assert found == small_tokenizer().decode(tokens[start:], skip_special_tokens=True)
    assert 1 < tokens[start:].count(favourite) < 12


def test_logprobs_are_the_models_own_before_the_mask(server):
    tokens = small_tokenizer().encode(prompt := "Ada is 36, from Oslo. " * 20)
    assert len(tokens) > 130  # They are scored in several calls.
    fields = {"echo": True, "logprobs": 3, "guided_regex": "[0-9]{4}"}
    (choice,) = server.complete(prompt, **fields)["choices"]
    found = choice["logprobs"]
    assert choice["text"] == "".join(found["tokens"][:-1]) and choice["text"].startswith(prompt)
    assert found["tokens"][-1] == small_tokenizer().eos_token
    assert found["text_offset"] == list(np.cumsum([0, *map(len, found["tokens"][:-1])]))
    tokens += small_tokenizer().convert_tokens_to_ids(found["tokens"][len(tokens) :])
    assert found["token_logprobs"][0] is found["top_logprobs"][0] is None
    for place in range(1, len(tokens)):
        expected = logprobs_after(tokens[:place])
        assert found["token_logprobs"][place] == pytest.approx(expected[tokens[place]], abs=1e-4)
        assert max(found["top_logprobs"][place].values()) == pytest.approx(expected.max(), abs=1e-4)


@pytest.mark.parametrize(("turn", "tokens"), [("", ["<|stop|>"]), ("a\n", ["a", "\n"])])
def test_a_completion_has_logprobs_for_every_token_that_it_wrote(turn, tokens):
    """lm-eval takes off the last, and adds up the rest as the prompt's."""
    with serve(Parrot(opening="é:")) as server:
        server.backend.says(turn)
        reply = server.complete("é:", echo=True, logprobs=1, max_tokens=2, stop="\n")
    found = reply["choices"][0]["logprobs"]
    assert found["tokens"][3:] == tokens and len(found["tokens"]) == reply["usage"]["total_tokens"]
    assert found["text_offset"][2:4] == [1, 2]


def test_a_prompt_can_be_scored_with_no_output(server):
    reply = server.complete(["A", "Ada is"], echo=True, logprobs=0, max_tokens=0)
    assert [each["text"] for each in reply["choices"]] == ["A", "Ada is"]
    assert reply["choices"][0]["logprobs"]["token_logprobs"] == [None]
    assert reply["usage"]["completion_tokens"] == 0


def test_a_chat_gets_as_many_top_logprobs_as_it_asks_for(server):
    (choice,) = server.chat(guided_regex=LETTERS, logprobs=True, top_logprobs=20).choices
    assert (
        b"".join(bytes(each.bytes) for each in choice.logprobs.content).decode()
        == choice.message.content
    )
    for token in choice.logprobs.content:
        top = [each.logprob for each in token.top_logprobs]
        assert len(top) == 20 and top == sorted(top, reverse=True) and token.logprob <= top[0]


def test_a_completion_keeps_the_space_that_sentencepiece_drops():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(models.WordLevel({"</s>": 0, "▁a": 1, "▁b": 2}))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()

    class SaysB(Toy):
        def score(self, feeds):
            return np.array([[0, 0, 1]] * sum(len(each.scored) for each in feeds), np.float32)

    (backend := SaysB()).width = 3
    with serve(backend, PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")) as server:
        (choice,) = server.complete("a", max_tokens=2, echo=True, logprobs=0)["choices"]
        assert (choice["text"], choice["logprobs"]["tokens"]) == ("a b b", ["a", " b", " b"])
        assert texts(server, "a", guided_regex="b b") == ["b b"]

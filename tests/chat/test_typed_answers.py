"""`Tools(..., answer=...)`: a turn is calls or the answer."""

import datetime
import json
import pickle
import random

import jsonschema
import pydantic
import pytest

import guided
from budgets import budgeted_walk, needed
from driving import accepts, small_vocabulary
from guided.chat.call_syntax import write_calls
from guided.chat.formats import FORMATS
from scripted_turns import BARE, run
from shown import shown
from tool_cases import Stop, template, weather

CALL = [("weather", {"city": "Oslo"})]
ASKED = [{"role": "user", "content": "Weather?"}]


class LikeLlamas(pydantic.BaseModel):
    name: str
    parameters: dict[str, str]


class Named(pydantic.BaseModel):
    name: str
    tool: str = ""


def streamed(tools, text):
    add = tools.reader(tools.format or "plain", None).follow()
    return [add(each) for each in text]


@pytest.mark.parametrize("name", FORMATS)
def test_a_turn_is_calls_or_the_answer_in_every_format(name):
    form, tools = FORMATS[name], guided.Tools([weather], answer=Stop, format=name)
    lead, written = form.block.answer if form.block else "", '{"town": "Oslo", "nights": 2}'
    calling, answering = write_calls(CALL, form), lead + written
    called, answered = tools.parse(calling), tools.parse(answering)
    assert (called.answer, called.calls[0].arguments) == (None, {"city": "Oslo"})
    assert (answered.answer, answered.calls) == (Stop(town="Oslo", nights=2), [])
    assert answered == {"role": "assistant", "content": written}
    assert not accepts(tools, lead + "It rains.") and not accepts(tools, answering + calling)

    assert all(each.answer is None and not each.text for each in streamed(tools, calling))
    assert streamed(tools, calling)[-1].calls == called.calls
    parts = streamed(tools, answering)
    assert not any(each.calls for each in parts)
    assert {"town": "Os"} in [each.answer for each in parts]
    assert parts[-1].answer == json.loads(written)


@pytest.mark.parametrize(
    ("choice", "verdicts"),
    [("auto", [1, 1]), ("required", [1, 0]), ("weather", [1, 0]), ("none", [0, 1])],
)
def test_the_choice_says_which_of_them(choice, verdicts):
    tools = pickle.loads(pickle.dumps(guided.Tools([weather], choice, answer=Stop)))
    texts = write_calls(CALL, FORMATS["plain"]), '{"town": "Oslo"}'
    assert [accepts(tools, each) for each in texts] == verdicts


@pytest.mark.parametrize(
    ("answer", "text", "value"),
    [
        (int, '{"answer": 42}', 42),
        (int, "42", 42),
        (str, '{\n  "answer": "Hi"\n}', "Hi"),
        (list[int], "```json\n[1]\n```", [1]),
        ({"required": ["a"], "type": "object"}, '{"answer": {"a": 1}}', {"a": 1}),
        (guided.JsonSchema({"type": "array"}), "[1]", "[1]"),
        (guided.Choice(["yes", "no"]), "Answer: no.", "no"),
        (guided.Choice(["yes", "no"]), "no", "no"),
        (guided.FreeText(), "Answer: It rains.", "It rains."),
    ],
)
def test_the_answer_is_what_generate_would_give(answer, text, value):
    reply = guided.Tools([weather], answer=answer).parse(text)
    assert reply.answer == value and not reply.calls
    assert pickle.loads(pickle.dumps(reply)).answer == value


@pytest.mark.parametrize(
    ("name", "answer"), [("llama", LikeLlamas), ("llama", dict), ("plain", dict)]
)
def test_an_answer_that_could_pass_for_a_call_is_wrapped(name, answer):
    tools, call = (
        guided.Tools([weather], answer=answer, format=name),
        write_calls(CALL, FORMATS[name]),
    )
    assert tools.parse(call).calls and tools.parse(call).answer is None
    reply = tools.parse(f'{{"answer": {call}}}')
    assert dict(reply.answer) == json.loads(call) and not reply.calls
    assert not accepts(tools, call.replace("city", "town"))
    assert "- answer (" in shown("Q", tools)


def test_free_text_does_not_let_a_wrong_call_through():
    tools = guided.Tools([weather], answer=guided.FreeText(), format="hermes")
    assert not accepts(tools, write_calls([("rain", {})], FORMATS["hermes"]))


def test_an_answer_may_have_a_tool_s_name_under_the_key_of_a_call():
    tools, text = guided.Tools([weather], answer=Named, format="llama"), '{"name": "weather"}'
    assert tools.parse(text).answer == Named(name="weather")
    assert not any(each.calls for each in streamed(tools, text))


@pytest.mark.parametrize("name", ["plain", "llama", "hermes", "harmony"])
@pytest.mark.parametrize("schema", [{"type": "integer"}, {}, Named.model_json_schema()])
def test_every_walk_is_read_as_one_or_the_other(name, schema):
    tools, words = guided.Tools([weather], answer=schema, format=name), small_vocabulary()
    index, rng = guided.compile(tools, words), random.Random(0)
    for spare in range(0, 120, 15):
        reply = tools.parse(words.decode(budgeted_walk(index, words, needed(index) + spare, rng)))
        if reply.calls:
            assert reply.answer is None
        else:
            jsonschema.validate(reply.answer, schema)


@pytest.mark.parametrize(
    ("name", "turn"),
    [
        ("qwen3", "<think>\nHm.\n</think>\n\n{}"),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>{}",
        ),
    ],
)
@pytest.mark.parametrize("is_asked", [False, True])
def test_the_answer_comes_after_thinking(name, turn, is_asked):
    tools = guided.Tools([weather], answer=Stop)
    wanted = guided.Reasoning(tools) if is_asked else tools
    seen = run(template(name), "Q", wanted, turn.format('{"town": "Oslo"}'))
    reply = seen.result.answer if is_asked else seen.result
    assert seen.is_allowed and (seen.result.reasoning, reply.answer) == ("Hm.", Stop(town="Oslo"))
    assert "- town (" in seen.prompt


def after_a_call(tools):
    reply = tools.parse(write_calls(CALL, FORMATS[tools.format or "plain"]))
    return [*ASKED, reply, reply.calls[0].result("rain")]


@pytest.mark.parametrize(("source", "name"), [(BARE, "plain"), (template("qwen2_5"), "hermes")])
@pytest.mark.parametrize("answer", [None, Stop])
def test_each_prompt_of_an_agent_extends_the_last_and_its_reply(source, name, answer):
    tools, chat, last = guided.Tools([weather], answer=answer), list(ASKED), ""
    options = {"system": "S", "examples": [("q", Stop(town="Bø") if answer else "Hello.")]}
    for turn in [write_calls(CALL, FORMATS[name]), '{ "town":"Oslo"}'] * 2:
        seen = run(source, chat, tools, turn, **options)
        if answer and name == "plain" and len(chat) == 3:  # The description moves, once.
            last = last.partition("If no tool is needed")[0]
        assert seen.is_allowed and seen.prompt.startswith(last)
        last, reply = seen.prompt + turn, seen.result
        chat += [reply, *([each.result("rain") for each in reply.calls] or ASKED)]
    assert ('{"town": "Bø"}' in last) == bool(answer)


@pytest.mark.parametrize(
    "source", [BARE, *map(template, ["qwen2_5", "llama3_1", "gptoss", "gemma4"])]
)
def test_the_answer_is_described_at_the_start_and_after_results(source):
    tools = guided.Tools([weather], answer=Stop)
    start, _, end = run(source, after_a_call(tools), tools).prompt.rpartition("rain")
    opening = "If no tool is needed, answer in JSON with these keys:\n- town"
    assert opening in run(source, ASKED, tools).prompt and (opening in start) == (source != BARE)
    assert "Answer in JSON with these keys:" in end and "in a sentence" not in end
    assert "- town" not in run(source, after_a_call(tools), tools, describe=False).prompt


def test_the_answer_makes_up_no_time_zone():
    tools, turn = guided.Tools([weather], answer=datetime.time), '{"answer": "12:00:00Z"}'
    assert not run(BARE, "At noon.", tools, turn).is_allowed
    assert run(BARE, "At noon UTC.", tools, turn).result.answer.tzinfo is not None


@pytest.mark.parametrize("answer", ["text", guided.Reasoning(int), guided.Tools([weather])])
def test_what_is_no_answer_is_refused(answer):
    with pytest.raises(guided.ConstraintError, match=r"answer"):
        guided.Tools([weather], answer=answer)

"""Tools under the chat templates of real models."""

import json
import re
from typing import Literal

import pydantic
import pytest

import guided
from guided.hf import generate
from models import load_tokenizer
from scripted_turns import BARE, END, rendered, run
from tiny_models import Recorded, mistral_tokenizer, tiny_model
from tool_cases import Stop, template, template_names, weather, weather_on_route

ASKED = [{"role": "user", "content": "Weather?"}]


class Leg(pydantic.BaseModel):
    town: str
    nights: int | None
    booked: bool
    extras: dict[str, float]


def plan_trip(
    title: str,
    legs: list[Leg],
    first: Leg,
    code: str,
    budget: float,
    is_firm: bool,
    owner: str | None,
    anything: list,
    days: int = 1,
):
    """Plan a trip."""


TOOLS = guided.Tools([weather, plan_trip])
LEG = {"town": "Tromsø", "nights": None, "booked": False, "extras": {"Côte d Or": 2.5, "bus": -1.0}}
TRIP = {
    "title": 'Zoé\'s "big" trip,\nor: {not}',
    "legs": [LEG, {"town": "St John's", "nights": 2, "booked": True, "extras": {}}],
    "first": LEG,
    "code": "3.10",
    "budget": 1250.5,
    "is_firm": True,
    "owner": None,
    "anything": [1, "x", False, None, [], {"second": 1, "first": "2"}],
    "days": 3,
}
CALLS = [("plan_trip", TRIP), ("weather", {"city": "None"})]

ENDS_OF_TURNS = re.compile(
    r"<\|(?:stop|im_end|eot_id|eot|call|observation|content_model_end_sampling)\|>"
    r"|<\|tool_response>|<turn\|>|</assistant>|<｜end▁of▁sentence｜>"
)
THOUGHT_IN_PROMPT = re.compile(r"(<think>\s*|<\|channel>thought\n<channel\|>)$")
# Each of the others writes calls in a format that guided has.
WRITE_NO_CALLS = re.compile(
    r"cohere2?|deepseek_r1_distill.*|deepseekv3_v3|gemma3?|idefics.|lfm2(_v3)?|llama3(_1_v2)?"
    r"|llava_next|mistral(_v.)?|olmo3_think.*|phi.*|qwen2(_base|_5_vl)?|smol.*"
)
ONE_CALL_A_TURN = re.compile(r"gptoss|llama3_.*")
# These put a string between quotes and escape nothing, so that no reader could tell its end.
ESCAPE_NOTHING = ("lfm2_2_5", "lfm2_2_5_v2", "lfm2_2_5_vl_v2")
# These leave out the text of a message with calls, or write it after them.
NO_TEXT_BEFORE_CALLS = re.compile(r".*gemma.*|llama3_.*|muse_glimmer.*|lfm2_2_5_vl_v2")
# One for each way of writing calls. The rest take half a minute.
QUICK = re.compile(
    r"deepseek(v3|v3_v5|v4_1_flash)|gemma4(_v10)?|glm4moe|gptoss|inkling|lfm2(_2_5_v3)?|llama3_1"
    r"|mistral_medium_3_5|muse_spark|olmo3_instruct|qwen3(_5_think|_6|_coder_v2)?|smollm2"
)


def every_template(writes_calls):
    return [
        pytest.param(name, marks=() if QUICK.fullmatch(name) else pytest.mark.slow)
        for name in template_names()
        if writes_calls != bool(WRITE_NO_CALLS.fullmatch(name))
    ]


def message(calls, text="", as_text=False):
    functions = [{"name": n, "arguments": json.dumps(a) if as_text else a} for n, a in calls]
    listed = [
        {"type": "function", "id": f"call0000{number}", "function": each}
        for number, each in enumerate(functions)
    ]
    return {"role": "assistant", "content": text, "tool_calls": listed}


def result(number, content, **more):
    return {"role": "tool", "tool_call_id": f"call0000{number}", "content": content, **more}


def turn_of(source, calls, text=""):
    """What a template writes between its prompt and the end of the model's turn."""
    tools = TOOLS.definitions
    prompt = rendered(source, ASKED, tools=tools, add_generation_prompt=True)
    try:
        whole = rendered(source, [*ASKED, message(calls, text)], tools=tools)
    except TypeError:  # DeepSeek's older ones take the arguments as text.
        whole = rendered(source, [*ASKED, message(calls, text, as_text=True)], tools=tools)
    prompt, whole = (each.rpartition("Weather?")[2] for each in (prompt, whole))
    closing = ""
    if not whole.startswith(prompt):  # It leaves the thinking out of a turn that is over.
        closing = "</think>" * ("<think>" in prompt and "</think>" not in whole)
        prompt = THOUGHT_IN_PROMPT.sub("", prompt)
        whole = whole.replace("<think></think>", "</think>", 1)
    assert whole.startswith(prompt)
    return closing + ENDS_OF_TURNS.split(whole[len(prompt) :])[0]


def assert_is_read(source, turn, calls, text=""):
    prompt, is_allowed, reply = run(source, ASKED, TOOLS, turn)
    assert is_allowed and "Where to look." in prompt, turn
    found = [
        (each["function"]["name"], each["function"]["arguments"]) for each in reply["tool_calls"]
    ]
    # As JSON, since True equals 1.
    assert json.dumps(found, sort_keys=True) == json.dumps(calls, sort_keys=True)
    assert reply.text + reply.reasoning == text
    return prompt, reply


@pytest.mark.parametrize("name", every_template(writes_calls=True))
def test_the_calls_that_a_template_writes_are_allowed_and_read(name):
    source, calls = template(name), CALLS[: 1 if ONE_CALL_A_TURN.fullmatch(name) else 2]
    if name in ESCAPE_NOTHING:
        calls = [("plan_trip", TRIP | {"title": "A trip"}), CALLS[1]]
    prompt, reply = assert_is_read(source, turn_of(source, calls), calls)
    assert reply.calls[0].arguments["first"] == Leg(**LEG) and '{"tool":' not in prompt
    if not NO_TEXT_BEFORE_CALLS.fullmatch(name):
        turn = turn_of(source, calls[-1:], "Let me see.")
        assert_is_read(source, turn, calls[-1:], "Let me see.")


@pytest.mark.parametrize("name", every_template(writes_calls=False))
def test_a_template_that_writes_no_calls_is_asked_for_plain_ones(name):
    source = template(name)
    turn = "\n".join(json.dumps({"tool": tool, "arguments": each}) for tool, each in CALLS)
    is_thinking = rendered(source, ASKED, add_generation_prompt=True).rstrip().endswith("<think>")
    prompt, _ = assert_is_read(source, "</think>" * is_thinking + turn, CALLS)
    assert '{"tool": "<name>"' in prompt and prompt.count("Plan a trip.") == 1


@pytest.mark.parametrize("name", [*every_template(True), *every_template(False)])
def test_the_next_turn_sees_each_call_and_its_result_in_order(name):
    calls = [("weather", {"city": "Bergen"}), ("weather", {"city": "Narvik"})]
    chat = [*ASKED, message(calls), result(1, {"sky": "hailing"}), result(0, "sleeting")]
    prompt = run(template(name), chat, TOOLS).prompt
    assert [prompt.count(each) for each in ("Bergen", "Narvik", "sleeting", "hailing")] == [1] * 4
    assert prompt.index("Bergen") < prompt.index("sleeting") < prompt.index("hailing")
    assert prompt.index("Narvik") < prompt.index("hailing")


def test_mistral_common_has_a_format_too():
    tokenizer = mistral_tokenizer()
    model = Recorded(tiny_model(tokenizer))

    def now(): ...

    tools = guided.Tools([now], "now")
    reply = generate(model, tokenizer, ASKED, tools, max_new_tokens=80, budget=True)
    chat = [*ASKED, reply, reply.calls[0].result({"sky": "sleet"})]
    generate(model, tokenizer, chat, tools, max_new_tokens=80, budget=True)
    prompt = tokenizer.decode(model.prompts[0])
    assert prompt.index("[TOOL_CALLS]") < prompt.index("[TOOL_RESULTS]") < prompt.index("sleet")


OSLO = [("weather", {"city": "Oslo"})]
HERMES = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'


def test_a_template_that_only_asks_for_a_format():
    source = load_tokenizer("HuggingFaceTB/SmolLM3-3B").chat_template
    prompt, reply = assert_is_read(source, f"<think>\nHm.\n</think>\n{HERMES}", OSLO, "Hm.")
    assert "<tools>" in prompt and reply.reasoning == "Hm."


def asking_for(example):
    """As Apriel 1.5's does, it names Hermes's tag in passing."""
    asking = "{{ tools | tojson }} Use <tool_call></tool_call> tags, so:\n" + example
    return "{% if tools %}" + asking + "{% endif %}" + BARE


def test_the_format_of_a_templates_example_is_taken():
    example = '<tool_calls>[{"name": NAME, "arguments": ARGS}]</tool_calls>'
    turn = example.replace("NAME", '"weather"').replace("ARGS", '{"city": "Oslo"}')
    assert example in assert_is_read(asking_for(example), turn, OSLO)[0]


def test_a_model_is_not_asked_for_calls_that_cannot_be_read():
    source = asking_for('<calls>\n- "name": NAME\n  "arguments": ARGS\n</calls>')
    turn = '{"tool": "weather", "arguments": {"city": "Oslo"}}'
    assert "<calls>" not in assert_is_read(source, turn, OSLO)[0]


# As some copies of Kimi K2's do, it writes a call's id and not its name.
WITH_IDS = (
    "{{ tools | tojson }}{% for m in messages %}{{ m.role }}: {{ m.tool_call_id }}{{ m.content }}"
    "{% if m.tool_calls %}<|tool_calls_section_begin|>{% for c in m.tool_calls %}"
    "<|tool_call_begin|>{{ c.id }}<|tool_call_argument_begin|>{{ c.function.arguments | tojson }}"
    "<|tool_call_end|>{% endfor %}<|tool_calls_section_end|>{% endif %}<|stop|>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def test_kimi_has_the_name_in_the_id():
    turn = (
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0"
        '<|tool_call_argument_begin|>{"city": "Oslo"}<|tool_call_end|><|tool_calls_section_end|>'
    )
    _, reply = assert_is_read(WITH_IDS, turn, OSLO)
    chat = [*ASKED, reply, reply.calls[0].result("sleet"), message(OSLO), result(0, "hail")]
    prompt = run(WITH_IDS, chat, TOOLS).prompt
    assert f"{turn}{END}tool: functions.weather:0sleet" in prompt
    assert "tool: functions.weather:1hail" in prompt


@pytest.mark.parametrize(
    "turn",
    [
        '<|python_tag|>{"type": "function", "name": "weather", "parameters": {"city": "Oslo"}}',
        "<|python_tag|>"
        + json.dumps({"type": "function", "name": "weather", "parameters": OSLO[0][1]}, indent=4),
    ],
)
def test_llama_may_call_as_in_metas_examples(turn):
    assert_is_read(template("llama3_1"), turn, OSLO)


def test_harmony_has_a_preamble_or_a_final_answer():
    source, more = template("gptoss"), "<|end|><|start|>assistant"
    thought = f"<|channel|>analysis<|message|>Hm.{more}"
    call = '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}'
    turn = f"{thought}<|channel|>commentary<|message|>I will look.{more}{call}"
    _, reply = assert_is_read(source, turn, OSLO, "I will look.Hm.")
    assert reply.text == "I will look."
    _, is_allowed, reply = run(source, ASKED, TOOLS, f"{thought}<|channel|>final<|message|>No.")
    assert is_allowed and (reply.reasoning, reply.text, reply.calls) == ("Hm.", "No.", [])


@pytest.mark.parametrize("name", ["muse_spark", "inkling"])
def test_a_reply_in_words_has_no_markers(name):
    source = template(name)
    prompt = rendered(source, ASKED, add_generation_prompt=True)
    answer = {"role": "assistant", "reasoning_content": "Hm.", "content": "No."}
    turn = ENDS_OF_TURNS.split(rendered(source, [*ASKED, answer]).removeprefix(prompt))[0]
    _, is_allowed, reply = run(source, ASKED, TOOLS, turn)
    assert is_allowed and (reply.reasoning, reply.text, reply.calls) == ("Hm.", "No.", [])


def test_cohere_ends_its_answer_and_may_call_within_it():
    source = BARE.replace(
        "{{ m.content }}",
        "{% if m.role == 'assistant' %}<|START_THINKING|>{{ m.reasoning_content }}<|END_THINKING|>"
        "<|START_RESPONSE|>{{ m.content }}<|END_RESPONSE|>{% else %}{{ m.content }}{% endif %}",
    )
    _, is_allowed, reply = run(source, ASKED, TOOLS, "<|START_RESPONSE|>No.<|END_RESPONSE|>")
    assert is_allowed and reply.text == "No."
    call = '{"tool": "weather", "arguments": {"city": "Oslo"}}'
    assert_is_read(source, f"<|START_RESPONSE|>{call}<|END_RESPONSE|>", OSLO)


@pytest.mark.parametrize(("name", "owner"), [("qwen3_coder", None), ("qwen3_6", "None")])
def test_none_is_read_as_the_template_means_it(name, owner):
    calls = [("plan_trip", TRIP | {"owner": owner})]
    turn = turn_of(template(name), calls)
    assert "\nNone\n" in turn
    assert_is_read(template(name), turn, calls)


@pytest.mark.parametrize("name", ["gptoss", "gemma4", "gemma4_v10", "qwen3_coder", "smollm2"])
def test_all_that_a_parameter_takes_is_shown(name):
    def stay(
        stops: list[Stop] | None,
        size: Literal["single", "double"] | None = None,
        floor: Literal[17, 23] = 17,
        rate: float | None = None,
        meal: Literal["vegan"] | list[Literal["brunch"]] = "vegan",
        guests: int = pydantic.Field(1, le=94),
    ): ...

    prompt = run(template(name), ASKED, guided.Tools([stay])).prompt
    words = ["nights", "double", "23", "vegan", "brunch", "94"]
    assert [each for each in words if each not in prompt] == []
    assert re.search(r"rate\W.{0,40}number", prompt, re.IGNORECASE | re.DOTALL)


def test_a_named_format_is_described_if_the_template_has_none():
    prompt, is_allowed, _ = run(BARE, ASKED, guided.Tools([weather], format="glm"), HERMES)
    assert "<tool_call><name><arg_key><key></arg_key>" in prompt and not is_allowed


def test_a_format_that_is_not_the_templates_is_the_only_one_asked_for():
    prompt = run(template("qwen3"), ASKED, guided.Tools([weather], format="plain")).prompt
    assert '{"tool": ' in prompt and "<tool_call>" not in prompt


def test_a_named_format_that_reads_the_templates_calls_keeps_its_prompt():
    tools = guided.Tools([weather_on_route], format="qwen_xml")
    assert "<tools>" in run(template("qwen3_6"), ASKED, tools).prompt


@pytest.mark.parametrize("source", [BARE, template("qwen2_5")], ids=["plain", "hermes"])
def test_call_ids_are_unique_within_a_chat(source):
    turn = HERMES if source != BARE else '{"tool": "weather", "arguments": {"city": "Oslo"}}'
    chat, ids = list(ASKED), set()
    for _ in range(2):
        reply = run(source, chat, TOOLS, turn * 2).result
        chat += [reply, *(each.result("not yet") for each in reply.calls)]
        ids |= {each.id for each in reply.calls}
    assert len(ids) == 4


TWO = [("weather", {"city": "Bergen"}), ("plan_trip", {"title": "Narvik"})]


@pytest.mark.parametrize(
    ("later", "order"),
    [
        ([message(TWO), result(1, "booked")], "Narvik Bergen booked"),
        (
            [
                {"role": "assistant", "tool_calls": [{"name": n, "arguments": a} for n, a in TWO]},
                {"role": "tool", "name": "plan_trip", "content": "booked"},
                {"role": "tool", "name": "weather", "content": [{"text": "sleet", "mm": 47}]},
            ],
            "Bergen Narvik sleet 47 booked",
        ),
        (
            [
                *(message(TWO) | {"tool_calls": [each]} for each in message(TWO)["tool_calls"]),
                result(1, "booked"),
                result(0, 47),
            ],
            "Bergen Narvik 47 booked",
        ),
    ],
    ids=["one is missing", "by name", "a message for each call"],
)
def test_results_go_with_their_calls(later, order):
    prompt = run(template("qwen2_5"), [*ASKED, *later], TOOLS).prompt.partition("Weather?")[2]
    assert sorted(order.split(), key=prompt.index) == order.split()


@pytest.mark.parametrize("numbers", [[2], [0, 0]])
def test_a_result_of_no_call_is_refused(numbers):
    chat = [*ASKED, message(TWO), *(result(each, "booked") for each in numbers)]
    with pytest.raises(guided.GuidedError, match=f"message {len(chat) - 1} .* no such call"):
        run(BARE, chat, TOOLS)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ([{"type": "image", "url": "map.png"}], "has a part with 'image'"),
        ([Stop(town="Oslo")], r"make it with call\.result"),
    ],
)
def test_a_result_that_cannot_be_shown_is_refused(content, words):
    with pytest.raises(guided.GuidedError, match=words):
        run(BARE, [*ASKED, message(OSLO), result(0, content)], TOOLS)

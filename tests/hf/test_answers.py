"""Answers and thinking under real chat templates, as the templates themselves write them."""

import copy
import json

import pydantic
import pytest

import guided
from guided.hf import generate
from models import SMOLLM, load_tokenizer
from scripted_turns import END, rendered, run
from tiny_models import Recorded, tiny_model
from tool_cases import template, template_names, weather

QUESTION, THOUGHT, ANSWER = "Where?", "It must be north.", '{"name": "Oslo"}'
# What comes after an answer, and is no end token.
CLOSINGS = {"cohere2": "<|END_RESPONSE|>", "inkling": "<|end_message|>"}
# These open the thinking, and then leave it out when they write the turn.
FORGETFUL = {
    **dict.fromkeys(["deepseek_r1_distill", "deepseekv3"], "\n</think>\n\n"),
    **dict.fromkeys(["lfm2_2_5_v3", "olmo3_think", "olmo3_think_v2", "olmo3_think_v3"], "</think>"),
}


class City(pydantic.BaseModel):
    name: str


def written(name, *turns, **options):
    """From the question on, in the form of message that the template takes."""
    chat = [{"role": "user", "content": QUESTION}, *turns]
    if name.startswith(("idefics", "smolvlm", "llava")):
        chat = [{**each, "content": [{"type": "text", "text": each["content"]}]} for each in chat]
    return rendered(template(name), chat, **options).partition(QUESTION)[2]


def answered(name, answer=ANSWER, thought="", **options):
    thoughts = dict.fromkeys(["reasoning_content", "thinking"] * bool(thought), thought)
    text = written(name, {"role": "assistant", "content": answer, **thoughts}, **options)
    return text[: text.index(answer) + len(answer)] + CLOSINGS.get(name, "")


def turn_after(prompt, whole):
    asked = prompt.partition(QUESTION)[2]
    assert whole.startswith(asked)
    return whole.removeprefix(asked)


@pytest.mark.parametrize("name", template_names())
def test_the_answer_that_a_template_writes_is_allowed_and_read(name):
    asked = written(name, add_generation_prompt=True, enable_thinking=False)
    whole = answered(name, enable_thinking=False)
    if not whole.startswith(asked):  # Gemma 4's prompt has an empty thought, and its turns none.
        whole = asked + FORGETFUL.get(name, "") + ANSWER
    turn = turn_after(run(template(name), QUESTION, City).prompt, whole)
    assert run(template(name), QUESTION, City, turn)[1:] == (True, City(name="Oslo"))


THINKERS = [
    name
    for name in template_names()
    if THOUGHT in answered(name, thought=THOUGHT, enable_thinking=True)
    # These keep the thinking of earlier turns, for the sake of other models.
    if name not in ("lfm2_2_5", "lfm2_2_5_v2", "lfm2_2_5_v4", "qwen3_instruct_2507_v2")
    if not name.startswith("lfm2_2_5_vl")
]


@pytest.mark.parametrize("name", THINKERS)
def test_the_thinking_that_a_template_writes_is_allowed_and_read(name):
    prompt = written(name, add_generation_prompt=True, enable_thinking=True)
    turn = turn_after(QUESTION + prompt, answered(name, thought=THOUGHT, enable_thinking=True))
    found = run(template(name), QUESTION, guided.Reasoning(City), turn)
    assert found[1:] == (True, guided.Reasoned(THOUGHT, City(name="Oslo")))
    assert found.prompt.endswith(prompt)


@pytest.mark.parametrize("name", ["lfm2_2_5", "lfm2_v3", "qwen3_instruct_2507_v2"])
def test_a_model_that_does_not_think_is_not_made_to_write_the_markers(name):
    assert run(template(name), QUESTION, City, ANSWER).is_allowed
    tokenizer = with_template(name)
    model = Recorded(tiny_model(tokenizer))
    result = generate(model, tokenizer, QUESTION, guided.Reasoning(bool, max_tokens=2))
    assert tokenizer.decode(model.prompts[0]).endswith(f"{result.reasoning}\n\nThe answer is:")


COHERE = (
    "{% for m in messages %}<|START_OF_TURN_TOKEN|>{% if m.role == 'user' %}{{ m.content }}"
    "{% else %}{% if m.thinking %}<|START_THINKING|>{{ m.thinking }}<|END_THINKING|>{% endif %}"
    "<|START_RESPONSE|>{{ m.content }}<|END_RESPONSE|>{% endif %}" + END + "{% endfor %}"
    "{% if add_generation_prompt %}<|START_OF_TURN_TOKEN|>{% endif %}"
)


def test_coheres_answer_ends_with_its_marker():
    thought = f"<|START_THINKING|>{THOUGHT}<|END_THINKING|><|START_RESPONSE|>"
    found = run(COHERE, QUESTION, guided.Reasoning(City), f"{thought}{ANSWER}<|END_RESPONSE|>")
    assert found[1:] == (True, guided.Reasoned(THOUGHT, City(name="Oslo")))
    found = run(COHERE, QUESTION, guided.FreeText(), "Oslo.<|END_RESPONSE|>")
    assert found.prompt.endswith("<|START_RESPONSE|>") and found[1:] == (True, "Oslo.")


@pytest.mark.parametrize(
    ("name", "lead"),
    [
        ("qwen3", "<think>\nSix sevens.\n</think>\n\n"),
        ("qwen3_thinking_2507", "Six sevens.\n</think>\n\n"),
        ("deepseek_r1_distill", "Six sevens.</think>"),
        ("gemma4_v10", "<|channel>thought\nSix sevens.<channel|>"),
        ("mistral_medium_3_5", "[THINK]Six sevens.[/THINK]"),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Six sevens.<|end|>"
            "<|start|>assistant<|channel|>final<|message|>",
        ),
    ],
)
def test_a_short_answer_follows_the_thinking_in_a_sentence(name, lead):
    found = run(template(name), QUESTION, guided.Reasoning(int), lead + "The answer is 42.")
    assert found[1:] == (True, guided.Reasoned("Six sevens.", 42))
    assert not run(template(name), QUESTION, guided.Reasoning(int), lead + "42").is_allowed


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "gptoss", "deepseek_r1_distill"])
def test_a_short_value_is_begun_after_the_templates_lead(name):
    found = run(template(name), QUESTION, int, " 42}")
    lead = found.prompt.removesuffix('{"answer":').rstrip()
    assert lead.endswith(("</think>", "final<|message|>")) and found[1:] == (True, 42)


def test_thinking_that_the_caller_has_opened_is_let_run_and_left_out():
    qwen, turn = template("qwen3_5_think"), f"{THOUGHT}\n</think>\n\n{ANSWER}"
    chat = [{"role": "user", "content": QUESTION}]
    text = rendered(qwen, chat, add_generation_prompt=True)
    assert run(qwen, text, City, turn) == (text, True, City(name="Oslo"))
    assert run(qwen, QUESTION, City, turn, enable_thinking=True)[1:] == (True, City(name="Oslo"))
    found = run(qwen, [*chat, {"role": "assistant", "content": "<think>\nFirst,"}], City, turn)
    assert found.prompt.endswith("assistant\n<think>\nFirst,") and found.result == City(name="Oslo")


def test_call_ids_differ_between_rendered_chats_under_reasoning():
    qwen, tools = template("qwen3"), guided.Tools([{"name": "poll"}], "poll")
    turn = '<think>Hm.</think><tool_call>\n{"name": "poll", "arguments": {}}\n</tool_call>'
    ids = set()
    for question in "Go.", "Again.":
        chat = [{"role": "user", "content": question}]
        text = rendered(qwen, chat, tools=tools.definitions, add_generation_prompt=True)
        ids.add(run(qwen, text, guided.Reasoning(tools), turn).result.answer.calls[0].id)
    assert len(ids) == 2


def test_a_rendered_chat_may_have_its_lead():
    gptoss = template("gptoss")
    text = rendered(gptoss, [{"role": "user", "content": QUESTION}], add_generation_prompt=True)
    found = run(gptoss, text, City, "<|channel|>final<|message|>" + ANSWER)
    assert found == (text, True, City(name="Oslo"))


def test_a_constraint_that_covers_the_thinking_is_left_to_do_so():
    wanted, turn = guided.Until("</think>") + guided.JsonSchema(City), f"Hm.</think>{ANSWER}"
    found = run(template("qwen3_5_think"), QUESTION, wanted, turn)
    assert found.prompt.endswith("assistant\n<think>\n") and found[1:] == (True, turn)


def test_a_users_text_opens_no_thinking():
    found = run(
        template("qwen3"), "What is <think>", guided.Reasoning(City), f"Hm.</think>{ANSWER}"
    )
    assert not found.is_allowed


def with_template(name):
    tokenizer = copy.copy(load_tokenizer(SMOLLM))
    tokenizer.chat_template = template(name)
    return tokenizer


def test_a_model_reasons_in_two_passes_if_its_thinking_is_switched_off():
    tokenizer = with_template("qwen3")
    model = Recorded(tiny_model(tokenizer))
    generate(model, tokenizer, QUESTION, guided.Reasoning(bool, 2), enable_thinking=False)
    assert tokenizer.decode(model.prompts[0]).endswith("The answer is:")


def test_a_model_that_reasons_in_two_passes_sees_the_tools_in_both():
    tokenizer, seen = with_template("qwen2_5"), []
    model = tiny_model(tokenizer)
    model.transformer.wte.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]))
    wanted = guided.Reasoning(guided.Tools([weather]), 1)
    generate(model, tokenizer, QUESTION, wanted, max_new_tokens=2, return_exceptions=True)
    first, second = (tokenizer.decode(each) for each in seen if len(each) > 20)
    assert "Get the forecast." in first and "<tool_call>" not in first
    assert second.count("Get the forecast.") == 1 and "<tool_call>" in second


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", "none of the tools"),
        (
            [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": '{"tool": "wea'}],
            "prefilled call",
        ),
    ],
)
def test_tools_are_never_left_out(prompt, message):
    with pytest.raises(guided.GuidedError, match=message):
        run(template("smollm2"), prompt, guided.Tools([weather]))


def test_documents_reach_the_prompt_or_are_refused():
    documents, smol = [{"title": "Oslo", "text": "It sleets."}], template("smollm2")
    with pytest.raises(guided.GuidedError, match="leaves out documents"):
        run(smol, QUESTION, int, documents=documents)
    found = run("{{ documents | tojson }}" + smol, QUESTION, int, documents=documents)
    assert found.prompt.startswith(json.dumps(documents))
    with pytest.raises(guided.GuidedError, match="no template gets documents"):
        run(smol, QUESTION, int, documents=documents, raw=True)

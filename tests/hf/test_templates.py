"""Tools and thinking under the chat templates of real models."""

import copy
import functools

import pytest

import guided
from driving import accepts
from guided.chat.requests import Requests
from guided.hf.prompts import target_of
from models import SMOLLM, load_tokenizer
from tiny_models import mistral_tokenizer, tiny_model
from tool_cases import CALLS, Stop, template, weather, weather_on_route

ASKED = [{"role": "user", "content": "Weather?"}]
TOOLS = guided.Tools([weather, weather_on_route])
# Each template's format, and what ends the model's turn.
FORMATS = {
    "qwen2_5": ("hermes", "<|im_end|>"),
    "qwen3": ("hermes", "<|im_end|>"),
    "qwen3_thinking_2507": ("hermes", "<|im_end|>"),
    "qwen3_coder": ("qwen_xml", "<|im_end|>"),
    "qwen3_5_think": ("qwen_xml", "<|im_end|>"),
    "qwen3_5_nothink": ("qwen_xml", "<|im_end|>"),
    "glm4moe": ("glm", "<|observation|>"),
    "glm5_1": ("glm", "<|observation|>"),
    "gemma4": ("gemma", "<|tool_response>"),
    "gptoss": ("harmony", "<|call|>"),
    "llama3_1": ("llama", "<|eot_id|>"),
    "mistral_medium_3_5": ("mistral", "<|im_end|>"),
    "deepseekv4_1_flash": ("deepseek_v4_1", "<｜end▁of▁sentence｜>"),
}
OTHERS = {"deepseekv3": "deepseek_v3", "lfm2_2_5": "plain", "gemma3": "plain", "phi4": "plain"}


@functools.cache
def tokenizer_with(name):
    tokenizer = copy.copy(load_tokenizer(SMOLLM))
    tokenizer.chat_template = template(name)
    return tokenizer


def request(tokenizer, prompt, wanted, **options):
    made = Requests(target_of(tiny_model(tokenizer), tokenizer, {}), False, False, options).make(
        0, "the prompt", prompt, wanted
    )
    return tokenizer.decode(made.prompt.token_ids), made


@pytest.mark.parametrize("name", FORMATS)
def test_the_turn_that_a_template_writes_is_allowed_and_read(name):
    (format_, end), tokenizer = FORMATS[name], tokenizer_with(name)
    calls = CALLS[1:] if format_ in ("harmony", "llama") else CALLS
    listed = [{"type": "function", "function": {"name": n, "arguments": a}} for n, a in calls]
    turn = {"role": "assistant", "content": "", "tool_calls": listed}
    prompt, made = request(tokenizer, ASKED, TOOLS)
    whole = tokenizer.apply_chat_template([*ASKED, turn], tools=TOOLS.definitions, tokenize=False)
    assert whole.startswith(prompt) and "Where to look." in prompt
    text = whole[len(prompt) :].partition(end)[0].replace("True", "true")  # Qwen's writes Python's.
    assert accepts(made.reader.constraint, text)
    reply = made.reader.read(text)
    assert [tuple(each["function"].values()) for each in reply["tool_calls"]] == calls
    assert reply.text == reply.reasoning == ""


@pytest.mark.parametrize("name", [*FORMATS, *OTHERS, "mistral-common", "smollm2"])
def test_the_next_turn_sees_the_call_and_its_result(name):
    tokenizer = mistral_tokenizer() if name == "mistral-common" else tokenizer_with(name)
    reply = TOOLS.parse('{"tool": "weather", "arguments": {"city": "Tromsø"}}')
    prompt, _ = request(tokenizer, [*ASKED, reply, reply.calls[0].result({"sky": "sleet"})], TOOLS)
    assert prompt.count("Troms") == prompt.count("sleet") == prompt.count("weather_on_route") == 1
    assert prompt.index("Troms") < prompt.index("sleet")


@pytest.mark.parametrize("name", [*OTHERS, "mistral-common"])
def test_formats_that_are_found_otherwise(name):
    tokenizer = mistral_tokenizer() if name == "mistral-common" else tokenizer_with(name)
    assert Requests(target_of(tiny_model(tokenizer), tokenizer, {}))._writer.tool_use.format_of(
        TOOLS
    ) == OTHERS.get(name, "mistral_list")


def test_a_template_that_only_asks_for_a_format():
    prompt, made = request(load_tokenizer("HuggingFaceTB/SmolLM3-3B"), "Weather?", TOOLS)
    call = '<tool_call>\n{"name": "weather", "arguments": {"city": "A"}}\n</tool_call>'
    text = f"<think>\nHm.\n</think>\n{call}"
    reply = made.reader.read(text)
    assert "<tools>" in prompt and accepts(made.reader.constraint, text)
    assert (reply.reasoning, reply.text, reply.calls[0].arguments) == ("Hm.", "", {"city": "A"})


def test_a_named_format_is_described_if_the_template_has_none():
    prompt, made = request(load_tokenizer(SMOLLM), ASKED, guided.Tools([weather], format="glm"))
    assert "<tool_call><name><arg_key><key></arg_key>" in prompt
    assert not accepts(made.reader.constraint, "<tool_call>{")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen3", "<think>\nSix sevens.\n</think>\n\n42"),
        ("qwen3_thinking_2507", "Six sevens.\n</think>\n\n42"),
        ("qwen3_5_nothink", "Six sevens.\n</think>\n\n42"),
        ("deepseek_r1_distill", "Six sevens.</think>42"),
        ("gemma4_v10", "<|channel>thought\nSix sevens.<channel|>42"),
        ("mistral_medium_3_5", "[THINK]Six sevens.[/THINK]42"),
        (
            "gptoss",
            "<|channel|>analysis<|message|>Six sevens.<|end|>"
            "<|start|>assistant<|channel|>final<|message|>42",
        ),
    ],
)
def test_thinking_is_opened_once(name, text):
    _, made = request(tokenizer_with(name), ASKED, guided.Reasoning(int))
    reader, text = made.reader, text.replace("42", "The answer is 42.")
    assert accepts(reader.constraint, text) and reader.read(text) == guided.Reasoned(
        "Six sevens.", 42
    )
    assert accepts(reader.constraint, "Hm." + text) == text.startswith("Six")
    assert all(
        "Six sevens.".startswith(reader.read_start(text[:n]).reasoning) for n in range(len(text))
    )


def test_thinking_that_is_switched_off_or_prefilled():
    tokenizer, number = tokenizer_with("qwen3"), guided.Reasoning(int)
    prompt, made = request(tokenizer, ASKED, number, enable_thinking=False)
    assert prompt.endswith("</think>\n\n") and made.sequel is not None
    begun = [*ASKED, {"role": "assistant", "content": "<think>\nFirst,"}]
    prompt, made = request(tokenizer, begun, number)
    assert prompt.endswith("assistant\n<think>\nFirst,") and prompt.count("<think>") == 1
    assert accepts(made.reader.constraint, " six.</think>\nThe answer is 42")
    _, made = request(tokenizer, "<|im_start|>assistant\n<think>\n", number)
    assert accepts(made.reader.constraint, "Six.</think>\nThe answer is 42")


def test_a_document_follows_the_thinking_at_once():
    _, made = request(tokenizer_with("qwen3"), ASKED, guided.Reasoning(list[int]))
    assert accepts(made.reader.constraint, "<think>Hm.</think>\n\n[42]")


@pytest.mark.parametrize("name", ["gptoss", "gemma4", "smollm2"])
def test_nested_keys_are_shown(name):
    def stay(home: Stop): ...

    assert "nights" in request(tokenizer_with(name), ASKED, guided.Tools([stay]))[0]


def test_a_model_that_reasons_in_two_passes_sees_the_tools_in_both():
    prompt, made = request(tokenizer_with("qwen2_5"), ASKED, guided.Reasoning(TOOLS))
    assert "Get the forecast." in prompt and "<tool_call>" not in prompt
    second = tokenizer_with("qwen2_5").decode(made.sequel("Hm.").prompt.token_ids)
    assert second.count("Get the forecast.") == 1 and "<tool_call>" in second


def test_a_format_that_is_not_the_templates_is_the_only_one_asked_for():
    prompt, _ = request(tokenizer_with("qwen3"), ASKED, guided.Tools([weather], format="plain"))
    assert '{"tool": ' in prompt and "<tool_call>" not in prompt


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", "none of the tools"),
        ([*ASKED, {"role": "assistant", "content": '{"tool": "wea'}], "prefilled call"),
    ],
)
def test_tools_are_never_left_out(prompt, message):
    with pytest.raises(guided.GuidedError, match=message):
        request(load_tokenizer(SMOLLM), prompt, TOOLS)


def test_a_reply_in_words_under_harmony():
    _, made = request(tokenizer_with("gptoss"), ASKED, TOOLS)
    text = (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>No."
    )
    reply = made.reader.read(text)
    assert accepts(made.reader.constraint, text) and (reply.reasoning, reply.text) == ("Hm.", "No.")


def test_documents_reach_the_prompt_or_are_refused():
    documents = [{"title": "Oslo", "text": "It sleets."}]
    tokenizer = copy.copy(load_tokenizer(SMOLLM))
    with pytest.raises(guided.GuidedError, match="leaves out documents"):
        request(tokenizer, ASKED, int, documents=documents)
    tokenizer.chat_template = "{{ documents }}" + tokenizer.chat_template
    assert "It sleets." in request(tokenizer, ASKED, int, documents=documents)[0]
    with pytest.raises(guided.GuidedError, match="no template gets documents"):
        request(load_tokenizer("openai-community/gpt2"), "Weather?", int, documents=documents)

"""Retries under real models' templates, and in transformers' own loops."""

import re

import pytest
import transformers

import guided
from guided.hf import generate, generate_batch, stream
from models import FLAN_T5, SMOLLM, load_tokenizer
from scripted_turns import _MARKER, _model, _tokenizer, rendered
from tiny_models import Recorded, mistral_tokenizer, tiny_model
from tool_cases import template, template_names, weather

YES, WORD = guided.Choice(["yes"]), guided.Regex("[a-z]{3}")
WORDS = "That was refused: too dull\nCorrect it."
UNUSUAL = ("deepseekv3", "glm4moe", "gptoss", "qwen3_v2")
ASKED = {"role": "user", "content": "Well?"}


def prompts_of(model, tokenizer, prompt, wanted=YES, **options):
    """What transformers' own loop is given for two attempts."""
    prompts, verdicts, model = [], iter(["too dull", None]), Recorded(model)

    def check(result):
        prompts.append(model.prompts[0])
        return next(verdicts)

    def end_soon(input_ids, scores):
        scores[:, tokenizer.eos_token_id] += 50
        return scores

    options |= {"logits_processor": [end_soon], "describe": False}
    generate(model, tokenizer, prompt, wanted, retries=1, check=check, **options)
    return prompts


@pytest.mark.parametrize("thinks", [False, True])
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n not in UNUSUAL)) for n in template_names()],
)
@pytest.mark.filterwarnings("ignore::guided.BudgetWarning")
def test_a_retry_is_written_as_the_template_writes_a_further_turn(name, thinks):
    source = template(name)
    turns = [ASKED, {"role": "assistant", "content": "yes"}, {"role": "user", "content": WORDS}]
    tokenizer = _tokenizer(source, "".join(_MARKER.findall(source)))[0]
    if any(each in name for each in ("llava", "idefics", "smolvlm")):
        turns = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in turns]
    options = {"enable_thinking": True, "budget": True, "max_new_tokens": 99} if thinks else {}
    first, second = prompts_of(_model(tokenizer), tokenizer, turns[:1], **options)
    assert second[: len(first)] == first
    whole = rendered(source, turns, add_generation_prompt=True, enable_thinking=thinks)
    between = whole.rpartition("yes")[2].partition(WORDS)[0]
    start = tokenizer.decode(first).rpartition("Well?")[2]
    assert tokenizer.decode(second).rpartition("yes")[2] == between + WORDS + start


def test_mistral_commons_chat():
    tokenizer = mistral_tokenizer()
    second = prompts_of(tiny_model(tokenizer), tokenizer, [ASKED])[1]
    asked = tokenizer.apply_chat_template([{"role": "user", "content": WORDS}], return_dict=False)
    assert second[-len(asked) :] == [tokenizer.eos_token_id, *asked[1:]]


def test_a_turn_that_goes_on_after_a_result_is_not_shown_twice():
    tokenizer = mistral_tokenizer()
    call = {"id": "123456789", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}
    result = {"role": "tool", "tool_call_id": "123456789", "content": "sleet"}
    chat = [ASKED, {"role": "assistant", "tool_calls": [call]}, result]
    tools = guided.Tools([weather], "none", answer=YES)
    text = tokenizer.decode(prompts_of(tiny_model(tokenizer), tokenizer, chat, tools)[1])
    assert text.count("sleet") == 1 and text.endswith("it.[/INST]")


def test_a_chat_that_the_caller_rendered():
    tokenizer = load_tokenizer(SMOLLM)
    text = tokenizer.apply_chat_template([ASKED], tokenize=False, add_generation_prompt=True)
    second = prompts_of(tiny_model(tokenizer), tokenizer, text, raw=True)[1]
    more = f"yes<|im_end|>\n<|im_start|>user\n{WORDS}<|im_end|>\n<|im_start|>assistant\n"
    assert tokenizer.decode(second) == text + more


def test_an_encoder_gets_its_end_token_last():
    tokenizer = load_tokenizer(FLAN_T5)
    sizes = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    second = prompts_of(transformers.T5ForConditionalGeneration(config), tokenizer, "Well?")[1]
    pattern = r"Well\? ?yes That was refused: too dull Correct it\. +Well\?</s>"
    assert re.fullmatch(pattern, tokenizer.decode(second))


@pytest.mark.parametrize(
    "options",
    [{}, {"num_beams": 2}, {"do_sample": True, "num_return_sequences": 2, "typical_p": 0.9}],
)
def test_only_the_refused_outputs_are_written_again(options):
    tokenizer, seen = load_tokenizer(SMOLLM), []

    def check(text):
        seen.append(text)
        return text.isdigit()

    model, copies = tiny_model(tokenizer), options.get("num_return_sequences", 1)
    options |= {"retries": 2, "check": check, "return_exceptions": True, "batch_size": 1}
    results = generate(model, tokenizer, ["a", "b"], [WORD, guided.Choice(["7"])], **options)
    assert [each.attempts for each in results[:copies]] == [3] * copies
    assert results[copies:] == ["7"] * copies and len(seen) == 4 * copies


def test_continuous_batching():
    tokenizer, verdicts = load_tokenizer(SMOLLM), iter([False, False, True, True])
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    batching = transformers.ContinuousBatchingConfig(num_blocks=16, max_batch_tokens=128)
    options = {"retries": 2, "check": lambda _: next(verdicts), "max_new_tokens": 9}
    model = transformers.LlamaForCausalLM(config)
    results = generate_batch(
        model, tokenizer, ["a", "b"], YES, continuous_batching_config=batching, **options
    )
    assert results == ["yes", "yes"] and not list(verdicts)


def test_what_cannot_go_with_retries_is_refused():
    tokenizer = load_tokenizer(SMOLLM)
    given = tiny_model(tokenizer), tokenizer, "a", YES
    with pytest.raises(guided.GuidedError, match="cannot go with retries"):
        generate(*given, retries=1, prefix_allowed_tokens_fn=lambda row, ids: [0])
    with pytest.raises(guided.GuidedError, match="stream takes no check"):
        stream(*given, check=print)

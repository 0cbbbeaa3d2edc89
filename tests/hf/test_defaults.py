"""What a model is shown, and what a caller gets, with no option set."""

import datetime
import json
import warnings
from typing import Annotated, Literal

import accelerate
import pydantic
import pytest
import transformers

import guided
import scripted_turns
from guided.hf import BudgetWarning, IncompleteOutputError, classify, explain, generate, stream
from models import FLAN_T5, GPT2, SMOLLM, load_model, load_tokenizer
from tiny_models import Recorded, tiny_model
from tool_cases import weather

YES = guided.Choice(["yes"])
LOOKS_LIKE_A_ZONE = ["Start Time: 14:30", "Open 09:00-17:00.", "Mr/Mrs Li MUST come. What time?"]


class City(pydantic.BaseModel):
    name: str
    country: str


@pytest.fixture(scope="module")
def smol():
    return load_model(SMOLLM), load_tokenizer(SMOLLM)


@pytest.fixture(scope="module")
def tiny():
    return tiny_model(load_tokenizer(SMOLLM)), load_tokenizer(SMOLLM)


def shown(prompt, wanted, name=SMOLLM, **options):
    tokenizer = load_tokenizer(name)
    model = Recorded(tiny_model(tokenizer))
    generate(model, tokenizer, prompt, wanted, max_new_tokens=1, return_exceptions=True, **options)
    return tokenizer.decode(model.prompts[0])


def test_a_real_model_gives_the_right_values(smol):
    texts = ["I live in Oslo, Norway.", "What is 2+2?", "What is the capital of France?"]
    found = generate(*smol, texts, [City, int, Annotated[str, pydantic.Field(max_length=12)]])
    assert found == [City(name="Oslo", country="Norway"), 4, "Paris"]


def test_a_string_is_a_users_message_with_a_description():
    text = shown("Hi", City)
    assert "<|im_start|>user\nAnswer in JSON with these keys:\n- name" in text
    assert text == shown([{"role": "user", "content": "Hi"}], City)
    assert shown("Hi", City, describe=False).endswith("user\nHi<|im_end|>\n<|im_start|>assistant\n")
    assert shown("Hi", City, raw=True) == "Hi"


def test_a_model_with_no_template_gets_a_description_only_on_request():
    assert shown("Hi", City, GPT2) == shown("Hi", int, GPT2) == "Hi"
    assert shown("Hi", City, GPT2, describe=True).endswith("- country (string)\n\nHi")


def test_what_has_no_words_is_refused_only_if_they_were_asked_for(tiny):
    tag = guided.StructuralTag({"type": "const_string", "value": "a"})
    assert generate(*tiny, "Hi", tag) == "a"
    with pytest.raises(guided.ConstraintError, match="no words for StructuralTag"):
        generate(*tiny, "Hi", tag, describe=True)


def test_only_a_short_grammar_is_shown_by_default():
    short, long = (guided.Grammar("root ::= " + '"word" ' * count) for count in (2, 200))
    assert "root" in shown("Hi", short) and "root" in shown("Hi", long, describe=True)
    assert "root" not in shown("Hi", long)


def test_a_long_list_of_options_does_not_crowd_out_the_prompt(tiny):
    assert generate(*tiny, "Hi", guided.Choice(map(str, range(9_000)))).isdigit()


@pytest.mark.parametrize("options", [{}, {"describe": False}])
def test_tools_within_a_larger_constraint_are_shown(options):
    text = shown("Hi", "Plan: " + guided.Tools([weather], "required"), **options)
    assert "Get the forecast." in text and '{"tool": ' in text


def test_a_short_value_comes_without_the_text_around_it(smol):
    year, question = guided.Regex(r"\d+"), "In which year did people first land on the Moon?"
    *starts, last = stream(*smol, question, year)
    assert last == explain(*smol, question, year).text == "1969"
    assert all("1969".startswith(each) for each in starts)
    assert generate(*smol, question, year, max_new_tokens=6) == "1969"
    with pytest.raises(IncompleteOutputError) as caught:
        generate(*smol, question, year, max_new_tokens=3)
    assert caught.value.partial_text == "19"


@pytest.mark.parametrize(
    ("text", "field", "has_zone"),
    [
        ("It starts at 3:45 pm.", (datetime.time, ...), False),
        ("It starts at 3:45 pm.", (list[datetime.time], pydantic.Field(min_length=1)), False),
        *[(each, (datetime.time, ...), False) for each in LOOKS_LIKE_A_ZONE],
        *[(f"At {each}.", (datetime.time, ...), True) for each in ("7pm +02:00", "3pm Pacific")],
        ("It starts at 15:45 UTC.", (datetime.time, ...), True),
        ("It starts at 15:45:00+00:00.", (datetime.time, ...), True),
        ("It starts at 3:45 pm, Lisbon time.", (datetime.time, ...), True),
        ("It starts at 3:45 pm.", (datetime.time, pydantic.Field(description="In UTC.")), True),
    ],
)
def test_a_time_gets_a_zone_only_if_something_speaks_of_one(text, field, has_zone):
    talk, is_list = pydantic.create_model("Talk", start=field), field[0] is not datetime.time
    for zone in "", "Z":
        turn = json.dumps({"start": [f"15:45:00{zone}"] if is_list else f"15:45:00{zone}"})
        found = scripted_turns.run(scripted_turns.BARE, text, talk, turn)
        assert found.is_allowed == (has_zone or not zone)
        is_named = "Pacific" in text or "Lisbon" in text
        assert ("+HH:MM" in found.prompt) == (has_zone and not is_named)
        assert not found.is_allowed or found.result == talk.model_validate_json(turn)


@pytest.mark.parametrize(("text", "has_zone"), [("At 3 pm.", False), ("At 3 pm GMT.", True)])
def test_so_does_a_tools_argument(text, has_zone):
    def ring(at: datetime.time): ...

    for zone in "", "Z":
        turn = json.dumps({"tool": "ring", "arguments": {"at": f"15:00:00{zone}"}})
        found = scripted_turns.run(scripted_turns.BARE, text, guided.Tools([ring], "ring"), turn)
        assert found.is_allowed == (has_zone or not zone) and "+HH:MM" not in found.prompt
        assert not found.is_allowed or found.result.calls[0].arguments["at"].hour == 15


def test_a_tools_data_may_have_any_keys():
    for data in {"file": "a.txt"}, [{"type": "file", "path": "a.txt"}]:
        chat = [{"role": "user", "content": "Hi"}, {"role": "tool", "content": data}]
        assert json.dumps(data) in shown(chat, YES)


def test_a_description_comes_with_the_last_result():
    text = shown([{"role": "user", "content": "Hi"}, {"role": "tool", "content": "Oslo"}], City)
    assert "- country (string)\n\nThe tool returned: Oslo<|im_end|>" in text


@pytest.mark.parametrize("content", [["Bob"], {"type": "text", "text": "Bob"}])
def test_text_in_any_form_reaches_a_template_that_takes_only_typed_parts(content):
    template = (
        "{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}"
        "{% for p in m.content if p.type == 'text' %}{{ p.text }}{% endfor %}"
        "{% endif %}{% endfor %}"
    )
    chat = [{"role": "system", "content": content}, {"role": "user", "content": "Hi"}]
    assert scripted_turns.run(template, chat, YES).prompt.startswith("Bob")


def test_a_chat_with_no_user_is_described_too():
    assert "system\nAnswer in JSON" in shown([{"role": "system", "content": "A city."}], City)


@pytest.mark.parametrize(
    ("wanted", "turn", "value"),
    [
        (guided.Regex(r"\d+") | "unknown", " 42.", "42"),
        (guided.Grammar("root ::= [0-9]+"), " 42.", "42"),
        (guided.Regex(r"\d+\s*"), '42".', "42"),
        (guided.Regex(r"\S+"), 'Oslo."', "Oslo"),
        (guided.Regex(".{1,20}"), 'New York".', "New York"),
        (guided.Regex("[A-Za-z .]+"), 'It rains."', "It rains."),
        (guided.Choice(["New", "New York"]), 'New"', "New"),
        (Literal["a", "b"], ' "b".', "b"),
    ],
)
def test_a_short_value_of_any_kind_stands_in_a_sentence(wanted, turn, value):
    found = scripted_turns.run(scripted_turns.BARE, "Hi", wanted, turn)
    assert found.prompt.rstrip('" ').endswith("The answer is") and found[1:] == (True, value)


@pytest.mark.parametrize("pattern", [".+", r'\{"a": \d\}', '"[a-z]+"', r"\[\d\]"])
def test_prose_and_documents_begin_the_turn_themselves(pattern):
    assert shown("Hi", guided.Regex(pattern)).endswith("assistant\n")


def prompt_of_labels(name, labels, **options):
    tokenizer, seen = load_tokenizer(name), []
    model = tiny_model(tokenizer)
    model.transformer.wte.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]))
    assert list(classify(model, tokenizer, "Hi", labels, **options)) == list(labels)
    return tokenizer.decode(seen[0])


def test_classify_shows_its_labels_and_their_descriptions():
    meanings = {"p1": "An outage.", "p2": None}
    assert "p1, p2" in prompt_of_labels(SMOLLM, ["p1", "p2"])
    assert prompt_of_labels(SMOLLM, {"p1": 0, "p2": 1}) == prompt_of_labels(SMOLLM, ["p1", "p2"])
    assert "- p1: An outage." in prompt_of_labels(SMOLLM, meanings)
    assert "- p1: An outage." in prompt_of_labels(GPT2, meanings)
    assert prompt_of_labels(GPT2, ["p1"]) == prompt_of_labels(SMOLLM, meanings, raw=True) == "Hi"


def looping(tokenizer, text):
    script, steps = tokenizer.encode(text), []

    def follow(_, scores):
        scores[:, script[len(steps) % len(script)]] += 100
        steps.append(None)
        return scores

    return {"logits_processor": [follow], "max_new_tokens": 40, "draft": False}


@pytest.mark.parametrize("wanted", [guided.FreeText(), [None]], ids=["constrained", "free"])
def test_a_loop_is_named_and_no_higher_limit_is_advised(tiny, wanted):
    with pytest.raises(IncompleteOutputError, match="is repeating") as caught:
        generate(*tiny, ["Hi"], wanted, **looping(tiny[1], " and so on"))
    assert caught.value.is_repeating and "max_new_tokens" not in str(caught.value)


def test_a_budget_and_an_explanation_name_a_loop_too(tiny):
    text = guided.Until(".")
    with pytest.warns(BudgetWarning, match="It was repeating"):
        generate(*tiny, "Hi", text, budget=True, **looping(tiny[1], " and so on"))
    assert "repeating" in explain(*tiny, "Hi", text, **looping(tiny[1], " and so on")).verdict


def test_a_repeat_that_the_constraint_demands_is_no_loop(tiny):
    with pytest.raises(IncompleteOutputError, match="raise max_new_tokens"):
        generate(*tiny, "Hi", guided.Regex("(ab,){300}"), max_new_tokens=40)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({}, "has no 'content'"),
        ({"content": None}, "has no 'content'"),
        ({"content": []}, "has no 'content'"),
        ({"text": "Hi"}, "has its text under 'text'"),
        ({"content": "", "parts": ["Hi"]}, "has its text under 'parts'"),
        ({"content": [{"type": "text", "content": "Hi"}]}, "has a part with no 'text'"),
        ({"content": {"question": "Hi"}}, "has a part with no 'text'"),
        ({"content": 7}, "holds an object of type int"),
    ],
)
def test_a_message_whose_text_would_be_lost_is_refused(tiny, message, cause):
    with pytest.raises(guided.GuidedError, match=rf"message 0 of prompts\[1\] {cause}"):
        generate(*tiny, ["Hi", [{"role": "user", **message}]], YES)


def rotary(**options):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=49152, num_hidden_layers=1, max_position_embeddings=100, **sizes, **options
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.mark.parametrize("long", ["a " * 200, "a " * 5_000_000], ids=["long", "huge"])
def test_a_prompt_past_the_context_fails_alone_and_never_reaches_the_model(tiny, long):
    model, widths = rotary(), []
    model.model.embed_tokens.register_forward_pre_hook(
        lambda _, ids: widths.append(ids[0].shape[1])
    )
    with pytest.raises(
        guided.GuidedError, match=r"prompts\[1\] has .* at most 99 tokens"
    ) as caught:
        generate(model, tiny[1], ["Hi", long, "Ho"], YES)
    assert caught.value.outputs == ["yes", None, "yes"] and max(widths) < 100
    with pytest.raises(guided.GuidedError, match="no room") as caught:
        classify(model, tiny[1], [long, "Hi"], ["a"])
    assert caught.value.outputs == [None, {"a": 1.0}]


def test_a_prompt_far_past_a_long_context_is_not_encoded_whole(tiny, monkeypatch):
    model, encode, sizes = rotary(), tiny[1].encode, []
    model.config.max_position_embeddings = 32_768

    def counting(text, **options):
        sizes.append(len(text))
        return encode(text, **options)

    monkeypatch.setattr(tiny[1], "encode", counting)
    with pytest.raises(guided.GuidedError, match="over 65,534 tokens, which leaves no room"):
        generate(model, tiny[1], "word " * 400_000, YES)
    assert 300_000 < sum(sizes) < 400_000


def test_a_prompt_of_long_tokens_is_taken_if_it_fits(tiny):
    model = rotary()
    model.config.max_position_embeddings = 2_048
    assert generate(model, tiny[1], " responsibilities" * 1_900, YES) == "yes"


def test_a_stretched_context_and_an_encoders_are_known(tiny):
    yarn = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e4}
    assert generate(rotary(rope_parameters=yarn), tiny[1], "a " * 200, YES) == "yes"
    sizes = {
        f"{side}_{size}": 1
        for side in ("encoder", "decoder")
        for size in ("layers", "attention_heads")
    }
    config = transformers.BartConfig(
        vocab_size=32128, d_model=8, max_position_embeddings=20, **sizes
    )
    with pytest.raises(guided.GuidedError, match="at most 20 tokens"):
        generate(
            transformers.BartForConditionalGeneration(config),
            load_tokenizer(FLAN_T5),
            "a " * 30,
            YES,
        )


def test_a_model_whose_embeddings_are_offloaded(tiny):
    model = accelerate.cpu_offload(rotary(), "cpu")
    assert (
        model.device.type == "meta" and generate(model, tiny[1], ["Hi", "A b"], YES) == ["yes"] * 2
    )


def test_generate_warns_once_of_what_is_not_enforced(tiny):
    with pytest.warns(guided.NoteWarning, match="maxlength.*maxLength") as caught:
        generate(*tiny, ["Hi", "Ho"], {"const": "abc", "maxlength": 2})
    assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        generate(*tiny, "Hi", {"const": "2025-01-01", "format": "date"})

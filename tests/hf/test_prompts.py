"""All of a prompt reaches the model, once, or the prompt is refused."""

import copy
import functools
import re

import pytest
import torch
import transformers
from PIL import Image

import guided
from guided import GuidedError
from guided.hf import explain, generate
from models import FLAN_T5, SMOLLM, _load, load_model, load_tokenizer
from tiny_models import Recorded, mistral_tokenizer, tiny_model

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
YES = guided.Choice(["yes"])
RED, BLUE = (Image.new("RGB", (32, 32), colour) for colour in ("red", "blue"))
QUESTION = {"type": "text", "text": "What colour?"}


def chat(content, role="user"):
    return [{"role": role, "content": content}]


def ids_given(tokenizer, prompts, **options):
    model = Recorded(tiny_model(tokenizer))
    generate(model, tokenizer, prompts, YES, describe=False, **options)
    return model.prompts


@functools.cache
def adds_bos():
    """As Llama's and Gemma's do, whose templates write it too."""
    tokenizer = copy.deepcopy(load_tokenizer(SMOLLM))
    tokenizer.add_bos_token = True
    return tokenizer


@pytest.fixture
def with_template(monkeypatch):
    def change(template):
        monkeypatch.setattr(load_tokenizer(SMOLLM), "chat_template", template)
        return load_tokenizer(SMOLLM)

    return change


@functools.cache
def vision():
    """SmolVLM's own processor, on small images, and a small model of its kind."""
    sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 32}}
    processor = _load(transformers.AutoProcessor, SMOLVLM, do_image_splitting=False, **sizes)
    processor.image_seq_len = 1
    config = _load(transformers.AutoConfig, SMOLVLM)
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config.vision_config.update(small | {"num_attention_heads": 1, "image_size": 32})
    config.text_config.update(small | {"num_attention_heads": 1, "num_key_value_heads": 1})
    config.scale_factor = 2
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    return model.eval(), processor


def test_a_rendered_chat_has_one_bos():
    tokenizer = adds_bos()
    rendered = tokenizer.apply_chat_template(chat("Hi"), tokenize=False, add_generation_prompt=True)
    bos = tokenizer.bos_token_id
    assert tokenizer.encode(rendered)[:2] == [bos, bos]
    from_text, from_chat, plain, empty = ids_given(
        tokenizer, [rendered, chat("Hi"), "Hi", ""], raw=True
    )
    assert from_text == from_chat == tokenizer.encode(rendered)[1:]
    assert (plain, empty) == ([bos, tokenizer.convert_tokens_to_ids("Hi")], [bos])


def test_an_encoders_prompt_keeps_its_end_token():
    model, tokenizer = Recorded(load_model(FLAN_T5)), load_tokenizer(FLAN_T5)
    generate(model, tokenizer, ["Hi", ""], YES)
    assert model.prompts == [tokenizer.encode("Hi"), [tokenizer.eos_token_id]]


def test_mistrals_chat_format_gives_control_tokens():
    tokenizer = mistral_tokenizer()
    assert not tokenizer.chat_template
    from_chat, from_text = ids_given(tokenizer, [chat("Hi"), "Hi"], raw=True)
    assert tokenizer.convert_ids_to_tokens(from_chat) == ["<s>", "[INST]", "▁Hi", "[/INST]"]
    assert tokenizer.convert_ids_to_tokens(from_text) == ["<s>", "▁Hi"]


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("<s>[INST] Hi[/INST]", "rendered chat.*pass the list of messages"),
        ("[INST] Hi[/INST]", "rendered chat"),
        (chat("Hi") + chat("Be brief.", "critic"), "refused the prompt"),
        (chat([{"type": "image", "url": "red.png"}]), "a tokenizer would drop"),
    ],
)
def test_what_mistrals_tokenizer_would_misread_is_refused(prompt, message):
    with pytest.raises(GuidedError, match=message):
        ids_given(mistral_tokenizer(), prompt)


@pytest.mark.parametrize("content", ["What colour?", [QUESTION]], ids=["string", "parts"])
@pytest.mark.parametrize(
    "body",
    [
        "{{ m.content }}",
        "{{ '' + m.content }}",
        "{% if m.content is string %}{{ m.content }}{% endif %}",
        "{% for part in m.content %}{{ part.text }}{% endfor %}",
    ],
    ids=["prints", "adds", "only strings", "only parts"],
)
def test_text_is_given_in_the_form_that_the_template_takes(with_template, body, content):
    tokenizer = with_template("{% for m in messages %}" + body + "{% endfor %}")
    assert tokenizer.batch_decode(ids_given(tokenizer, chat(content))) == ["What colour?"]


def test_a_message_that_the_template_ignores_is_refused(with_template):
    template = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
    tokenizer = with_template(template)
    with pytest.raises(GuidedError, match=r"leaves out message 0 of prompts\[1\], .* 'system'"):
        ids_given(tokenizer, [chat("Hi"), chat("Be brief.", "system") + chat("Hi")])
    earlier = chat("A") + chat("Let me think.", "assistant") + chat("B")
    assert tokenizer.batch_decode(ids_given(tokenizer, earlier)) == ["AB"]


def test_a_processor_refuses_the_name_of_a_control_token_and_nothing_less():
    def beside_an_image(text):
        return chat([{"type": "text", "text": text}, {"type": "image", "image": RED}, QUESTION])

    assert generate(*vision(), beside_an_image("Is 3 <"), YES) == "yes"
    with pytest.raises(GuidedError, match="the name of a control token"):
        generate(*vision(), beside_an_image("<end_of_utterance>"), YES)


def test_images_reach_the_model_through_a_processor():
    model, processor = vision()
    questions = {"type": "text", "text": "And what colour is this one?"}, QUESTION
    prompts = [
        chat([{"type": "image", "image": each}, question])
        for each, question in zip((RED, BLUE), questions, strict=True)
    ]
    alike = [chat([{"type": "image", "image": each}, QUESTION]) for each in (RED, BLUE)]
    alone = [explain(model, processor, prompt, YES).steps[0].kept for prompt in alike]
    assert alone[0] != alone[1]

    recorded = Recorded(model)
    assert (
        generate(recorded, processor, ["Hi", chat("Hi"), *prompts], YES, describe=False)
        == ["yes"] * 4
    )
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True}
    expected = [processor.apply_chat_template(each, **options) for each in prompts]
    assert recorded.prompts == [each["input_ids"][0] for each in expected]
    assert recorded.arguments["attention_mask"][:, -1].all()
    for row in range(2):
        pixels = torch.as_tensor(expected[row]["pixel_values"][0])
        assert torch.equal(recorded.arguments["pixel_values"][row], pixels)


def test_a_processor_serves_prompts_without_media():
    model, processor = vision()
    unused = [{"role": "user", "content": [QUESTION | {"image": None}], "images": []}]
    assert generate(model, processor, ["Hi", chat("Hi"), unused], YES) == ["yes"] * 3


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image", "image": RED},
        {"type": "image"},
        {"type": "image_url", "image_url": {"url": "red.png"}},
        {"type": "input_audio", "input_audio": {}},
        {"type": "audio", "path": "hello.wav"},
        {"type": "video", "path": "film.mp4"},
        {"type": "file", "file": {}},
        {"image": RED},
    ],
    ids=lambda part: "-".join([part.get("type", "untyped"), *part]),
)
def test_a_bare_tokenizer_refuses_media(part):
    model, processor = vision()
    with pytest.raises(GuidedError, match=r"message 0 of the prompt .* would drop.*AutoProcessor"):
        generate(model, processor.tokenizer, chat([QUESTION, part]), YES)


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        (chat([{"type": "image"}]), "no data"),
        (chat([{"type": "audio", "path": "hello.wav"}]), "Idefics3Processor does not take"),
        (chat([{"type": "video", "path": "film.mp4"}]), "Idefics3Processor does not take"),
        (chat([{"type": "input_image", "image_url": "red.png"}]), "'type' must be one of"),
        (chat([{"image": RED}]), "'type' must be one of"),
        (chat([RED, QUESTION]), "of type Image: a part must be a dict"),
        ([{"role": "user", "content": "Hi", "images": [RED]}], "the key 'images'"),
        (chat([{"type": "image", "path": "missing.png"}]), "refused the prompt"),
        (chat([{"type": "text", "text": "\udcff"}]), "not valid Unicode"),
        ([*chat("Hi"), "there"], "must be a string or a list of chat messages"),
    ],
)
def test_what_a_processor_would_drop_is_refused(prompts, message):
    with pytest.raises(GuidedError, match=message):
        generate(*vision(), prompts, YES)


@pytest.mark.parametrize("wanted", [YES, guided.Reasoning(YES, max_tokens=2)])
def test_a_retry_keeps_the_image(wanted):
    (model, processor), verdicts = vision(), iter(["too dull", None])
    model, asked = Recorded(model), chat([{"type": "image", "image": RED}, QUESTION])
    generate(model, processor, asked, wanted, retries=1, check=lambda _: next(verdicts))
    text = processor.decode(model.prompts[0])
    assert text.count("<image>") == 1 and "guided0" not in text
    assert re.search(r"yes\.?<end_of_utterance>\nUser: That was refused: too dull", text)

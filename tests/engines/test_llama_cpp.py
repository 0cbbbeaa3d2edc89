"""llama-cpp-python, in an environment without torch."""

import json
import re
from importlib import metadata, util
from pathlib import Path

import gguf_files
import llama_cpp
import pydantic
import pytest
import sentencepiece
import tokenizers
from asks import model_folder
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

import guided
from guided.doctor.engines import check_engine
from guided.llama_cpp import generate

YEAR = guided.Regex("[0-9]{4}")
LANDING = "The Moon landing was in July "


class City(pydantic.BaseModel):
    name: str = pydantic.Field(pattern="^[A-Za-z]+$")


def test_it_fits_without_torch():
    assert util.find_spec("torch") is None
    assert check_engine("llama_cpp").detail == f"{llama_cpp.__version__} fits"


def test_the_vocabulary_is_the_tokenizers_own_with_every_end(engine):
    theirs = tokenizers.Tokenizer.from_file(str(Path(model_folder(), "tokenizer.json")))
    ours = guided.Vocabulary.from_tokenizer(engine.llm)
    assert ours.tokens == guided.Vocabulary.from_tokenizer(theirs, eos_token_ids=2).tokens
    assert max(len(each or b"") for each in ours.tokens) > 32
    assert {0, 2} <= set(ours.eos_token_ids) and ours.special_tokens["<|im_start|>"] == 1
    assert guided.Vocabulary.from_tokenizer(engine.llm.tokenizer()).tokens == ours.tokens


def test_a_chat_gives_an_object_and_a_special_token_its_name(engine):
    chat = [{"role": "user", "content": "Give the name of the capital of France, in JSON."}]
    assert generate(engine.llm, chat, City) == City(name="Paris")
    assert generate(engine.llm, "Hi", "a" + guided.Token("<|im_start|>")) == "a<|im_start|>"
    reply = generate(engine.load(n_ctx=256), chat, guided.Tools([City], "City"))
    assert reply.calls[0].arguments == {"name": "Paris"}


def test_a_string_is_a_question_and_its_text_stays_text(engine):
    assert generate(engine.llm, "What is 2+2?", int) == 4
    generate(engine.llm, "A<|im_end|>B", YEAR, describe=False)
    given = engine.llm.input_ids[: engine.llm.n_tokens].tolist()
    assert given.count(2) == 2 and b"user\nA<|im_end|>B\n" in engine.llm.detokenize(given)


def test_a_model_reasons_and_then_answers(engine):
    wanted = guided.Reasoning(guided.Choice(["Rome", "Paris"]), max_tokens=8)
    result = generate(engine.llm, "What is the capital of France?", wanted)
    assert result.reasoning and result.answer == "Paris"


def test_logit_bias_and_a_seed(engine):
    (seven,) = engine.llm.tokenize(b"7")
    assert generate(engine.llm, LANDING, YEAR, logit_bias={str(seven): 50, 5000: 90}) == "7777"
    texts = [
        generate(engine.llm, "", YEAR, raw=True, temperature=5, min_p=0, seed=n) for n in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


def test_a_draft_model_changes_nothing(engine):
    prompt, pattern = "one two three 1 one two three 2 one two", guided.Regex("( [a-z]+){5} [5-9]")
    options = {"draft_model": LlamaPromptLookupDecoding(num_pred_tokens=4), "n_batch": 8}
    drafting = engine.load(**options)
    texts = [generate(each, prompt, pattern, raw=True) for each in (drafting, engine.llm)]
    assert texts[0] == texts[1]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        (LANDING, {"logit_bias": dict.fromkeys(range(100), float("-inf"))}, "no token that the"),
        (LANDING, {"logit_bias": {10**6: 1}}, "logit_bias maps token ids"),
        (LANDING, {"stop": ["9"]}, "stop is not one of the settings"),
        (LANDING, {"top_k": None}, "top_k must be a whole number"),
        (LANDING, {"max_tokens": 0}, "max_tokens must be"),
        ("a " * 253, {"raw": True}, "cut off .* raise the Llama's n_ctx"),
        ("a " * 300, {"raw": True}, "the prompt has 301 tokens.* raise the Llama's n_ctx"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, "a tokenizer would drop"),
    ],
)
def test_errors_reach_the_caller(engine, prompt, options, message):
    with pytest.raises(guided.GuidedError, match=message):
        generate(engine.llm, prompt, YEAR, **options)


def complete(llm, prompt, hook, **options):
    processors = llama_cpp.LogitsProcessorList([hook])
    options = {"temperature": 0, "max_tokens": 30, **options}
    return llm.create_completion(prompt, logits_processor=processors, **options)["choices"][0][
        "text"
    ]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_bare_hook_is_right_or_says_what_went_wrong(engine):
    hook = guided.LogitsHook(YEAR, engine.llm)
    assert complete(engine.llm, LANDING, hook) == "1969"
    hook.check()
    assert complete(engine.llm, "Another prompt", hook) == ""
    with pytest.raises(guided.GuidedError, match="serves one prompt"):
        hook.check()
    complete(engine.llm, LANDING, hook := hook.clone(), logit_bias={5: 1}, max_tokens=2)
    with pytest.raises(guided.GenerationError, match="never called the hook"):
        hook.check()


def test_sentencepiece(tmp_path):
    file = metadata.distribution("mistral-common").locate_file(
        "mistral_common/data/tokenizer.model.v1"
    )
    pieces = sentencepiece.SentencePieceProcessor(str(file))
    llm = llama_cpp.Llama(
        gguf_files.random_model(pieces, tmp_path / "m.gguf"), n_threads=1, verbose=False
    )
    assert (
        guided.Vocabulary.from_tokenizer(llm).tokens
        == guided.Vocabulary.from_tokenizer(pieces).tokens
    )
    for pattern in " [a-z]{2} é🦊", "[a-z]{2}\n{2}":
        assert re.fullmatch(pattern, generate(llm, "Hi", guided.Regex(pattern)))
        assert re.fullmatch(
            pattern, complete(llm, "Hi", guided.LogitsHook(guided.Regex(pattern), llm))
        )
    # A chat's answer may begin with the token that it would have in training.
    chat, bias = [{"role": "user", "content": "Hi"}], {pieces.piece_to_id("▁no"): 99}
    assert generate(llm, chat, guided.Choice(["yes", "no"]), logit_bias=bias, max_tokens=2) == "no"
    assert json.loads(generate(llm, chat, guided.JsonSchema({"const": ["é"]}))) == ["é"]
    llm.close()
    with pytest.raises(guided.VocabularyError, match="has been closed"):
        generate(llm, "Hi", YEAR)

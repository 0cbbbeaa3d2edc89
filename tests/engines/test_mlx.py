"""mlx-lm on its CPU backend, in an environment without torch."""

import re
from importlib import util

import mlx.core as mx
import mlx_lm
import pydantic
import pytest
from asks import Answer, Ask, model_folder
from mlx_lm.models import llama

import guided
from guided.doctor.engines import check_engine
from guided.mlx import LogitsProcessor, generate

CAPITAL = guided.Regex("(Rome|Paris)!")
PROMPTS = {"The capital of France:\n": "Paris!", "And the capital of Italy:\n": "Rome!"}


def test_it_fits_without_torch():
    assert util.find_spec("torch") is None
    assert check_engine("mlx_lm").detail == f"{mlx_lm.__version__} fits"


def test_one_processor_serves_prompts_in_turn(engine):
    processor = LogitsProcessor(guided.Regex("[0-9]{3}"), engine.tokenizer)
    for prompt in "Item 1", "Item 10", "Item 1:":
        text = mlx_lm.generate(
            engine.model, engine.tokenizer, prompt, logits_processors=[processor]
        )
        assert re.fullmatch("[0-9]{3}", text)


def test_each_row_of_a_batch_needs_its_own(engine):
    processor, asks = (
        LogitsProcessor(CAPITAL, engine.tokenizer),
        [Ask(p, "regex", "") for p in PROMPTS],
    )
    assert engine.batch(asks, [processor, processor.clone()]) == list(map(Answer, PROMPTS.values()))
    for shared in asks, [Ask(prompt, "regex", "") for prompt in ("Item 1", "Item 10")]:
        with pytest.raises(guided.GuidedError, match="give each its own"):
            engine.batch(shared, [LogitsProcessor(guided.Regex("[0-9]{3}"), engine.tokenizer)] * 2)


@pytest.mark.parametrize("is_random", [True, False])
def test_a_draft_model_changes_nothing(engine, is_random):
    mx.random.seed(0)
    tiny = llama.Model(llama.ModelArgs("llama", 16, 1, 16, 1, 1e-5, 49152))
    options = {"draft_model": tiny if is_random else engine.model, "num_draft_tokens": 2}
    processor = LogitsProcessor(guided.Regex("[0-9]{4}"), engine.tokenizer)
    for prompt, year in (
        ("The Moon landing was in July ", "1969"),
        ("The Great War ended in ", "1918"),
    ):
        steps = list(
            mlx_lm.stream_generate(
                engine.model, engine.tokenizer, prompt, logits_processors=[processor], **options
            )
        )
        assert "".join(step.text for step in steps) == year
        assert is_random or any(step.from_draft for step in steps)


def test_bfloat16_stays_bfloat16(engine):
    model, tokenizer = mlx_lm.load(model_folder())
    assert model.model.embed_tokens.weight.dtype == mx.bfloat16
    assert re.fullmatch(
        "[a-c]{2}", generate(model, tokenizer, "A", guided.Regex("[a-c]{2}"), raw=True)
    )
    masked = LogitsProcessor(guided.Regex("[ab]"), tokenizer)(
        mx.array([5]), mx.ones((1, 49160), mx.bfloat16)
    )
    allowed = [token for token, score in enumerate(masked[0].tolist()) if score == 1]
    assert masked.dtype == mx.bfloat16 and tokenizer.decode(allowed) == "ab"


def test_a_chat_gives_an_object(engine):
    class City(pydantic.BaseModel):
        name: str = pydantic.Field(pattern="^[A-Za-z]+$")

    chat = [{"role": "user", "content": "Give the name of the capital of France, in JSON."}]
    assert generate(engine.model, engine.tokenizer, chat, City) == City(name="Paris")
    assert generate(engine.model, engine.tokenizer, "What is 2+2?", int) == 4


def test_every_end_token_a_budget_and_an_overruled_mask(engine):
    tokenizer = mlx_lm.load(model_folder(), lazy=True)[1]
    tokenizer.add_eos_token("<|endoftext|>")
    processor = LogitsProcessor(guided.Regex("7+;"), tokenizer, max_tokens=3)
    assert processor.vocabulary.eos_token_ids == (0, 2)
    assert mlx_lm.generate(engine.model, tokenizer, "777", logits_processors=[processor]) == "7;"
    with pytest.raises(guided.GenerationError, match="something overruled the mask"):
        processors = [processor, lambda _, logits: mx.zeros_like(logits).at[:, 500].add(1)]
        mlx_lm.generate(engine.model, tokenizer, "A", logits_processors=processors)

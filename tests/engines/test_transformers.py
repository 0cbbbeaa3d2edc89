"""transformers' continuous batching."""

import contextlib
import re

import pydantic
import pytest
import transformers

import guided
from guided.doctor.engines import check_engine
from guided.hf import constrain

LANDING = "The Moon landing was in July "


@contextlib.contextmanager
def running(engine, config=None, **settings):
    settings = transformers.GenerationConfig(eos_token_id=2, max_new_tokens=12, **settings)
    manager = engine.model.init_continuous_batching(settings, config or engine.config())
    constrain(manager, engine.tokenizer).start()
    try:
        yield manager
    finally:
        manager.stop(block=True)
        manager.destroy()


def texts(engine, manager, count):
    results = [manager.get_result(timeout=120) for _ in range(count)]
    assert not any(each.error for each in results)
    return {each.request_id: engine.tokenizer.decode(each.generated_tokens) for each in results}


def test_it_fits():
    assert check_engine("continuous_batching").detail == f"{transformers.__version__} fits"


def test_the_manager_takes_a_constraint_with_each_request(engine):
    ids = engine.tokenizer.encode(LANDING)
    with running(engine, engine.config(use_async_batching=True)) as manager:
        manager.add_request(ids, "year", constraint=guided.Regex("[0-9]{4}"))
        manager.add_request(ids, "free", 5)
        manager.add_request(ids, "budget", 3, constraint=guided.Regex("[0-9]+;"), budget=True)
        manager.add_request(ids, "end", constraint=bool, eos_token_id=0)
        with pytest.raises(guided.VocabularyError, match="<x>"):
            manager.add_request(ids, constraint=guided.Token("<x>"))
        found = texts(engine, manager, 4)
    assert found.pop("free").startswith("1969") and re.fullmatch(
        r"(true|false)<\|endoftext\|>", found.pop("end")
    )
    assert found == {"year": "1969<|im_end|>", "budget": "1;<|im_end|>"}


def test_the_mask_comes_before_top_k_in_every_sample(engine):
    with running(
        engine, do_sample=True, top_k=3, temperature=3.0, num_return_sequences=3
    ) as manager:
        manager.add_requests(
            [engine.tokenizer.encode(LANDING)], constraint=guided.Regex("[x-z]{3}é")
        )
        assert all(
            re.fullmatch(r"[x-z]{3}é<\|im_end\|>", each)
            for each in texts(engine, manager, 3).values()
        )


def test_preemption_and_chunked_prefill(engine, monkeypatch):
    state, restarts = transformers.generation.continuous_batching.RequestState, []
    restart = state.create_equivalent_initial_request
    monkeypatch.setattr(
        state, "create_equivalent_initial_request", lambda self: restarts.append(1) or restart(self)
    )
    config = engine.config(num_blocks=6, block_size=8, max_batch_tokens=8, safety_margin=0.0)
    digits = ["".join(str((n + k) % 10) for k in range(22)) for n in range(3)]
    prompts, constraints = (
        [f"{n}. {LANDING}" for n in range(3)],
        [guided.Choice([each]) for each in digits],
    )
    assert (
        engine.generate(prompts, constraints, continuous_batching_config=config, raw=True) == digits
        and restarts
    )


@pytest.mark.parametrize("do_sample", [False, True])
def test_a_row_with_no_token_left_fails_alone(engine, do_sample):
    options = {
        "suppress_tokens": engine.tokenizer.encode("x"),
        "do_sample": do_sample,
        "eos_token_id": 0,
    }
    wanted = [guided.Regex("[0-9]{2}"), guided.Regex("x")]
    good, bad = engine.generate(["a", "b"], wanted, return_exceptions=True, **options)
    assert good.isdigit() and "other settings ban all" in str(bad)


def test_types_descriptions_and_reasoning(engine):
    class City(pydantic.BaseModel):
        name: str

    wanted = [City, guided.Reasoning(guided.Choice(["Paris"]), 3)]
    city, reasoned = engine.generate(
        ["I live in Oslo.", "France's capital?"], wanted, describe=True
    )
    assert isinstance(city, City) and reasoned.reasoning and reasoned.answer == "Paris"
    with pytest.raises(guided.GuidedError, match="takes no streamer"):
        engine.generate("Hi", City, streamer=print)

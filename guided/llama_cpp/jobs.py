"""`generate`: the job of `guided.Model`, with the settings and the context of a `Llama`."""

from __future__ import annotations

import contextlib
import random
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar, overload

import llama_cpp

from guided import Constraint, DraftMemory, JsonSchema, Vocabulary
from guided.chat.prompts import Prompt
from guided.chat.readers import Gives
from guided.decoding.budgets import check_budget
from guided.decoding.sampling import Sampling
from guided.errors import GuidedError, brief
from guided.jobs.engine import Engine
from guided.jobs.generation import Generate, required
from guided.jobs.settings import read_settings
from guided.llama_cpp.backend import Handle
from guided.llama_cpp.engine import LlamaEngine, usable_length
from guided.llama_cpp.sampling import ChainSampler

Result = TypeVar("Result")

_PENALTIES = {"repeat_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
_SAMPLING = (
    *("top_k", "top_p", "min_p", "typical_p", *_PENALTIES),
    *("mirostat_mode", "mirostat_tau", "mirostat_eta"),
)
_WHOLE = ("seed", "top_k", "mirostat_mode")
_memories = weakref.WeakKeyDictionary[Any, DraftMemory]()


# fmt: off
@overload
def generate(llm: Any, prompt: Prompt, constraint: JsonSchema, **options: Any) -> Any: ...
@overload
def generate(llm: Any, prompt: Prompt, constraint: type[Result] | Gives[Result],
             **options: Any) -> Result: ...
@overload
def generate(llm: Any, prompt: Prompt, constraint: Constraint, **options: Any) -> str: ...
@overload
def generate(llm: Any, prompt: Prompt, constraint: object, **options: Any) -> Any: ...
# fmt: on


def generate(
    llm: Any,
    prompt: Prompt,
    constraint: object,
    *,
    describe: bool | None = None,
    raw: bool = False,
    max_tokens: int = 512,
    temperature: float = 0.0,
    seed: int | None = None,
    logit_bias: Mapping[int, float] | None = None,
    retries: int = 0,
    check: Callable[[Any], object] | None = None,
    **sampling: Any,
) -> Any:
    """As `guided.Model.generate`, with the sampling of `create_completion`.

    `sampling` takes its `top_k`, `top_p`, `min_p`, `typical_p`, penalties and Mirostat settings.
    """
    if not isinstance(llm, llama_cpp.Llama):
        raise GuidedError(f"llm must be a llama_cpp.Llama, not {type(llm).__name__}")
    if unknown := [name for name in sampling if name not in _SAMPLING]:
        raise GuidedError(f"{unknown[0]} is not one of the settings: {', '.join(_SAMPLING)}")
    for name, value in {"temperature": temperature, "seed": seed or 0, **sampling}.items():
        if not isinstance(value, int if name in _WHOLE else (int, float)):
            raise GuidedError(
                f"{name} must be a {'whole ' * (name in _WHOLE)}number, not {brief(value)}"
            )
    if llm.chat_handler is not None and not isinstance(prompt, str):
        raise GuidedError(
            "a chat needs the template in the GGUF file, and no chat_handler: pass a string, "
            "or give create_chat_completion a guided.LogitsHook"
        )
    checking = {"retries": retries, "check": check}
    settings = replace(
        read_settings("generate", checking, checking),
        describe=describe,
        raw=raw,
        sampling=Sampling(_bias(logit_bias, Vocabulary.from_tokenizer(llm).size)),
        max_tokens=check_budget(max_tokens, "max_tokens", ()) or llm.n_ctx(),
    )
    # Without one, the Llama's own moves on, as it does in `create_completion`.
    llm.set_seed(random.Random(llm._seed).randint(0, 2**32) if seed is None else seed)
    with _borrowed(llm) as engine:
        job = Generate(engine, prompt, required(constraint), settings)
        if temperature or any(sampling.get(name, off) != off for name, off in _PENALTIES.items()):
            job.call.usual_sampler = lambda request: ChainSampler(
                llm, settings.sampling, {"temp": temperature, **sampling}, request.prompt.length
            )
        return job.run()


@contextlib.contextmanager
def _borrowed(llm: Any) -> Iterator[Engine]:
    """An engine on the Llama's own context, which takes no more memory and shares its prefix."""
    length = usable_length(llm)
    engine = LlamaEngine(llm, Handle(llm.ctx), length)
    engine.memory = _memories.setdefault(llm, DraftMemory())
    engine.loop.backend.max_sequences = 1
    prefixes = engine.loop.prefixes
    prefixes.most_tokens = length
    if llm.context_params.embeddings:  # Those calls leave other sequences behind.
        llm._ctx.kv_cache_clear()
    prefixes.held[0] = llm.input_ids[: llm.n_tokens].tolist()
    prefixes.cut(0, llm.n_tokens)
    prefixes.keep(0, llm.n_tokens)
    llama_cpp.llama_set_embeddings(llm.ctx, False)
    try:
        yield engine
    finally:
        llama_cpp.llama_set_embeddings(llm.ctx, llm.context_params.embeddings)
        # With `logits_all`, the Llama counts on having the scores of its prefix.
        held = [] if llm._logits_all else prefixes.held.get(0, [])
        held = held[: engine.loop.backend.truncate(0, len(held))]
        llm.input_ids[: len(held)], llm.n_tokens, llm._requires_eval = held, len(held), True


def _bias(logit_bias: Mapping[int, float] | None, size: int) -> dict[int, float]:
    try:
        return {range(size).index(int(k)): float(v) for k, v in (logit_bias or {}).items()}
    except (AttributeError, TypeError, ValueError):
        raise GuidedError(
            f"logit_bias maps token ids to numbers, not {brief(logit_bias)}"
        ) from None

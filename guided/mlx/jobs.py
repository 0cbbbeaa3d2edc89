"""`generate`, as a function that takes the arguments of `mlx_lm.stream_generate`."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlx_lm.generate import generate_step, speculative_generate_step, stream_generate

from guided.chat.prompts import Prompt
from guided.chat.requests import Request
from guided.compiler import compile
from guided.decoding.budgets import check_budget
from guided.decoding.outputs import Output
from guided.errors import GenerationError, GuidedError
from guided.jobs.engine import Call, Steps, Writer
from guided.jobs.generation import Generate, required
from guided.jobs.settings import Settings, read_settings
from guided.mlx.engine import MlxEngine
from guided.mlx.processor import LogitsProcessor


def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    describe: bool | None = None,
    raw: bool = False,
    max_tokens: int = 512,
    retries: int = 0,
    check: Callable[[Any], object] | None = None,
    **options: Any,
) -> Any:
    """As `guided.Model.generate`, but it keeps nothing from call to call.

    With `options`, which are those of `mlx_lm.stream_generate`, it runs in mlx-lm's own loop,
    without guided's drafts.
    """
    limit = check_budget(max_tokens, "max_tokens", ()) or sys.maxsize
    if prompt == "":
        raise GuidedError("the prompt is empty")
    known = {
        name
        for step in (generate_step, speculative_generate_step)
        for name in inspect.signature(step).parameters
    }
    if unknown := [name for name in options if name not in known]:
        raise GuidedError(
            f"mlx_lm.stream_generate takes no {unknown[0]}: to sample, pass a sampler, "
            "or use guided.Model(model, tokenizer).generate"
        )
    options = {name: value for name, value in options.items() if value is not None}
    if retries and "prompt_cache" in options:
        raise GuidedError("retries cannot go with prompt_cache, which would get the prompt twice")
    engine = _OwnLoop(model, tokenizer, options) if options else MlxEngine(model, tokenizer)
    checking = {"retries": retries, "check": check}
    settings = read_settings("generate", checking, checking)
    settings = replace(settings, describe=describe, raw=raw, max_tokens=limit)
    return Generate(engine, prompt, required(constraint), settings).run()


class _OwnLoop(MlxEngine):
    def __init__(self, model: Any, tokenizer: Any, options: Mapping[str, Any]) -> None:
        super().__init__(model, tokenizer)
        self._model, self._tokenizer, self._options = model, tokenizer, options

    def writer(self, requests: Sequence[Request], call: Call) -> Writer:
        def write(pending: deque[Request]) -> Steps:
            while pending:
                request = pending.popleft()
                yield [(request, self._write_one(request, call.settings))]

        return write

    def _write_one(self, request: Request, settings: Settings) -> Output:
        vocabulary, options = self.target.vocabulary, dict(self._options)
        limit = self.limit(request.prompt.length, request.extra_tokens, settings)
        output = Output(vocabulary, None, limit, is_done=True)
        if (constraint := request.reader.constraint) is not None:
            output.index = compile(constraint, vocabulary)
            others = options.get("logits_processors", ())
            options["logits_processors"] = [*others, LogitsProcessor(constraint, vocabulary)]
        prompt = request.prompt.token_ids
        steps = stream_generate(self._model, self._tokenizer, prompt, limit.tokens, **options)
        with contextlib.closing(steps):
            output.token_ids += [step.token for step in steps]
        output.is_at_limit = len(output.token_ids) == limit.tokens
        if not (reading := output.read()).has_ended and reading.length < len(output.token_ids):
            output.error = GenerationError(
                f"token {reading.length} of the output is one that the constraint forbids: "
                "the logits were NaN, or something overruled the mask"
            )
        return output

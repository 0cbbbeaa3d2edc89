"""Constrained generation with mlx-lm."""

from __future__ import annotations

import sys
from typing import Any

from guided import Vocabulary
from guided.chat.prompts import Prompt, Target
from guided.chat.requests import Request
from guided.chat.single import run_single
from guided.decoding.budgets import check_budget
from guided.decoding.contexts import context_of
from guided.decoding.outputs import whole_text
from guided.errors import GuidedError
from guided.packages import require

require("guided.mlx", "mlx", "mlx", "mlx_lm")
import mlx_lm  # noqa: E402

from guided.mlx.processor import LogitsProcessor  # noqa: E402

__all__ = ["LogitsProcessor", "generate"]


def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    describe: bool | None = None,
    raw: bool = False,
    max_tokens: int = 512,
    **options: Any,
) -> Any:
    """Generate output that satisfies `constraint`: text, or an instance of a type.

    The prompt, `describe` and `raw` are as in `guided.hf.generate`. `options` go to
    `mlx_lm.stream_generate`. Output that reaches `max_tokens` raises `IncompleteOutputError`.
    """
    max_tokens = check_budget(max_tokens, "max_tokens", ()) or sys.maxsize
    if prompt == "":
        raise GuidedError("the prompt is empty")
    context = context_of(getattr(getattr(model, "language_model", model), "args", None))
    others = options.pop("logits_processors", None) or ()

    def run(request: Request) -> Any:
        reader, prompt_ids = request.reader, request.prompt.token_ids
        assert reader.constraint is not None and prompt_ids is not None
        limit, remedy = max_tokens, "raise max_tokens"
        if context is not None and (room := context - len(prompt_ids)) <= limit:
            limit, remedy = room, f"the model's {context} positions are full: shorten the prompt"
        processor = LogitsProcessor(reader.constraint, tokenizer)
        options["logits_processors"] = [*others, processor]
        steps = mlx_lm.stream_generate(model, tokenizer, prompt_ids, max_tokens=limit, **options)
        token_ids = [step.token for step in steps]
        (index,) = processor._indexes.fit(processor.vocabulary.size)
        assert index is not None
        return reader.read(whole_text(index, processor.vocabulary, token_ids, remedy))

    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    target = Target(tokenizer, vocabulary, context and context - 1)
    return run_single(target, prompt, constraint, describe, raw, run)

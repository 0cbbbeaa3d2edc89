"""Constrained generation with mlx-lm."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from guided import Constraint, Matcher, allocate_bitmask
from guided.chat.readers import reader_of, result_of
from guided.decoding.budgets import check_budget
from guided.decoding.guarded import fill_only
from guided.decoding.indexes import Indexes
from guided.decoding.outputs import whole_text
from guided.errors import ConstraintError, GenerationError, GuidedError, brief
from guided.packages import require

require("guided.mlx", "mlx", "mlx", "mlx_lm")
import mlx.core as mx  # noqa: E402
import mlx_lm  # noqa: E402

__all__ = ["LogitsProcessor", "generate"]

# Far more than the latest steps of any batch, with their drafts.
_REMEMBERED_STEPS = 16_384


class LogitsProcessor:
    """One of mlx-lm's `logits_processors`. Only the packed mask goes to MLX.

    Ids that are an earlier call's and one more are a step, and any others a new prompt. So one
    processor serves any number of prompts, in turn or in a batch. `max_tokens` is a budget.
    """

    def __init__(
        self,
        constraint: Constraint,
        tokenizer: object,
        eos_token_ids: int | Sequence[int] | None = None,
        *,
        max_tokens: int | None = None,
    ) -> None:
        if constraint is None:
            raise ConstraintError("no constraint was given")
        self._indexes = Indexes([constraint], tokenizer, eos_token_ids)
        self.vocabulary = self._indexes.vocabulary
        self._budget = check_budget(
            max_tokens, "max_tokens", self._indexes.fit(self.vocabulary.size)
        )
        self._matchers: OrderedDict[bytes, Matcher] = OrderedDict()

    def __call__(self, token_ids: Any, logits: Any) -> Any:
        width = logits.shape[-1]
        matcher, bitmask = (
            self._find(np.array(token_ids, np.int64), width),
            allocate_bitmask(1, width),
        )
        if matcher.is_finished:  # The engine asks once more before it sees the end.
            fill_only(bitmask, 0, min(self.vocabulary.eos_token_ids))
        else:
            matcher.fill_bitmask(bitmask)
        words = mx.array(bitmask[0].view(np.uint32))
        bits = (words[:, None] >> mx.arange(32, dtype=mx.uint32)) & 1
        return mx.where(bits.reshape(-1)[:width], logits, mx.array(-math.inf, logits.dtype))

    def _find(self, ids: Any, width: int) -> Matcher:
        if ids.ndim != 1:
            raise GuidedError(f"token_ids must be those of one sequence, not of shape {ids.shape}")
        digest = blake2b(ids[:-1].tobytes(), digest_size=16)
        parent = self._matchers.get(digest.digest())
        digest.update(ids[-1:].tobytes())
        if (matcher := self._matchers.pop(key := digest.digest(), None)) is None:
            matcher = self._start(width) if parent is None else parent.fork()
            if parent is not None and not parent.is_finished and not matcher.advance(int(ids[-1])):
                raise GenerationError(
                    f"token {parent.token_count} of the output (id {ids[-1]}) is one that the "
                    "constraint forbids: the logits are NaN, or something overruled the mask"
                )
        self._matchers[key] = matcher
        if len(self._matchers) > _REMEMBERED_STEPS:
            self._matchers.popitem(last=False)
        return matcher

    def _start(self, width: int) -> Matcher:
        (index,) = self._indexes.fit(width)
        assert index is not None
        return index.matcher(self._budget)


def generate(
    model: Any,
    tokenizer: Any,
    prompt: str | Sequence[Mapping[str, Any]],
    constraint: object,
    *,
    max_tokens: int = 512,
    **options: Any,
) -> Any:
    """Generate output that satisfies `constraint`: text, or an instance of a type.

    A string is used as it is, and a chat goes through the template. `options` go to
    `mlx_lm.stream_generate`. Output that reaches `max_tokens` raises `IncompleteOutputError`.
    """
    reader = reader_of(constraint)
    if reader.constraint is None:
        raise ConstraintError("no constraint was given")
    check_budget(max_tokens, "max_tokens", ())
    processor = LogitsProcessor(reader.constraint, tokenizer)
    options["logits_processors"] = [*(options.get("logits_processors") or ()), processor]
    given = prompt if isinstance(prompt, str) else _encode_chat(tokenizer, prompt)
    steps = mlx_lm.stream_generate(model, tokenizer, given, max_tokens=max_tokens, **options)
    token_ids = [step.token for step in steps]
    (index,) = processor._indexes.fit(processor.vocabulary.size)
    assert index is not None
    return result_of(reader, whole_text(index, processor.vocabulary, token_ids, "raise max_tokens"))


def _encode_chat(tokenizer: Any, chat: Any) -> list[int]:
    is_chat = isinstance(chat, Sequence) and all(isinstance(each, Mapping) for each in chat)
    if not is_chat or not chat or not all(isinstance(m.get("content") or "", str) for m in chat):
        raise GuidedError(f"the prompt must be a string, or messages with text, not {brief(chat)}")
    try:
        return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True))
    except Exception as error:  # A template is the model author's code, and may raise anything.
        raise GuidedError(f"the chat template refused the prompt: {error}") from error

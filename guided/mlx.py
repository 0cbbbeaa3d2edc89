"""Constrained generation with mlx-lm."""

from __future__ import annotations

import copy
import math
import sys
from collections import OrderedDict
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from guided import Constraint, Matcher, Vocabulary, allocate_bitmask
from guided.chat.prompts import Prompt, Target
from guided.chat.requests import Request
from guided.chat.single import run_single
from guided.decoding.budgets import check_budget
from guided.decoding.contexts import context_of
from guided.decoding.guarded import fill_only
from guided.decoding.indexes import Indexes
from guided.decoding.outputs import whole_text
from guided.errors import ConstraintError, GenerationError, GuidedError
from guided.packages import require

require("guided.mlx", "mlx", "mlx", "mlx_lm")
import mlx.core as mx  # noqa: E402
import mlx_lm  # noqa: E402

__all__ = ["LogitsProcessor", "generate"]

# Far more than any draft has tokens, or any batch rows.
_REMEMBERED_STEPS = 4096


class LogitsProcessor:
    """One of mlx-lm's `logits_processors`. Only the packed mask goes to MLX.

    It serves prompts in turn. In a batch, each row needs a `clone()`. `max_tokens` is a budget.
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
        self._forget()

    def clone(self) -> LogitsProcessor:
        """For another row, with the same compiled constraint."""
        twin = copy.copy(self)
        twin._forget()
        return twin

    def _forget(self) -> None:
        self._matchers: OrderedDict[bytes, Matcher] = OrderedDict()  # the latest call's last
        self._may_rewind = False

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
        before, latest = digest.digest(), next(reversed(self._matchers), None)
        digest.update(ids[-1:].tobytes())
        if (parent := self._matchers.get(before)) is None:
            # With a draft model the ids begin at the prompt's last token, and go back and forth.
            matcher, self._may_rewind = self._start(width), len(ids) == 1
        elif before != latest and not self._may_rewind:
            raise GuidedError("these ids are another row's: give each its own processor.clone()")
        elif not (matcher := parent.fork()).is_finished and not matcher.advance(int(ids[-1])):
            self._forget()
            raise GenerationError(
                f"token {parent.token_count} of the output (id {ids[-1]}) is one that the "
                "constraint forbids: the logits are NaN, or something overruled the mask"
            )
        self._matchers[key := digest.digest()] = matcher
        self._matchers.move_to_end(key)
        if len(self._matchers) > _REMEMBERED_STEPS:
            self._matchers.popitem(last=False)
        if matcher.is_finished and not self._may_rewind:
            self._forget()
        return matcher

    def _start(self, width: int) -> Matcher:
        (index,) = self._indexes.fit(width)
        assert index is not None
        return index.matcher(self._budget)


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

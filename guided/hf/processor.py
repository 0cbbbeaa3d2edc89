"""The logits processor that `model.generate()` calls at every step."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import transformers

import guided
from guided.hf.rows import Batch


class LogitsProcessor(transformers.LogitsProcessor):
    """Keeps every row of a batch within a constraint.

    `eos_token_ids` must be tokens that `generate()` stops at; the default is the tokenizer's own.

    One processor serves one `generate()` call at a time. It notices a new call by its prompt,
    unless that reads as a step of the last call: the old prompt, some or all of its output, and at
    most one more token. Use a new processor for such a prompt.
    """

    # Continuous batching shows a processor only the last token of each row.
    supports_continuous_batching = False

    def __init__(
        self,
        constraint: guided.Constraint,
        tokenizer: object,
        eos_token_ids: Sequence[int] | None = None,
    ) -> None:
        self._constraint = constraint
        self._tokenizer = tokenizer
        self._vocabulary = guided.Vocabulary.from_tokenizer(tokenizer, eos_token_ids=eos_token_ids)
        self.index = guided.compile(constraint, self._vocabulary)
        self._batch: Batch | None = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return a copy of `scores` in which the tokens that may not come next are -inf."""
        width = scores.shape[-1]
        # A copy, because rows outlive the step and the caller may write to its tensor.
        token_ids = input_ids.to("cpu", torch.int64, copy=True).numpy()
        if self._batch is None or not self._batch.follow(token_ids):
            self._fit_vocabulary(width)
            self._batch = Batch(self.index, prompts=token_ids)

        # A draft model shares the processor, and its scores may have another width.
        bitmask = guided.allocate_bitmask(len(token_ids), max(width, self._vocabulary.size))
        stopped = []
        for number, row in enumerate(self._batch.rows):
            if row.is_running:
                row.matcher.fill_bitmask(bitmask, number)
            else:
                bitmask[number] = 0
                stopped.append(number)

        masked = scores.clone()  # Prompt lookup hands the same tensor in again.
        guided.apply_bitmask(masked, bitmask)
        if stopped:
            # Stopped rows are still sampled from, so each needs one finite score.
            masked[stopped, self._vocabulary.eos_token_ids[0]] = 0.0
        return masked

    def _fit_vocabulary(self, width: int) -> None:
        """Drop the tokens that the model has no score for: counting on one is a dead end."""
        if width < self._vocabulary.size:
            self._vocabulary = guided.Vocabulary.from_tokenizer(
                self._tokenizer, size=width, eos_token_ids=self._vocabulary.eos_token_ids
            )
            self.index = guided.compile(self._constraint, self._vocabulary)

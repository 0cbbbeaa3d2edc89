"""Notices rows whose scores leave no token to pick, and decides when that is an error."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from guided.errors import GenerationError
from guided.hf.calls import Call
from guided.hf.rows import Batch

# The verdicts on a row. From NO_TOKEN up, it is stuck.
CAN_GO_ON, CAN_END, NO_TOKEN, NOT_A_NUMBER = range(4)

_CAUSES = {
    NO_TOKEN: (
        "no token that the constraint allows has a finite score. These settings can cause it: "
        "min_new_tokens, min_length, no_repeat_ngram_size, encoder_no_repeat_ngram_size, "
        "bad_words_ids, suppress_tokens, begin_suppress_tokens, sequence_bias, "
        "forced_bos_token_id, forced_eos_token_id, prefix_allowed_tokens_fn, "
        "or another logits processor"
    ),
    NOT_A_NUMBER: (
        "the scores are NaN. These settings can cause it: dtype=float16 or quantised weights that "
        "overflow, an attention_mask that hides a whole row, or another logits processor"
    ),
}


def examine(masked: torch.Tensor, eos_token_ids: Sequence[int]) -> torch.Tensor:
    """Give a verdict on each row of masked scores, without leaving their device."""
    best = masked.amax(dim=1)  # NaN if any is.
    ends = [token for token in eos_token_ids if token < masked.shape[1]]
    verdicts = (masked[:, ends] > -math.inf).any(dim=1).long()
    return verdicts.masked_fill(best == -math.inf, NO_TOKEN).masked_fill(best.isnan(), NOT_A_NUMBER)


def can_all_go_on(masked: torch.Tensor) -> bool:
    """Whether no row is stuck. This waits for the device, but takes far fewer operations."""
    return all(best > -math.inf for best in masked.amax(dim=1).tolist())  # NaN is not greater.


class Health:
    """Judges the verdicts of one `generate()` call."""

    def __init__(self) -> None:
        # The length and the error of a stuck draft position, which may yet be rejected.
        self._suspect: tuple[int, GenerationError] | None = None
        self._prompts_with_an_end: set[int] = set()

    @property
    def is_suspect(self) -> bool:
        """Whether the row has gone on from a draft position at which it was stuck."""
        return self._suspect is not None

    def judge(self, verdicts: list[int], batch: Batch, call: Call) -> None:
        """Raise if the verdicts on the batch's latest step mean that some output is lost."""
        running = {n: verdicts[n] for n, row in enumerate(batch.rows) if row.is_running}
        self._prompts_with_an_end.update(
            number // call.beams for number, verdict in running.items() if verdict == CAN_END
        )
        alive = {number // call.beams for number, verdict in running.items() if verdict < NO_TOKEN}
        for number, verdict in running.items():
            if verdict < NO_TOKEN:
                continue
            prompt = number // call.beams
            has_other_beams = prompt in alive or prompt in self._prompts_with_an_end
            if call.beams > 1 and verdict == NO_TOKEN and has_other_beams:
                continue
            error = GenerationError(
                f"row {prompt} cannot go on after {batch.length - batch.prompt_length} tokens: "
                + _CAUSES[verdict]
            )
            if not call.is_draft and call.settled_length in (None, batch.length):
                raise error
            self._suspect = self._suspect or (batch.length, error)

    def move_to(self, length: int, call: Call) -> None:
        """Forget a stuck draft position that was taken back, or raise for one that was kept."""
        if self._suspect is not None:
            stuck_length, error = self._suspect
            if length <= stuck_length:
                self._suspect = None
            elif call.settled_length is not None and stuck_length < call.settled_length:
                raise error

"""Notices rows whose scores leave no token to pick, and decides when that is an error."""

from __future__ import annotations

import math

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


class Findings:
    """What a step's masked scores leave to each row, found without leaving their device."""

    def __init__(self, masked: torch.Tensor, eos_token_ids: torch.Tensor | None) -> None:
        """Only beam search needs to know which rows can end."""
        self._best = masked.amax(dim=1, keepdim=True)  # NaN if any is.
        self.can_go_on = self._best > -math.inf  # NaN is not greater.
        self.column = self.can_go_on  # for each row, 1 if it can go on, and 2 if it can end
        if eos_token_ids is not None:
            can_end = (masked.index_select(1, eos_token_ids) > -math.inf).any(dim=1, keepdim=True)
            self.column = self.can_go_on * (1 + can_end)

    def verdicts(self, column: list[int] | None = None) -> list[int]:
        """`column` is given if it has been read already."""
        column = column or self.column.flatten().tolist()
        verdicts = [(NO_TOKEN, CAN_GO_ON, CAN_END)[each] for each in column]
        if NO_TOKEN not in verdicts:
            return verdicts
        pairs = zip(verdicts, self._best.isnan().flatten().tolist(), strict=True)
        return [NOT_A_NUMBER if is_nan else verdict for verdict, is_nan in pairs]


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

"""Notices rows whose scores leave no token to pick, and decides when that is an error."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch

from guided import Vocabulary
from guided.decoding.follower import Row
from guided.errors import GenerationError
from guided.hf.calls import Call
from guided.hf.rows import Batch
from guided.hf.settings import list_token_ids
from guided.hf.transfers import Constants

# What beam search itself gives a beam that must lose.
_LOSING_SCORE = -1e9

# What a step leaves to a row.
STUCK, CAN_GO_ON, CAN_END = range(3)

_NO_TOKEN = (
    "no token that the constraint allows has a finite score. These settings can cause it: "
    "min_new_tokens, min_length, no_repeat_ngram_size, encoder_no_repeat_ngram_size, "
    "bad_words_ids, suppress_tokens, begin_suppress_tokens, sequence_bias, "
    "forced_bos_token_id, forced_eos_token_id, prefix_allowed_tokens_fn, "
    "or another logits processor"
)
_NOT_A_NUMBER = (
    "the scores are NaN. These settings can cause it: dtype=float16 or quantised weights that "
    "overflow, an attention_mask that hides a whole row, or another logits processor"
)


class Findings(NamedTuple):
    """Of one step. The tensors are columns, and stay on the device of its scores."""

    flags: torch.Tensor  # STUCK, CAN_GO_ON or, under beam search, CAN_END
    best: torch.Tensor  # the greatest score, or NaN if any is
    rows: list[Row]
    length: int  # of the ids
    beams: int
    is_draft: bool  # It may yet be taken back.


def can_all_go_on(masked: torch.Tensor) -> bool:
    """Whether no row is stuck. This waits for the device, but takes far fewer operations."""
    return all(best > -math.inf for best in masked.amax(dim=1).tolist())  # NaN is not greater.


class Health:
    """For one `generate()` call."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.unread: Findings | None = None
        self._ends = vocabulary.eos_token_ids
        self._filler = next((n for n, text in enumerate(vocabulary.tokens) if n and text), 0)
        self._constants = Constants()
        # The length and the error of a stuck draft position, which may yet be rejected.
        self._suspect: tuple[int, GenerationError] | None = None
        self._prompts_with_an_end: set[int] = set()

    @property
    def is_suspect(self) -> bool:
        """Whether the row has gone on from a draft position at which it was stuck."""
        return self._suspect is not None

    def examine(
        self, masked: torch.Tensor, batch: Batch, call: Call, is_on_host: bool
    ) -> torch.Tensor:
        """Leave a stuck row one token that is not an end, so that it lasts until it is judged."""
        constants, best = self._constants, masked.amax(dim=1, keepdim=True)
        flags = can_go_on = best > -math.inf
        if call.beams > 1:
            ends = [token for token in self._ends if token < masked.shape[1]]
            scores = masked.index_select(1, constants.numbers("ends", ends, masked.device))
            flags = can_go_on * (1 + (scores > -math.inf).any(dim=1, keepdim=True))
        is_draft = call.is_draft or call.settled_length not in (None, batch.length)
        findings = Findings(flags, best, batch.rows, batch.length, call.beams, is_draft)
        # Reading the flags now would be a second wait for the device, so they travel with the next
        # step's ids. After the last step there is none.
        if is_on_host or batch.rows[0].length + 1 >= call.room_after(batch.prompt_length):
            self._judge(findings, flags.flatten().tolist())
        else:
            self.unread = findings

        if free := [number for number, row in enumerate(batch.rows) if row.matcher is None]:
            can_go_on = can_go_on.index_fill(0, constants.numbers("free", free, masked.device), 1)
        if is_on_host and can_go_on.all():
            return masked
        score = max(_LOSING_SCORE, torch.finfo(masked.dtype).min) if call.beams > 1 else 0.0
        return torch.where(can_go_on, masked, constants.only(self._filler, score, masked))

    def move_to(self, batch: Batch, call: Call, flags: list[int]) -> None:
        """After the batch has taken a step. `flags` are those of the unread findings."""
        findings, self.unread = self.unread, None
        if findings is not None:
            self._judge(findings, flags)
        if self._suspect is not None:
            stuck_length, error = self._suspect
            if batch.length <= stuck_length:  # The draft was taken back.
                self._suspect = None
            elif call.settled_length is not None and stuck_length < call.settled_length:
                raise error
        if call.is_generate and call.has_final_ids:
            _check_obeyed(batch.rows, call)

    def _judge(self, findings: Findings, flags: list[int]) -> None:
        """Raise if some output is lost."""
        beams = findings.beams
        running = [number for number, row in enumerate(findings.rows) if row.is_running]
        self._prompts_with_an_end.update(n // beams for n in running if flags[n] == CAN_END)
        alive = self._prompts_with_an_end | {n // beams for n in running if flags[n] != STUCK}
        for number in (n for n in running if flags[n] == STUCK):
            is_nan = math.isnan(findings.best[number].item())
            if is_nan or number // beams not in alive:
                error = GenerationError(
                    f"row {number // beams} cannot go on after {findings.rows[number].length} "
                    f"tokens: {_NOT_A_NUMBER if is_nan else _NO_TOKEN}"
                )
                if not findings.is_draft:
                    raise error
                self._suspect = self._suspect or (findings.length, error)


def _check_obeyed(rows: list[Row], call: Call) -> None:
    """With neither beams nor drafts, only padding has a reason to go against a mask."""
    for number, (matcher, length, token) in enumerate(rows):
        is_new = token is not None and matcher and matcher.token_count == length - 1
        if is_new and token not in [
            *list_token_ids(call.pad_token_id),
            *list_token_ids(call.eos_token_id),
        ]:
            raise GenerationError(
                f"row {number} took token {token}, which the constraint forbids: something "
                "overruled the mask, so put this logits processor after all others"
            )

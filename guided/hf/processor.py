"""The logits processor that `model.generate()` calls at every step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import transformers

import guided
from guided.decoding.budgets import check_budget
from guided.decoding.indexes import Indexes
from guided.errors import ConstraintError, GenerationError, GuidedError
from guided.hf.calls import Call, find_call
from guided.hf.health import Findings, Health, can_all_go_on
from guided.hf.paged import guard_generate_batch
from guided.hf.rows import Batch
from guided.hf.settings import list_token_ids
from guided.hf.transfers import Constants, Download

# What beam search itself gives a beam that must lose.
_LOSING_SCORE = -1e9


class LogitsProcessor(transformers.LogitsProcessor):
    """Keeps every row of a batch within a constraint.

    A list of constraints gives one per prompt, with None for a prompt whose output is free.
    `eos_token_ids` must be tokens that `generate()` stops at. By default they are just those, or
    in a decoding loop of your own the tokenizer's.

    `max_new_tokens` is a budget: every constrained row is valid, and has ended, within that many
    tokens, or within the limit of the `generate()` call if that is lower.

    One processor serves one `generate()` call at a time, and any number in turn. Called from a
    decoding loop of your own it has only the ids to go by, and cannot tell a new prompt that
    continues the last output from a further step: call `reset()` before such a prompt.
    """

    # Continuous batching shows a processor only the last token of each row.
    supports_continuous_batching = False

    def __init__(
        self,
        constraint: guided.Constraint | Sequence[guided.Constraint | None],
        tokenizer: object,
        eos_token_ids: int | Sequence[int] | None = None,
        max_new_tokens: int | None = None,
    ) -> None:
        constraints: list[Any]
        constraints = list(constraint) if isinstance(constraint, (list, tuple)) else [constraint]
        if not constraints or constraint is None:
            raise ConstraintError("no constraint was given: pass one, or a list with one a prompt")
        self._indexes = self._given_indexes = Indexes(constraints, tokenizer, eos_token_ids)
        self._budget = check_budget(max_new_tokens, "max_new_tokens", self.indexes)
        self._filler = next((n for n, text in enumerate(self.vocabulary.tokens) if n and text), 0)
        self.reset()
        guard_generate_batch(LogitsProcessor)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_fetched": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        guard_generate_batch(LogitsProcessor)

    def reset(self) -> None:
        """Forget the last call, so that whatever ids come next are a prompt."""
        self._batch: Batch | None = None
        self._call = Call()
        self._health = Health()
        self._unread: Findings | None = None
        self._fetched: tuple[torch.Tensor, Download] | None = None  # for those ids
        self._constants = Constants()
        self._last_ids: torch.Tensor | None = None
        self._was_pressed = False

    @property
    def vocabulary(self) -> guided.Vocabulary:
        """The tokenizer's whole vocabulary. Its `decode` reads an output as the constraint does."""
        return self._indexes.vocabulary

    @property
    def indexes(self) -> Sequence[guided.Index | None]:
        """The index of each constraint, on the whole of the tokenizer's vocabulary."""
        return self._indexes.fit(self._indexes.vocabulary.size)

    @property
    def prompt_length(self) -> int:
        """The number of ids that each row had at the first step of the latest call."""
        return 0 if self._batch is None else self._batch.prompt_length

    @property
    def was_called(self) -> bool:
        """Whether it has masked any scores since it was made or reset."""
        return self._batch is not None

    @property
    def was_pressed(self) -> bool:
        """Whether the budget changed a mask in the latest call, dropped beams and drafts too."""
        return self._was_pressed

    @property
    def has_final_ids(self) -> bool:
        """Whether each step of the latest call settled its token, with no beams or assistant."""
        return self._call.beams == 1 and self._call.settled_length is None

    def new_matcher(self, place: int = 0) -> guided.Matcher | None:
        """A matcher that replays the latest call's masks for a constraint. None for a free one."""
        if self._batch is None:
            raise GuidedError("the processor has not been called since it was made or reset")
        return self._batch.new_matcher(place)

    def prefetch(self, input_ids: torch.Tensor, scores: object = None, **options: object) -> bool:
        """A stopping criterion that never stops. It starts to copy the new ids to the host.

        The next step can then find its masks while the device is still busy with the forward pass.
        """
        batch = self._batch
        if (
            batch
            and self.has_final_ids
            and not _is_on_host(input_ids)
            and batch.could_reach(*input_ids.shape)
        ):
            self._fetched = input_ids, self._fetch(batch, input_ids)
        return False

    def start_matchers(self, width: int) -> list[guided.Matcher | None]:
        """For each constraint, a matcher at its start, for a model that scores `width` tokens."""
        indexes = self._indexes.fit(width)
        return [None if index is None else index.matcher(self._budget) for index in indexes]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return a copy of `scores` in which the tokens that may not come next are -inf."""
        _check_arguments(input_ids, scores)
        call = find_call()
        if call.is_foreign:
            return scores  # The main model will reject whatever the constraint forbids.
        batch = self._follow(input_ids, call) or self._start(input_ids, scores.shape[1], call)
        self._call = call
        self._last_ids = input_ids.clone() if call.identity is None else None

        masked = self._mask(scores, batch)
        self._unread = self._fetched = None
        if call.beams == 1 and _is_on_host(masked) and can_all_go_on(masked):
            return masked
        ends = [token for token in self.vocabulary.eos_token_ids if token < masked.shape[1]]
        findings = Findings(
            masked, self._constants.numbers("ends", ends, masked.device) if call.beams > 1 else None
        )
        masked = self._fill_stuck_rows(masked, findings.can_go_on, batch, call)
        # Reading the findings now would be a second wait for the device, so they travel with the
        # next step's ids. After the last step there is none.
        is_last = call.max_length is not None and batch.length + 1 >= call.max_length
        if _is_on_host(masked) or is_last:
            self._health.judge(findings.verdicts(), batch, call)
        else:
            self._unread = findings
        return masked

    def _start(self, input_ids: torch.Tensor, width: int, call: Call) -> Batch:
        rows, length = input_ids.shape
        self._indexes = self._given_indexes.ending_with(list_token_ids(call.eos_token_id))
        indexes = self._indexes.fit(width)
        if len(indexes) > 1 and rows % (len(indexes) * call.beams):
            raise GuidedError(
                f"{len(indexes)} constraints do not fit a batch of {rows} rows: "
                "give one for each prompt, with None for a free one"
            )
        budget = self._budget
        if budget is not None and call.max_length is not None:
            budget = min(budget, max(call.max_length - length, 1))
        check_budget(budget, "max_new_tokens", indexes)
        self.reset()
        self._batch = Batch(indexes, rows, length, budget)
        return self._batch

    def _follow(self, input_ids: torch.Tensor, call: Call) -> Batch | None:
        """Move the batch on to this step. None if the ids are a prompt."""
        batch = self._batch
        rows, length = input_ids.shape
        if batch is None or not call.is_same(self._call) or length == batch.prompt_length:
            return None
        if batch.could_reach(rows, length) and self._step(batch, input_ids):
            self._health.move_to(length, call)
            if call.identity is not None and call.beams == 1 and call.settled_length is None:
                _check_obeyed(batch, call)
            return batch
        if call.identity is None:
            return None
        raise GenerationError(
            "this decoding method cannot be constrained: it changed the number of rows, or added "
            "tokens that the logits processor was not asked about"
        )

    def _fetch(self, batch: Batch, input_ids: torch.Tensor) -> Download:
        """The step's one copy: the columns of ids that tell the rows apart, and a few flags."""
        columns = batch.columns(input_ids.shape[1])
        parts = [input_ids[:, column : column + 1] for column in columns]
        if self._unread is not None:
            parts.append(self._unread.column.to(input_ids.device))
        if self._last_ids is not None:
            last_ids = self._last_ids.to(input_ids.device)
            *forks, last = columns
            places = self._constants.numbers("forks", forks, input_ids.device)
            parts.append(_continues(input_ids, last_ids, batch.prompt_length, places, last))
        return Download(torch.cat(parts, dim=1).long() if parts[1:] else parts[0].long())

    def _step(self, batch: Batch, input_ids: torch.Tensor) -> bool:
        length, fetched = input_ids.shape[1], self._fetched
        if fetched is None or fetched[0] is not input_ids:
            fetched = input_ids, self._fetch(batch, input_ids)
        table = fetched[1].read()
        if self._last_ids is not None and not all(row.pop() for row in table):
            return False
        if self._unread is not None:
            self._health.judge(self._unread.verdicts([r.pop() for r in table]), batch, self._call)
        goes_back = length <= batch.length
        if not batch.follow(length, table):
            return False
        # A loop goes back only to take a token that the mask allowed. Otherwise this is a new
        # prompt that happens to start like the last one.
        return not (self._last_ids is not None and goes_back and all(r.is_dead for r in batch.rows))

    def _mask(self, scores: torch.Tensor, batch: Batch) -> torch.Tensor:
        # A draft model shares the processor, and its scores may have another width.
        size = max(scores.shape[1], self._indexes.vocabulary.size)
        bitmask = guided.allocate_bitmask(len(batch.rows), size)
        stopped = []
        for number, row in enumerate(batch.rows):
            if row.matcher is None:
                continue
            if self._health.is_suspect:
                bitmask[number] = 0  # It must not end before the draft is kept or rejected.
            elif row.is_running:
                row.matcher.fill_bitmask(bitmask, number)
                self._was_pressed = self._was_pressed or row.matcher.is_pressed
            else:
                bitmask[number] = 0
                stopped.append(number)

        masked = scores.clone()  # Prompt lookup hands the same tensor in again.
        guided.apply_bitmask(masked, bitmask)
        if stopped:
            # Stopped rows are still sampled from, so each needs one finite score.
            rows = self._constants.numbers("stopped", stopped, masked.device)
            masked[:, min(self.vocabulary.eos_token_ids)].index_fill_(0, rows, 0.0)
        return masked

    def _fill_stuck_rows(
        self, masked: torch.Tensor, can_go_on: torch.Tensor, batch: Batch, call: Call
    ) -> torch.Tensor:
        """Leave a stuck row one token that is not an end, so that it lasts until it is judged."""
        if free := [number for number, row in enumerate(batch.rows) if row.matcher is None]:
            rows = self._constants.numbers("free", free, masked.device)
            can_go_on = can_go_on.index_fill(0, rows, True)
        if _is_on_host(masked) and can_go_on.all():
            return masked
        score = max(_LOSING_SCORE, torch.finfo(masked.dtype).min) if call.beams > 1 else 0.0
        return torch.where(can_go_on, masked, self._constants.only(self._filler, score, masked))


def _check_obeyed(batch: Batch, call: Call) -> None:
    """With neither beams nor drafts, only padding has a reason to go against a mask."""
    for number, row in enumerate(batch.rows):
        if row.taken == row.length - 1 and row.is_dead:
            token = batch.last_tokens[number]
            if token not in list_token_ids(call.pad_token_id) + list_token_ids(call.eos_token_id):
                raise GenerationError(
                    f"row {number} took token {token}, which the constraint forbids: something "
                    "overruled the mask, so put this logits processor after all others"
                )


def _is_on_host(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu


def _continues(
    input_ids: torch.Tensor,
    last_ids: torch.Tensor,
    prompt_length: int,
    forks: torch.Tensor,
    last: int,
) -> torch.Tensor:
    """Say of each row whether it has its last prompt, and then the output of one of the last rows.

    This reads every id, and only a loop other than `generate()` needs it.
    """
    agree = (input_ids[:, None, forks] == last_ids[None, :, forks]).all(dim=2)
    outputs = last_ids[agree.int().argmax(dim=1), prompt_length:last]
    expected = torch.cat([last_ids[:, :prompt_length], outputs], dim=1)
    return (input_ids[:, :last] == expected).all(dim=1, keepdim=True)


def _check_arguments(input_ids: object, scores: object) -> None:
    if not (
        isinstance(input_ids, torch.Tensor)
        and isinstance(scores, torch.Tensor)
        and input_ids.ndim == scores.ndim == 2
        and len(input_ids) == len(scores) > 0
    ):
        raise GuidedError(
            "input_ids and scores must be tensors of shape [rows, length] and [rows, tokens]; "
            "for one sequence at a time, use guided.LogitsHook"
        )

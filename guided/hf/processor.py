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
from guided.hf.health import Health, can_all_go_on
from guided.hf.paged import guard_generate_batch
from guided.hf.rows import Batch
from guided.hf.settings import list_token_ids
from guided.hf.transfers import Download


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
        indexes = self._indexes.fit(self.vocabulary.size)
        self._budget = check_budget(max_new_tokens, "max_new_tokens", indexes)
        self.reset()
        guard_generate_batch(LogitsProcessor)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_fetched": None, "_call": self._call._replace(identity=None)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        guard_generate_batch(LogitsProcessor)

    def reset(self) -> None:
        """Forget the last call, so that whatever ids come next are a prompt."""
        self._batch: Batch | None = None
        self._call = Call()
        self._health = Health(self.vocabulary)
        self._fetched: tuple[torch.Tensor, Download] | None = None  # for those ids

    @property
    def vocabulary(self) -> guided.Vocabulary:
        """The tokenizer's whole vocabulary. Its `decode` reads an output as the constraint does."""
        return self._indexes.vocabulary

    @property
    def was_pressed(self) -> bool:
        """Whether the budget changed a mask in the latest call, dropped beams and drafts too."""
        return self._batch is not None and self._batch.was_pressed

    def new_matcher(self, place: int = 0) -> guided.Matcher | None:
        """A matcher that replays the latest call's masks for a constraint. None for a free one."""
        if self._batch is None:
            raise GuidedError("the processor has not been called since it was made or reset")
        start = self._batch.starts[place]
        return start and start.fork()

    def prefetch(self, input_ids: torch.Tensor, scores: object = None, **options: object) -> bool:
        """A stopping criterion that never stops. It starts to copy the new ids to the host.

        The next step can then find its masks while the device is still busy with the forward pass.
        """
        batch, is_worth_it = self._batch, self._call.has_final_ids and not _is_on_host(input_ids)
        if is_worth_it and batch and batch.could_reach(input_ids):
            self._fetched = input_ids, self._fetch(batch, input_ids)
        return False

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return a copy of `scores` in which the tokens that may not come next are -inf."""
        _check_arguments(input_ids, scores)
        call = self._find_call()
        if call.is_foreign:
            return scores  # The main model will reject whatever the constraint forbids.
        batch = self._follow(input_ids, call) or self._start(input_ids, scores.shape[1], call)
        self._call, self._fetched = call, None
        # A row that is stuck in a draft must not end before the draft is kept or rejected.
        masked = batch.mask(scores, self.vocabulary, bans_all=self._health.is_suspect)
        if call.beams == 1 and _is_on_host(masked) and can_all_go_on(masked):
            return masked
        return self._health.examine(masked, batch, call, _is_on_host(masked))

    def _find_call(self) -> Call:
        return find_call()

    def _start(self, input_ids: torch.Tensor, width: int, call: Call) -> Batch:
        rows, length = input_ids.shape
        self._indexes = self._given_indexes.ending_with(list_token_ids(call.eos_token_id))
        indexes = self._indexes.fit(width)
        if len(indexes) > 1 and rows % (len(indexes) * call.beams):
            raise GuidedError(
                f"{len(indexes)} constraints do not fit a batch of {rows} rows: "
                "give one for each prompt, with None for a free one"
            )
        budget = self._budget and int(min(self._budget, call.room_after(length)))
        check_budget(budget, "max_new_tokens", indexes)
        self.reset()
        starts = [None if index is None else index.matcher(budget) for index in indexes]
        self._batch = Batch(starts, input_ids, is_trusted=call.is_generate)
        return self._batch

    def _follow(self, input_ids: torch.Tensor, call: Call) -> Batch | None:
        """Move the batch on to this step. None if the ids are a prompt."""
        batch, fetched = self._batch, self._fetched
        if not (batch and call.is_same(self._call)) or input_ids.shape[1] == batch.prompt_length:
            return None
        if batch.could_reach(input_ids):
            if fetched is None or fetched[0] is not input_ids:
                fetched = input_ids, self._fetch(batch, input_ids)
            table = fetched[1].read()
            flags = [] if self._health.unread is None else [row.pop() for row in table]
            if batch.follow(input_ids, table):
                self._health.move_to(batch, call, flags)
                return batch
        if not call.is_generate:
            return None
        raise GenerationError(
            "this decoding method cannot be constrained: it changed the number of rows, or added "
            "tokens that the logits processor was not asked about"
        )

    def _fetch(self, batch: Batch, input_ids: torch.Tensor) -> Download:
        """The step's one copy: what tells the rows apart, and how the last step left them."""
        columns = batch.select(input_ids)
        if self._health.unread is not None:
            columns.append(self._health.unread.flags.to(input_ids.device))
        return Download((torch.cat(columns, dim=1) if columns[1:] else columns[0]).long())


def _is_on_host(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu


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

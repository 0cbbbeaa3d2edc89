"""The backend contract, on a model of mlx-lm."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import median_low, mode
from typing import Any

import mlx.core as mx
import numpy as np

from guided.decoding.backend import Backend, Feed, Logits
from guided.decoding.contexts import context_of
from guided.errors import GuidedError
from guided.mlx.batches import Batch
from guided.mlx.devices import give_back_memory, running_on, wire_memory
from guided.mlx.heads import trunk_path
from guided.mlx.lookahead import run_and_look_ahead
from guided.mlx.runner import Runner

# Of drafts, over all the rows of a batch. Each row is padded to the longest draft.
_DRAFT_TOKENS = 32
# A row may be this much longer than twice the median, before the others' padding costs too much.
_LENGTH_SLACK = 2048


@dataclass
class _Place:
    """Where a sequence is."""

    batch: Batch
    row: int = 0
    is_stale: bool = False  # The weights have changed since it began.

    @property
    def length(self) -> int:
        return self.batch.lengths[self.row]


def _context(model: Any) -> int | None:
    """Past the end of a table of positions, MLX would read whatever memory is there."""
    parts = accumulate(trunk_path(model), getattr, initial=model)
    configs = (getattr(part, name, None) for part in parts for name in ("args", "config"))
    contexts = (context_of(each) or getattr(each, "n_positions", None) for each in configs)
    return next(filter(None, contexts), None)


class MlxBackend(Backend):
    """Short feeds run as one batch, which lasts from call to call. Each long one runs alone."""

    def __init__(self, model: Any, device: Any) -> None:
        self._device, self._is_gpu = device, device == mx.gpu
        self._places: dict[int, _Place] = {}
        self._batch: Batch | None = None
        self.context = _context(model)
        with running_on(device):
            mx.eval(model.state)  # Later, another thread could not.
            self._runner = runner = Runner(model)
        self.has_checked_weights = False
        self.width = runner.width
        self.max_draft = _DRAFT_TOKENS if runner.can_go_back else 0
        wire_memory(self)

    def cost(self, tokens: int) -> float:
        """A GPU mostly waits for the weights. On a CPU, only bfloat16 has much of a fixed cost."""
        if self._is_gpu:
            return 1 + tokens / 10
        return 1 + tokens * (0.7 if self._runner.dtype == mx.bfloat16 else 3)

    def score(self, feeds: Sequence[Feed]) -> Logits:
        if (token := max(max(feed.tokens) for feed in feeds)) >= self.width:  # MLX never checks.
            raise GuidedError(
                f"the prompt has token {token}, and the model only {self.width:,}: "
                "is this its tokenizer?"
            )
        with running_on(self._device):
            if any(feed.sequence not in self._places for feed in feeds):
                self._check_weights()
            self.has_checked_weights = False
            try:
                return self._score(feeds)
            except BaseException:  # Their buffers may be half written.
                for feed in feeds:
                    self._drop(feed.sequence)
                raise

    def _score(self, feeds: Sequence[Feed]) -> Logits:
        together = self._pick_batch(feeds)
        self._regroup(together)
        groups = [together] if together else []
        for feed in feeds:
            if feed not in together:
                self._make_room(feed)
                groups.append([feed])
        passes = [self._run(group, is_only=len(groups) == 1) for group in groups]
        mx.eval(passes)
        give_back_memory()
        if self._runner.can_go_back:
            self.max_draft = max(1, _DRAFT_TOKENS // len(feeds))
        return self._in_order(feeds, groups, [logits for logits, _ in passes])

    def _run(self, group: list[Feed], is_only: bool) -> tuple[Any, Any]:
        runner, batch = self._runner, self._places[group[0].sequence].batch
        feeds = {self._places[feed.sequence].row: feed for feed in group}
        if is_only and self._is_gpu and runner.can_look_ahead:
            return run_and_look_ahead(runner, batch, feeds, self.context or math.inf)
        return runner.run(batch, feeds)

    def _in_order(
        self, feeds: Sequence[Feed], groups: list[list[Feed]], found: list[Any]
    ) -> Logits:
        rows: dict[int, Logits] = {}
        for group, logits in zip(groups, found, strict=True):
            rest = np.empty((0, self.width), np.float32) if logits is None else np.asarray(logits)
            for feed in group:
                rows[feed.sequence], rest = rest[: len(feed.scored)], rest[len(feed.scored) :]
        return np.concatenate([rows[feed.sequence] for feed in feeds])

    def _pick_batch(self, feeds: Sequence[Feed]) -> list[Feed]:
        """The feeds that are cheaper to pad than to run alone."""
        lengths = {n: self._places[n].length for n, _, _ in feeds if n in self._places}
        if not self._runner.can_batch or len(lengths) < 2:
            return []
        longest = 2 * median_low(lengths.values()) + _LENGTH_SLACK
        able = [feed for feed in feeds if 0 < lengths.get(feed.sequence, 0) <= longest]
        able.sort(key=lambda feed: len(feed.tokens))
        widths = [len(feed.tokens) for feed in able]
        if self._runner.can_go_back:
            # To run alone, a row is also copied out and back, which counts as a second call.
            alone = [self.cost(width) + self.cost(0) for width in widths]
            count = min(
                range(1, len(able) + 1),
                key=lambda n: self.cost(n * widths[n - 1]) + sum(alone[n:]),
            )
            # Padding may not pass the last position, which a model may look up in a table.
            last = (self.context or longest + widths[-1]) - widths[count - 1]
            able = [feed for feed in able[:count] if lengths[feed.sequence] <= last]
        else:  # Padding would enter a recurrent state.
            kinds = [(len(tokens), self._places[n].batch.shapes) for n, tokens, _ in able]
            usual = mode(kinds)
            able = [feed for feed, kind in zip(able, kinds, strict=True) if kind == usual]
        return able if len(able) > 1 else []

    def _regroup(self, feeds: list[Feed]) -> None:
        """Have just these sequences in the batch. Mostly, only those that come or go are copied."""
        batch, wanted = self._batch, {feed.sequence for feed in feeds}
        for sequence, place in self._places.items():
            if place.batch is batch and sequence not in wanted:
                self._move_out(place)
        if not feeds:
            self._batch = None
            return
        places = [self._places[feed.sequence] for feed in feeds]
        size = max(each.length for each in places), max(len(feed.tokens) for feed in feeds)
        rows = len(places)
        fits = batch and any(batch.lengths) and rows <= len(batch.lengths) <= rows + rows // 4
        if not (batch and fits and batch.suits(*size)):
            batch = self._batch = self._runner.new_batch(rows, *size)
        for place in places:
            if place.batch is not batch:
                row = batch.lengths.index(0)
                batch.put(row, place.batch, place.row, place.length)
                place.batch, place.row = batch, row

    def _make_room(self, feed: Feed) -> None:
        room = len(feed.tokens)
        if (place := self._places.get(feed.sequence)) is None:
            self._places[feed.sequence] = _Place(self._runner.new_batch(room=room))
        elif not place.batch.suits(place.length, room):
            place.batch = self._copy(place, place.length, room)

    def _copy(self, place: _Place, length: int, room: int = 0) -> Batch:
        batch = self._runner.new_batch(1, length, room)
        batch.put(0, place.batch, place.row, length)
        return batch

    def _move_out(self, place: _Place) -> None:
        batch = self._copy(place, place.length)
        mx.eval(batch.state)  # While a copy is pending, its source cannot be written in place.
        place.batch.free(place.row)
        place.batch, place.row = batch, 0

    def truncate(self, sequence: int, length: int) -> int:
        if (place := self._places.get(sequence)) is None:
            return 0
        length = min(length, place.length)
        with running_on(self._device):
            if length and not place.is_stale and place.batch.reaches(place.row, length):
                place.batch.cut(place.row, length)
            else:
                self._drop(sequence)
                length = 0
        with contextlib.suppress(MemoryError), running_on(self._device):
            self._shrink(place.batch)
            del place
            give_back_memory()
        return length

    def _shrink(self, batch: Batch) -> None:
        """The sequences in a batch that is mostly empty may be kept, and never be fed again."""
        rows = len(batch.lengths)
        if 2 * batch.lengths.count(0) > rows or not batch.suits(max(batch.lengths), 0):
            for place in self._places.values():
                if place.batch is batch:
                    self._move_out(place)
            self._batch = None if self._batch is batch else self._batch

    def _drop(self, sequence: int) -> None:
        if place := self._places.pop(sequence, None):
            place.batch.free(place.row)
        if self._batch and not any(self._batch.lengths):
            self._batch = None

    def share(self, source: int, target: int, length: int) -> int:
        if (place := self._places.get(source)) is None:
            return 0
        length = min(length, place.length)
        with contextlib.suppress(MemoryError, GuidedError), running_on(self._device):
            self._check_weights()  # If it raises, so will `score`, which the loop is ready for.
            if length and not place.is_stale and place.batch.reaches(place.row, length):
                batch = self._copy(place, length)
                mx.eval(batch.state)
                self._places[target] = _Place(batch)
                return length
        return 0

    def _check_weights(self) -> None:
        """It takes milliseconds, so once is enough until the next pass or the next job."""
        if not self.has_checked_weights and self._runner.weights.have_changed():
            self.weights_version += 1
            for place in self._places.values():
                place.is_stale = True
        self.has_checked_weights = True

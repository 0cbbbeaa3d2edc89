"""Builds passes of a model, and finds out what kinds of pass it allows."""

from __future__ import annotations

from typing import Any

import mlx.core as mx
import numpy as np
from mlx_lm.models.cache import make_prompt_cache

from guided.decoding.backend import Feed
from guided.errors import GuidedError, first_line
from guided.mlx.batches import Batch
from guided.mlx.heads import picking, trunk_path
from guided.mlx.weights import Weights

# These take a token's position from the number of keys, which in a batch is the longest row's.
_COUNT_KEYS = {f"mlx_lm.models.{name}" for name in ("afm7", "minimax_m3_vl", "phi3small")}
# No model has this many heads, so a mask that is broadcast along the wrong axis raises.
_TRIAL_ROWS = 67


class Runner:
    """It tries each kind of pass, which costs little since none is evaluated."""

    def __init__(self, model: Any) -> None:
        self._model, self._trunk, self._adopts = model, list[str](), True
        self._adopts = self._allows(1)
        try:
            self.width: int = self._try(1, 1).shape[-1]
        except (AttributeError, TypeError, ValueError) as error:
            raise GuidedError(
                f"{type(model).__name__} is not a text model of mlx-lm: {first_line(error)}"
            ) from error
        self._trunk = trunk_path(model)
        if not self._allows(1):
            self._trunk = []
        batch, sources = self.new_batch(), {type(each).__module__ for each in model.modules()}
        # Others' code may count keys too.
        is_known = all(each.startswith(("mlx.", "mlx_lm.")) for each in sources)
        may_batch = batch.can_have_rows and is_known and sources.isdisjoint(_COUNT_KEYS)
        self.can_batch = may_batch and self._allows(_TRIAL_ROWS)
        self.can_go_back = batch.can_go_back
        self.can_look_ahead = batch.can_go_back and batch.can_have_rows
        self.weights = Weights(model, lambda: self._try(1, 1))

    def _allows(self, rows: int) -> bool:
        try:
            return all(self._try(rows, width).shape[:-1] == (rows,) for width in (1, 2))
        except Exception:  # A model's code may raise anything.
            return False

    def _try(self, rows: int, width: int) -> Any:
        feeds = {row: Feed(row, [0] * width, [width - 1]) for row in range(rows)}
        return self.run(self.new_batch(rows, room=width), feeds)[0]

    def new_batch(self, rows: int = 1, longest: int = 0, room: int = 0) -> Batch:
        return Batch(make_prompt_cache(self._model), rows, longest, room, self._adopts)

    def run(self, batch: Batch, feeds: dict[int, Feed]) -> tuple[Any, Any]:
        """`feeds` are by row. Gives their logits, if any, and the caches, both to be evaluated."""
        width = max(len(feed.tokens) for feed in feeds.values())
        tokens = np.zeros((len(batch.lengths), width), np.int32)
        for row, feed in feeds.items():
            tokens[row, : len(feed.tokens)] = feed.tokens
        places = [row * width + place for row, feed in feeds.items() for place in feed.scored]
        logits = self.score(batch, mx.array(tokens), places)
        for row, feed in feeds.items():
            batch.lengths[row] += len(feed.tokens)
        return logits, batch.state

    def score(self, batch: Batch, tokens: Any, places: list[int]) -> Any:
        """Write `tokens` after the rows' ends. `places` count through them, row by row."""
        batch.plan(tokens.shape[1])
        model = self._model
        if places and places != list(range(tokens.size)):
            model = picking(model, self._trunk, lambda x: x.flatten(0, 1)[mx.array(places)][None])
        logits = model(tokens, cache=batch.caches)
        self.dtype = logits.dtype
        return logits.flatten(0, 1).astype(mx.float32) if places else None

"""Stands in for the model's forward pass, and answers several steps from one call.

`generate()` runs its usual loop, a token at a time. When it asks for the scores after a token, the
model is given that token and a draft. If the loop then picks the draft's first token, the next
scores are there already. So nothing is ever accepted here: the loop's own processors, sampler and
stopping criteria decide, and see what they would have seen.

That loop moves all rows together. So that each row can still gain its own length from a call, a row
whose scores are known runs ahead, on the tokens that greedy search would pick.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import mul
from typing import Any

import torch

import guided
from guided.fsm.draft.drafter import MAX_ROLLBACK
from guided.hf.caches import (
    MAX_DRAFT,
    BatchCache,
    RowCache,
    is_plain,
    lengths_in,
    open_cache,
    take_back,
)

# For the scores of the rows that have run ahead.
_MAX_KEPT_BYTES = 1 << 28
# A token adds little to a prefill, so it goes along if it has this chance to be used.
_PREFILL_CHANCE = 0.15
_AGREEMENT_RATE = 0.03
# Arguments that are the same for a call on many tokens as for a call on one.
_STEADY = {"use_cache", "return_dict", "logits_to_keep", "cache_position"}
_CACHE_NAMES = ("cache", "past_key_values")


@dataclass(eq=False)
class Row:
    """Its lists count from the first token of the output."""

    drafter: guided.Drafter | None
    followed: list[int] = field(default_factory=list)  # the real tokens, and then foreseen ones
    fed: list[int] = field(default_factory=list)  # those that are in the model's cache
    # `scores[n]` are for token `n`, if those before it are the ones fed. With them, their argmax.
    scores: dict[int, tuple[torch.Tensor, int]] = field(default_factory=dict)
    has_ended: bool = False

    def follow(self, number: int, token: int) -> None:
        """Token `number` is `token`. Drop all that was worked out for another."""
        if self.followed[number : number + 1] != [token]:
            if self.drafter is not None:
                self.drafter.rollback(len(self.followed) - number)
                if not self.drafter.advance(token):  # padding, or the processor is about to raise
                    self.drafter = None
            self.followed[number:] = [token]
        if self.fed[number : number + 1] != [token]:
            for later in range(number, len(self.fed)):
                del self.scores[later + 1]
            del self.fed[number:]

    def find_masks(self, draft: list[int], width: int) -> None:
        """Have the index remember the masks along a draft, which the processor will ask for."""
        if self.drafter is None:
            return
        matcher, bitmask = self.drafter.matcher.fork(), guided.allocate_bitmask(1, width)
        with contextlib.suppress(guided.LimitError):  # The output may never go there.
            matcher.fill_bitmask(bitmask)
            for token in draft:
                matcher.advance(token)
                matcher.fill_bitmask(bitmask)

    def foresee(self) -> int:
        """The next token, if nothing but the constraint changes the scores."""
        scores, best = self.scores[len(self.followed)]
        if self.drafter is None or self.drafter.matcher.count_allowed([best]):
            return best
        bitmask = guided.allocate_bitmask(1, len(scores))
        self.drafter.matcher.fill_bitmask(bitmask)
        masked = scores[None].clone()
        guided.apply_bitmask(masked, bitmask)
        return int(masked.argmax())


class Lookahead:
    def __init__(
        self, model: Any, rows: list[Row], costs: guided.CallCosts, limit: int, ends: Sequence[int]
    ) -> None:
        self._model = model
        self._rows = rows
        self._costs = costs
        self._limit = limit
        self._ends = ends
        prefix = "decoder_" if model.config.is_encoder_decoder else ""
        self._ids, self._mask, self._positions = (
            prefix + name for name in ("input_ids", "attention_mask", "position_ids")
        )
        self._known_names = {self._ids, self._mask, self._positions, *_STEADY, *_CACHE_NAMES}
        self._known_names |= {"encoder_outputs", "attention_mask"} if prefix else set()
        self._length = 0  # of the real outputs
        self._agreement = 1.0  # of the real tokens with the foreseen ones, lately
        self._cache: RowCache | BatchCache | None = None  # None once drafts are given up
        self._output: Any = None  # the model's first, without its scores
        self._first_positions: torch.Tensor | None = None
        self._blank = torch.zeros(0)  # the scores of a row that has ended

    def forward(self, *arguments: Any, **inputs: Any) -> Any:
        if self._output is None and not arguments:
            return self._prefill(inputs)
        # Classifier-free guidance calls the model too, with a cache of its own.
        if self._cache is None or _cache_in(inputs) is not self._cache.cache:
            return self._model(*arguments, **inputs)
        if not self._length:
            if not self._understands(inputs):
                self.finish()
                return self._model(*arguments, **inputs)
            self._first_positions = inputs.get(self._positions)
        self._take(inputs[self._ids][:, -1].tolist())
        if any(self._length not in row.scores and not row.has_ended for row in self._rows):
            self._call(inputs)
        return self._answer()

    def finish(self) -> None:
        """Leave the cache as it would be without drafts."""
        if self._cache is not None:
            self._cache.close(self._length)
        self._cache = None

    def _understands(self, inputs: Mapping[str, Any]) -> bool:
        given = {name for name, value in inputs.items() if value is not None and value is not False}
        mask = inputs.get(self._mask)
        is_flat = mask is None or (isinstance(mask, torch.Tensor) and mask.ndim == 2)
        return given <= self._known_names and self._ids in given and is_flat

    def _prefill(self, inputs: dict[str, Any]) -> Any:
        cache, rows = _cache_in(inputs), self._rows
        mask, has_positions = inputs.get(self._mask), inputs.get(self._positions) is not None
        feeds: list[list[int]] = [[] for _ in rows]
        if self._understands(inputs) and is_plain(cache) and (has_positions or len(rows) == 1):
            drafts = [self._propose(row) for row in rows]
            lengths = [
                sum(chance > _PREFILL_CHANCE for chance in accumulate(draft.chances, mul))
                for draft in drafts
            ]
            feeds = [draft.tokens[: sorted(lengths)[len(rows) // 2]] for draft in drafts]
        ids = inputs.get(self._ids)
        prompt_length = max(lengths_in(cache), default=0) + (0 if ids is None else ids.shape[1])
        width = max(map(len, feeds))
        output = self._model(**(self._lengthened(inputs, feeds, width) if width else inputs))
        self._output = type(output), {**output, "logits": None}
        if len(rows) == 1 or (has_positions and prompt_length):
            self._cache = open_cache(_cache_in(output), len(rows), mask, prompt_length, width)
        if self._cache is None:
            if not width:
                return output
            take_back(_cache_in(output), width)
        self._keep(rows, feeds, output.logits[:, -width - 1 :], first=0)
        return self._answer()

    def _lengthened(
        self, inputs: dict[str, Any], feeds: list[list[int]], width: int
    ) -> dict[str, Any]:
        ids = inputs[self._ids]
        longer = {**inputs, self._ids: torch.cat([ids, _padded(feeds, width, ids)], dim=1)}
        if (mask := inputs.get(self._mask)) is not None:
            longer[self._mask] = torch.nn.functional.pad(mask, (0, width), value=1)
        for name in (self._positions, "cache_position"):
            if (places := inputs.get(name)) is not None:
                steps = torch.arange(1, width + 1, device=places.device)
                longer[name] = torch.cat([places, places[..., -1:] + steps], dim=-1)
        if "logits_to_keep" in inputs:
            longer["logits_to_keep"] = width + 1
        return longer

    def _take(self, tokens: list[int]) -> None:
        number = self._length
        for row, token in zip(self._rows, tokens, strict=True):
            if row.has_ended:
                continue
            if number < len(row.followed):
                is_foreseen = row.followed[number] == token
                self._agreement += _AGREEMENT_RATE * (is_foreseen - self._agreement)
            row.follow(number, token)
            del row.scores[number]
            row.has_ended = token in self._ends
        self._length += 1

    def _propose(self, row: Row) -> guided.Draft:
        room = min(self._limit - 1 - len(row.followed), MAX_DRAFT)
        return guided.Draft([], []) if row.drafter is None else row.drafter.propose(room)

    def _run_ahead(self, row: Row) -> bool:
        """Follow the row to its first token that the model has not had. False if it can wait."""
        while len(row.fed) >= len(row.followed):
            scores = row.scores[len(row.followed)][0]
            kept = scores.nbytes * len(self._rows) * (len(row.followed) - self._length)
            is_far = kept > _MAX_KEPT_BYTES or len(row.followed) - self._length >= MAX_ROLLBACK - 1
            if is_far or len(row.followed) + 1 >= self._limit:
                return False
            row.follow(len(row.followed), row.foresee())
        return row.followed[-1] not in self._ends

    def _call(self, inputs: dict[str, Any]) -> None:
        assert self._cache is not None
        live = {number: row for number, row in enumerate(self._rows) if not row.has_ended}
        numbers = [number for number, row in live.items() if self._run_ahead(row)]
        rows = [live[number] for number in numbers]
        drafts = [self._propose(row) for row in rows]
        # Where one row's token is not the foreseen one, all rows need another call.
        doubt = self._agreement ** len(rows) if len(self._rows) > 1 else 1
        length = self._costs.best_length([[doubt * p for p in each.chances] for each in drafts])
        width = 1 + min(length, MAX_DRAFT, self._limit - 1 - self._length)
        pairs = zip(rows, drafts, strict=True)
        feeds = [[row.followed[-1], *draft.tokens][:width] for row, draft in pairs]

        started = time.perf_counter()
        fed = {number: len(row.fed) for number, row in live.items()}
        call = {**inputs, self._ids: _padded(feeds, width, inputs[self._ids])}
        if (mask := self._cache.prepare(fed, numbers, width)) is not None:
            call[self._mask] = mask
        elif self._mask in call:
            call[self._mask] = None
        if (first := self._first_positions) is not None:
            steps = [[min(fed[n] + k, self._limit - 2) for k in range(width)] for n in numbers]
            own = first if first.shape[-2] == 1 else first[..., numbers, :]
            call[self._positions] = own + torch.tensor(steps, device=first.device)
        if (place := inputs.get("cache_position")) is not None:
            known = self._cache.cache.get_seq_length()
            call["cache_position"] = torch.arange(known, known + width, device=place.device)
        if "logits_to_keep" in inputs:
            call["logits_to_keep"] = width
        self._keep(rows, feeds, self._model(**call).logits, first=1)
        self._costs.record(len(rows) * width, time.perf_counter() - started)

    def _keep(self, rows: list[Row], feeds: list[list[int]], logits: Any, first: int) -> None:
        """`first` tokens of each feed come before the first of its scores."""
        if not logits.is_cpu:  # The device is still at work, so these cost no time.
            for row, feed in zip(rows, feeds, strict=True):
                row.find_masks(feed[first:], logits.shape[-1])
        # Either way this waits for the device, so that the call can be timed.
        best = (logits if len(self._rows) > 1 else logits[..., :1]).argmax(dim=-1).tolist()
        for row, feed, scores, tokens in zip(rows, feeds, logits, best, strict=True):
            own = scores[: len(feed) + 1 - first]
            kept = own.clone() if len(self._rows) > 1 else own  # or one row would hold all of them
            row.scores.update(enumerate(zip(kept, tokens, strict=False), len(row.fed) + first))
            row.fed += feed
        self._blank = logits.new_zeros(logits.shape[-1])

    def _answer(self) -> Any:
        scores = [
            self._blank if row.has_ended else row.scores[self._length][0] for row in self._rows
        ]
        kind, fields = self._output
        return kind(**{**fields, "logits": torch.stack(scores)[:, None]})


def _cache_in(fields: Mapping[str, Any]) -> Any:
    return next((fields[name] for name in _CACHE_NAMES if fields.get(name) is not None), None)


def _padded(feeds: list[list[int]], width: int, like: torch.Tensor) -> torch.Tensor:
    """No token sees what comes after it, so any text token will do for padding."""
    filler = next(feed[0] for feed in feeds if feed)
    return like.new_tensor([feed + [filler] * (width - len(feed)) for feed in feeds])

"""Runs the feeds of a call as one row with no padding, over one pool of cells."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from guided.decoding.backend import Feed
from guided.hf.backends.caches import GroupedCache, MaskedCache, Unsuited
from guided.hf.backends.cells import Cells, Places
from guided.hf.backends.groups import Group, Part, Prices, make_groups
from guided.hf.backends.runner import Runner
from guided.hf.backends.traits import Reach, Traits


class Grouped(Runner):
    """One call, within which each group attends by itself. For plain SDPA."""

    _cache_type: type[MaskedCache] = GroupedCache
    # A CPU's are measured. An accelerator's are estimates: there a launch costs as much as a
    # great deal of arithmetic, and a kernel takes 64 tokens in the time of one.
    _on_cpu, _on_accelerator = Prices(600, 2), Prices(100_000, 64, stacked=8)

    def __init__(self, traits: Traits) -> None:
        super().__init__(traits)
        self._cells, self._reaches = Cells(), traits.reaches or []
        self._prices = self._on_cpu if self.device.type == "cpu" else self._on_accelerator

    def score(self, feeds: Sequence[Feed]) -> list[torch.Tensor]:
        lengths = {each.sequence: len(self._cells.of[each.sequence]) for each in feeds}
        try:
            return self._score(feeds)
        except BaseException:
            for sequence, length in lengths.items():  # Some layers may not have the new cells.
                self._cells.truncate(sequence, length)
            raise

    def _score(self, feeds: Sequence[Feed]) -> list[torch.Tensor]:
        cells = self._cells
        new = cells.extend({each.sequence: len(each.tokens) for each in feeds})
        parts = [Part(cells.of[each.sequence], len(each.tokens)) for each in feeds]
        starts = accumulate((part.count for part in parts), initial=0)
        scored = [
            s + place for s, each in zip(starts, feeds, strict=False) for place in each.scored
        ]
        tokens = [token for each in feeds for token in each.tokens]
        row = np.stack([tokens, np.concatenate([part.positions for part in parts])])
        ids, positions = torch.from_numpy(row[:, None]).to(self.device)
        logits = []
        for groups in self._calls(make_groups(parts, len(cells), self._prices)):
            start, stop = groups[0].tokens.start, groups[-1].tokens.stop
            cache = self._cache_type(cells, Places(new[start:stop]), groups, self._reaches)
            inputs = {
                "input_ids": ids[:, start:stop],
                "position_ids": positions[:, start:stop],
                "attention_mask": self._mask(groups[0]),
                str(self.traits.cache_name): cache,
            }
            own = [place - start for place in scored if start <= place < stop]
            logits.append(self.call(inputs, stop - start, own)[0])
            if not cache.filled:
                raise Unsuited
        return logits

    def truncate(self, sequence: int, length: int) -> int:
        length = self._cells.truncate(sequence, length)
        self._cells.shrink()
        return length

    def share(self, source: int, target: int, length: int) -> int:
        return self._cells.share(source, target, length)

    def free_memory(self) -> None:
        self._cells.shrink(is_urgent=True)

    def _calls(self, groups: list[Group]) -> list[list[Group]]:
        return [groups]

    def _mask(self, group: Group) -> Any:
        return None


class Masked(Grouped):
    """A call for each group, under a mask. For eager attention, or keys that are reworked."""

    _cache_type = MaskedCache
    _on_cpu, _on_accelerator = Prices(20_000, 4), Prices(1_000_000, 64)

    def _calls(self, groups: list[Group]) -> list[list[Group]]:
        return [[group] for group in groups]

    def _mask(self, group: Group) -> Any:
        dtype, reaches = self.traits.model.dtype, set(self._reaches) or {Reach()}
        masks = {each.kind: group.view(each).mask(dtype, self.device) for each in reaches}
        if len(masks) < len(reaches):  # windows of two sizes
            raise Unsuited
        return masks if len(masks) > 1 else masks.popitem()[1]

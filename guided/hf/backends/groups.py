"""Groups the feeds of a call, so that a token attends to few cells that are not its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from guided.hf.backends.cells import Numbers, Places
from guided.hf.backends.traits import Reach


class Part(NamedTuple):
    """A feed's sequence, whose last `count` cells are new."""

    cells: Numbers
    count: int  # type: ignore[assignment]

    @property
    def positions(self) -> Numbers:
        return np.arange(len(self.cells) - self.count, len(self.cells))


class Prices(NamedTuple):
    """In the time that one token takes to attend to one cell."""

    group: int
    cell: int  # to read it, for however many tokens

    def of(self, tokens: int, cells: int) -> int:
        return self.group + cells * (self.cell + tokens)


class View:
    """The cells that a group's tokens see in the layers of one reach."""

    def __init__(self, parts: Sequence[Part], reach: Reach) -> None:
        self._parts, self._reach = parts, reach
        self._starts = [int(reach.first_seen(len(cells) - count)) for cells, count in parts]
        own = [part.cells[start:] for part, start in zip(parts, self._starts, strict=True)]
        cells = np.concatenate(own)
        if len(parts) > 1:  # In order of appearance, so that rounding is the same in any cells.
            cells = cells[np.sort(np.unique(cells, return_index=True)[1])]
        self._cells, self.places = cells, Places(cells)
        self.sees_all = len(parts) == parts[0].count == 1
        self.is_causal = len(parts) == 1 and len(cells) == parts[0].count
        self.is_causal &= not reach.first_seen(len(parts[0].cells) - 1)
        self._masks: dict[Any, torch.Tensor] = {}

    def mask(self, dtype: torch.dtype, device: torch.device, copies: int = 1) -> torch.Tensor:
        """To add to the scores, as `[1, 1, copies * tokens, cells]`."""
        if (key := (dtype, device, copies)) not in self._masks:
            is_hidden = torch.from_numpy(~self._seen()).to(device, non_blocking=True)
            mask = torch.zeros(is_hidden.shape, dtype=dtype, device=device)
            mask.masked_fill_(is_hidden, torch.finfo(dtype).min)
            self._masks[key] = mask.repeat(1, 1, copies, 1)
        return self._masks[key]

    def _seen(self) -> Any:
        rows = []
        for part, start in zip(self._parts, self._starts, strict=True):
            positions = np.full(int(self._cells.max()) + 1, -1, np.int32)
            positions[part.cells[start:]] = np.arange(start, len(part.cells))
            keys, queries = positions[self._cells], part.positions[:, None].astype(np.int32)
            rows.append((keys <= queries) & (keys >= self._reach.first_seen(queries)))
        return np.concatenate(rows)


class Group:
    """Feeds that follow each other in the row, and attend in one go."""

    def __init__(self, start: int) -> None:
        self.tokens = slice(start, start)
        self._parts: list[Part] = []
        self._views: dict[Reach, View] = {}

    def add(self, part: Part) -> None:
        self._parts.append(part)
        self.tokens = slice(self.tokens.start, self.tokens.stop + part.count)

    def view(self, reach: Reach) -> View:
        if reach not in self._views:
            self._views[reach] = View(self._parts, reach)
        return self._views[reach]


def make_groups(parts: Sequence[Part], pool_size: int, prices: Prices) -> list[Group]:
    """A feed joins the group before it where that is cheaper, as when they share a prefix."""
    groups, tokens, cells = [Group(0)], 0, 0
    last_group = np.zeros(pool_size, np.int32)  # that had each cell
    for part in parts:
        more = int(np.count_nonzero(last_group[part.cells] != len(groups)))
        apart = prices.of(tokens, cells) + prices.of(part.count, len(part.cells))
        if tokens and apart < prices.of(tokens + part.count, cells + more):
            groups.append(Group(groups[-1].tokens.stop))
            tokens, cells, more = 0, 0, len(part.cells)
        groups[-1].add(part)
        last_group[part.cells] = len(groups)
        tokens, cells = tokens + part.count, cells + more
    return groups

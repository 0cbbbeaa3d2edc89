"""Groups the feeds of a call, so that a token attends to few cells that are not its own."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch

from guided.decoding.backend import Backend
from guided.hf.backends.cells import Numbers, Places, send
from guided.hf.backends.traits import Reach

# A GPU's kernels copy a mask whose rows are not a multiple of this.
_ALIGNMENT = 16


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
    stacked: int | None = None  # for each cell of a `Stack`, if stacks may be used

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
            self._masks[key] = _as_mask(self._seen()[None], *key)
        return self._masks[key]

    def _seen(self) -> Any:
        rows = []
        for part, start in zip(self._parts, self._starts, strict=True):
            positions = np.full(int(self._cells.max()) + 1, -1, np.int32)
            positions[part.cells[start:]] = np.arange(start, len(part.cells))
            keys, queries = positions[self._cells], part.positions[:, None].astype(np.int32)
            rows.append((keys <= queries) & (keys >= self._reach.first_seen(queries)))
        return np.concatenate(rows)


class Stack:
    """A view in which each feed has a row of its own, padded to the most cells and tokens.

    It reads a shared cell once for each row, but a GPU attends for all rows at once.
    """

    def __init__(self, parts: Sequence[Part], reach: Reach) -> None:
        lengths, counts = np.array([(len(cells), count) for cells, count in parts]).T[:, :, None]
        starts = reach.first_seen(lengths - counts)
        width = -(-int((lengths - starts).max()) // _ALIGNMENT) * _ALIGNMENT
        keys = starts + np.arange(width)
        # Padding repeats a row's own last cell and token. Another's might be NaN, despite the mask.
        cells = [part.cells.take(own, mode="clip") for part, own in zip(parts, keys, strict=True)]
        columns = np.arange(counts.max())
        tokens = np.minimum(columns, counts - 1)
        self.rows, self.places = len(parts), Places(np.concatenate(cells))
        self.padded = Places((counts.cumsum()[:, None] - counts + tokens).ravel())
        self.real = Places(np.flatnonzero(columns < counts))
        queries, keys = (lengths - counts + tokens)[:, :, None], keys[:, None]
        self._seen = (keys <= queries) & (keys >= reach.first_seen(queries))
        self._masks: dict[Any, torch.Tensor] = {}

    def mask(self, dtype: torch.dtype, device: torch.device, copies: int = 1) -> torch.Tensor:
        """To add to the scores, as `[rows, 1, copies * tokens, cells]`."""
        if (key := (dtype, device, copies)) not in self._masks:
            self._masks[key] = _as_mask(self._seen, *key)
        return self._masks[key]


def _as_mask(seen: Any, dtype: torch.dtype, device: torch.device, copies: int) -> torch.Tensor:
    is_hidden = send(~seen[:, None], device)
    mask = torch.zeros(is_hidden.shape, dtype=dtype, device=device)
    return mask.masked_fill_(is_hidden, torch.finfo(dtype).min).repeat(1, 1, copies, 1)


class Group:
    """Feeds that follow each other in the row, and attend in one go."""

    def __init__(self, start: int, kind: type[View | Stack] = View) -> None:
        self.tokens, self._kind = slice(start, start), kind
        self._parts: list[Part] = []
        self._views: dict[Reach, View | Stack] = {}

    def add(self, part: Part) -> None:
        self._parts.append(part)
        self.tokens = slice(self.tokens.start, self.tokens.stop + part.count)

    def view(self, reach: Reach) -> View | Stack:
        if reach not in self._views:
            self._views[reach] = self._kind(self._parts, reach)
        return self._views[reach]


def make_groups(parts: Sequence[Part], pool_size: int, prices: Prices) -> list[Group]:
    """Short feeds that follow each other make one stack, where that is cheaper."""
    if prices.stacked is None:
        return _join(parts, 0, pool_size, prices)[0]
    groups: list[Group] = []
    for is_short, alike in groupby(parts, lambda part: part.count <= Backend.max_draft + 1):
        run, start = list(alike), groups[-1].tokens.stop if groups else 0
        joined, price = _join(run, start, pool_size, prices)
        longest = max(len(part.cells) for part in run)
        if is_short and len(run) > 1 and prices.of(prices.stacked * len(run), longest) < price:
            joined = [Group(start, Stack)]
            for part in run:
                joined[0].add(part)
        groups += joined
    return groups


def _join(
    parts: Sequence[Part], start: int, pool_size: int, prices: Prices
) -> tuple[list[Group], int]:
    """A feed joins the group before it where that is cheaper, as when they share a prefix.

    Gives the groups and their price.
    """
    groups, tokens, cells, price = [Group(start)], 0, 0, 0
    last_group = np.zeros(pool_size, np.int32)  # that had each cell
    for part in parts:
        more = int(np.count_nonzero(last_group[part.cells] != len(groups)))
        apart = prices.of(tokens, cells) + prices.of(part.count, len(part.cells))
        if tokens and apart < prices.of(tokens + part.count, cells + more):
            groups.append(Group(groups[-1].tokens.stop))
            price += prices.of(tokens, cells)
            tokens, cells, more = 0, 0, len(part.cells)
        groups[-1].add(part)
        last_group[part.cells] = len(groups)
        tokens, cells = tokens + part.count, cells + more
    return groups, price + prices.of(tokens, cells)

"""Keeps the keys and values of all sequences in one pool, with a cell for each token."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[np.int64]

_SPARE_CELLS = 128


class Places:
    """Some cells, in order."""

    def __init__(self, cells: Numbers) -> None:
        self._cells = cells
        is_run = (np.diff(cells) == 1).all()
        self._run = slice(int(cells[0]), int(cells[-1]) + 1) if is_run else None
        self._indices: dict[torch.device, torch.Tensor] = {}

    def read(self, pool: torch.Tensor) -> torch.Tensor:
        """As `[1, heads, cells, size]`. A run of cells is not copied."""
        rows = pool[self._run] if self._run else pool.index_select(0, self._index(pool.device))
        return rows[None].transpose(1, 2)

    def write(self, pool: torch.Tensor, states: torch.Tensor) -> None:
        pool[self._run or self._index(pool.device)] = states[0].transpose(0, 1)

    def _index(self, device: torch.device) -> torch.Tensor:
        if device not in self._indices:
            self._indices[device] = send(self._cells, device)
        return self._indices[device]


class Cells:
    """A cell is free when no sequence has it, so sharing a prefix copies nothing."""

    def __init__(self) -> None:
        self.of: dict[int, Numbers] = defaultdict(lambda: np.empty(0, np.int64))
        self._users: Numbers = np.zeros(0, np.int64)
        # By layer, and keys or values. Each is `[cells, heads, size]`, on its layer's device.
        self._pools: dict[tuple[int, int], torch.Tensor] = {}

    def __len__(self) -> int:
        return len(self._users)

    def extend(self, counts: Mapping[int, int]) -> Numbers:
        """Give each sequence so many more cells, in one search of the pool."""
        count = sum(counts.values())
        if (missing := count - int(np.count_nonzero(self._users == 0))) > 0:
            self._users = np.pad(self._users, (0, _roomy(len(self) + missing) - len(self)))
        cells = np.flatnonzero(self._users == 0)[:count]
        self._users[cells] = 1
        for (sequence, own), stop in zip(counts.items(), accumulate(counts.values()), strict=True):
            self.of[sequence] = np.concatenate([self.of[sequence], cells[stop - own : stop]])
        return cells

    def share(self, source: int, target: int, length: int) -> int:
        self.of[target] = cells = self.of[source][:length].copy()
        self._users[cells] += 1
        return len(cells)

    def truncate(self, sequence: int, length: int) -> int:
        cells = self.of[sequence]
        self._users[cells[length:]] -= 1
        self.of[sequence] = cells[:length]
        return len(self.of[sequence])

    def store(self, name: tuple[int, int], places: Places, states: torch.Tensor) -> torch.Tensor:
        """Return the pool. Each grows by itself, so that only one is ever there twice."""
        pool = self._pools.get(name)
        if pool is None or len(pool) < len(self):
            old, pool = pool, states.new_empty(len(self), states.shape[1], states.shape[3])
            if old is not None:
                pool[: len(old)] = old
            self._pools[name] = pool
        places.write(pool, states)
        return pool

    def shrink(self, *, is_urgent: bool = False) -> None:
        """Give memory back if over half is unused, or any at all if it is urgent."""
        used = int(np.count_nonzero(self._users))
        size = used if is_urgent or not used else _roomy(used)
        if size * (1 if is_urgent else 2) >= len(self):
            return
        sources = size + np.flatnonzero(self._users[size:])
        targets = np.flatnonzero(self._users[:size] == 0)[: len(sources)]
        try:
            if len(sources):
                self._move(sources, targets)
            self._users = self._users[:size]
            for name, pool in self._pools.items():
                self._pools[name] = pool[:size].clone()
        except RuntimeError as error:
            if not is_out_of_memory(error):  # Wherever that stops it, all is in order.
                raise

    def _move(self, sources: Numbers, targets: Numbers) -> None:
        old, new = Places(sources), Places(targets)
        for pool in self._pools.values():
            new.write(pool, old.read(pool).clone())  # A run is read as a view of the pool.
        moved = np.arange(len(self))
        moved[sources] = targets
        self.of.update({sequence: moved[cells] for sequence, cells in self.of.items()})
        self._users[targets], self._users[sources] = self._users[sources], 0


def send(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    # Only CUDA promises to have read the array when a queued copy returns.
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def is_out_of_memory(error: RuntimeError) -> bool:
    """A CPU or MPS has no type of error for it."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "allocate memory", "not enough memory")
    )


def _roomy(count: int) -> int:
    return count + count // 4 + _SPARE_CELLS

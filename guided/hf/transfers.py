"""Moves a few numbers between host and device, without waiting for what the device has queued."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch


class Download:
    """A copy to the host. Reading it waits for the copy, but not for any work queued after it."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._copied: Any = None
        if tensor.is_cuda:
            stream = torch.cuda.current_stream(tensor.device)
            tensor, self._copied = tensor.to("cpu", non_blocking=True), stream.record_event()
        self._tensor = tensor

    def read(self) -> list[list[int]]:
        if self._copied is not None:
            self._copied.synchronize()
        return self._tensor.tolist()


class Constants:
    """Small tensors that stay on the device. To index with a list is to wait for it each time."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[object, torch.Tensor]] = {}

    def numbers(self, name: str, numbers: Sequence[int], device: torch.device) -> torch.Tensor:
        key, tensor = self._latest.get(name, (None, None))
        if tensor is None or key != (numbers, device):
            tensor = torch.tensor(numbers, dtype=torch.long, device="cpu")
            tensor = tensor.to(device, non_blocking=device.type == "cuda")
            self._latest[name] = (numbers, device), tensor
        return tensor

    def only(self, token: int, score: float, like: torch.Tensor) -> torch.Tensor:
        """A row of scores in which all but `token` are -inf."""
        wanted = token, score, like.shape[1], like.dtype, like.device
        key, row = self._latest.get("only", (None, None))
        if row is None or key != wanted:
            row = like.new_full(like.shape[1:], -torch.inf)
            row[token].fill_(score)
            self._latest["only"] = wanted, row
        return row

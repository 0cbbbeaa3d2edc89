"""Notices that a model has changed, so that the keys and values that it gave are stale."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch

_SAMPLES = 8
# What PEFT's layers go by.
_ADAPTER_STATE = ("_active_adapter", "_disable_adapters", "merged_adapters", "scaling")


def stamp_of(model: Any) -> list[Any]:
    """Equal for as long as the model computes the same. It keeps no tensor alive."""
    stamp: list[Any] = [model.config._attn_implementation]
    samples, modules = defaultdict(list), [model]
    for module in modules:  # This grows. It is several times as quick as `model.parameters()`.
        state = vars(module)
        modules += [each for each in state["_modules"].values() if each is not None]
        stamp.append((id(module), state["training"]))
        if module is not model:  # A hook within may steer the model.
            stamp += (*state["_forward_hooks"], *state["_forward_pre_hooks"])
        if "_active_adapter" in state:
            stamp.append(repr([state.get(name) for name in _ADAPTER_STATE]))
        for tensor in (*state["_parameters"].values(), *state["_buffers"].values()):
            if tensor is None or tensor.is_meta:  # An offloaded weight is made anew in each call.
                continue
            stamp.append(None if tensor.is_inference() else tensor._version)
            if type(tensor) not in (torch.nn.Parameter, torch.Tensor) or tensor.is_sparse:
                stamp.append(id(tensor))  # quantised or sharded
                continue
            stamp.append(tensor.data_ptr())
            if (step := tensor.numel() // _SAMPLES) and tensor.is_contiguous():
                samples[tensor.device, tensor.dtype].append(tensor.as_strided((_SAMPLES,), (step,)))
    # A change through `.data`, as some optimizers make, shows only in the values.
    for kind, each in samples.items():
        stamp += [kind, torch.cat(each).cpu().view(torch.uint8).numpy().tobytes()]
    return stamp


def autocast_of(device: torch.device) -> torch.dtype | None:
    is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if is_on else None

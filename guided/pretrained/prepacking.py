"""Lays out the weights of a model on a CPU as oneDNN's kernels read them.

Otherwise torch does that anew for every matrix in every call. It changes the model, so it is only
for one that guided has loaded itself.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import torch

from guided.pretrained.devices import has_bfloat16

_SMALLEST = 1 << 16  # Below so many weights, a call of oneDNN costs more than it saves.
_USUAL_TOKENS = 16


class PrepackedLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features = linear.in_features, linear.out_features
        self.bias = linear.bias
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.data, _USUAL_TOKENS)
        self.eval()

    @cached_property
    def weight(self) -> Any:
        """For the few layers whose model reads them."""
        return self._packed.to_dense()

    def forward(self, states: torch.Tensor) -> Any:
        states = states.to(self._packed.dtype)
        if not states.numel():  # as for an expert that no token chose
            return states.new_empty(*states.shape[:-1], self.out_features)
        return torch.ops.mkldnn._linear_pointwise(states, self._packed, self.bias, "none", [], "")


def prepack(model: Any) -> None:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    has_kernels = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    if model.device.type != "cpu" or not (is_x86 and has_kernels):
        return
    dtypes = (torch.float32, torch.bfloat16) if has_bfloat16(model.device) else (torch.float32,)
    # Only names are listed, so that each old weight is freed as it is replaced.
    for name in [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]:
        linear = model.get_submodule(name)
        weight = linear.weight
        is_ordinary = type(weight) is torch.nn.Parameter and weight.dtype in dtypes
        if is_ordinary and weight.numel() >= _SMALLEST:
            model.set_submodule(name, PrepackedLinear(linear))

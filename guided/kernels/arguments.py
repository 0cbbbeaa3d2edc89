"""Argument checks, made once so that no kernel has to repeat them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.errors import GuidedError

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "NDArray[Any] | torch.Tensor"

_LOGIT_DTYPES = ("float16", "bfloat16", "float32", "float64")


def check_arguments(
    logits: Array, bitmask: Array, rows: Iterable[int] | None
) -> tuple[Array, Array, list[int] | None]:
    """Return what every kernel takes: 2-D views, and distinct row numbers or None for all rows."""
    _check_array("logits", logits, _LOGIT_DTYPES)
    _check_array("bitmask", bitmask, ("int32",))
    _check_writable(logits)
    if not isinstance(bitmask, np.ndarray) and not has_own_memory(bitmask):
        _check_memoryless(bitmask, logits)
    if bitmask.shape[-1] == 0:
        raise GuidedError("bitmask has no words: make it with allocate_bitmask(rows, size)")
    logits, bitmask = _as_matrix(logits), _as_matrix(bitmask)
    if rows is not None:
        return logits, bitmask, _check_rows(rows, logits, bitmask)
    if logits.shape[0] != bitmask.shape[0]:  # len() of a tensor is several times slower.
        raise GuidedError(
            f"logits has {len(logits)} row(s) but bitmask has {len(bitmask)}: "
            "slice the longer one, or pass rows="
        )
    return logits, bitmask, None


def check_integer(name: str, value: Any, minimum: int) -> int:
    """Return `value` as an int, taking NumPy's integers but not floats or booleans."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < minimum:
        raise GuidedError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)


def dtype_name(array: Array) -> str:
    """Return the name that NumPy and torch share for the array's type, such as "float32"."""
    return _name_of(array.dtype)


def has_own_memory(tensor: torch.Tensor) -> bool:
    """False for a `DTensor` or a traced tensor, which only torch's operations can reach."""
    if type(tensor).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        return False
    try:
        return tensor.untyped_storage().data_ptr() != 0
    except RuntimeError:  # It has no storage to ask.
        return False


@functools.lru_cache(maxsize=64)  # NumPy takes microseconds to spell a dtype.
def _name_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _is_tensor(value: object) -> bool:
    # Nobody can hold a tensor before torch is loaded, so this never needs to import it.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _check_array(name: str, array: Array, dtypes: tuple[str, ...]) -> None:
    if not isinstance(array, np.ndarray):
        if not _is_tensor(array):
            raise GuidedError(
                f"{name} must be a NumPy array or a torch tensor, not {type(array).__name__}"
            )
        if array.is_nested or array.layout != sys.modules["torch"].strided:
            raise GuidedError(f"{name} must be a dense tensor, not a sparse or nested one")
    if dtype_name(array) not in dtypes:
        raise GuidedError(f"{name} must have dtype {' or '.join(dtypes)}, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise GuidedError(f"{name} must have 1 or 2 dimensions, not shape {tuple(array.shape)}")


def _check_memoryless(bitmask: torch.Tensor, logits: Array) -> None:
    if bitmask.numel() and not getattr(logits, "is_meta", False):
        raise GuidedError(
            f"bitmask is a {type(bitmask).__name__} with no memory of its own: "
            "pass a NumPy array or a plain tensor"
        )


def _check_writable(logits: Array) -> None:
    if isinstance(logits, np.ndarray):
        if not logits.flags.writeable:
            raise GuidedError("logits is read-only, and is masked in place: pass a copy")
        strides = logits.strides
    else:
        if logits.requires_grad and _is_leaf_or_its_view(logits):
            raise GuidedError(
                "logits is a leaf that requires grad, and is masked in place: pass a clone"
            )
        strides = logits.stride()
    if 0 not in strides or 0 in logits.shape:
        return
    if any(step == 0 and size > 1 for step, size in zip(strides, logits.shape, strict=True)):
        raise GuidedError("logits is a broadcast view whose elements share memory: pass a copy")


def _is_leaf_or_its_view(tensor: torch.Tensor) -> bool:
    return (tensor if tensor._base is None else tensor._base).is_leaf


def _as_matrix(array: Array) -> Array:
    return array[None] if array.ndim == 1 else array


def _check_rows(rows: Any, logits: Array, bitmask: Array) -> list[int]:
    listed = rows.tolist() if isinstance(rows, np.ndarray) or _is_tensor(rows) else rows
    if not isinstance(listed, Iterable):
        raise GuidedError(f"rows must be a list of row numbers, not {rows!r}")
    numbers = sorted({check_integer("each of rows", row, minimum=0) for row in listed})
    for name, array in (("logits", logits), ("bitmask", bitmask)):
        if numbers and numbers[-1] >= len(array):
            raise GuidedError(f"rows holds {numbers[-1]}, but {name} has {len(array)} row(s)")
    return numbers

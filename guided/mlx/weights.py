"""Notices when a model is changed, which outdates all that it has computed."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import mlx.core as mx
import numpy as np

_SAMPLES = 16
_SETTINGS = (bool, int, float, str)


def fingerprint(model: Any) -> list[object]:
    """Its arrays by identity, and its modules' settings, such as the scale of an adapter."""
    return list(_marks(model))


def _marks(node: Any) -> Iterator[object]:
    if isinstance(node, mx.array):
        yield _Identity(node)
        yield _sample(node)
    elif isinstance(node, (dict, list, tuple)):  # A module is a dict of its arrays and modules.
        yield type(node)
        yield [each for each in getattr(node, "__dict__", {}).values() if type(each) in _SETTINGS]
        for child in node.values() if isinstance(node, dict) else node:
            yield from _marks(child)


class _Identity(weakref.ref[Any]):
    """Weak, so that weights that were replaced are freed."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self() is other()


def _sample(array: Any) -> bytes:
    """`weight += change` keeps the array's identity."""
    if mx.cuda.is_available():  # To read an array there would move it off the GPU.
        return b""
    view = memoryview(array)
    if not view.c_contiguous:
        return b""
    data = np.frombuffer(view, f"V{array.itemsize}")
    return data[:: len(data) // _SAMPLES | 1].tobytes()

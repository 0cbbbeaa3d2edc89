"""Notices when a model is changed, which outdates all that it has computed."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
import numpy as np

_SAMPLES = 16
_SETTINGS = (bool, int, float, str)


class Weights:
    """It watches the arrays, and the modules' settings, such as the scale of an adapter."""

    def __init__(self, model: Any, run: Callable[[], object]) -> None:
        """`run` builds a pass, in which some models, such as Gemma 3n, replace a few weights."""
        self._model, self._ignored = model, set[int]()
        before = self._read()
        run()
        self._ignored = {
            place
            for place, (old, new) in enumerate(zip(before, self._read(), strict=False))
            if old != new
        }
        self._marks = self._read()

    def have_changed(self) -> bool:
        """Since it was last asked."""
        before, self._marks = self._marks, self._read()
        return before != self._marks

    def _read(self) -> list[object]:
        mx.eval(self._model.state)
        return [mark for n, mark in enumerate(_marks(self._model)) if n not in self._ignored]


def _marks(node: Any) -> Iterator[object]:
    if isinstance(node, mx.array):
        yield _Identity(node)
        yield _sample(node)
    elif isinstance(node, (dict, list, tuple)):  # A module is a dict of its arrays and modules.
        yield type(node)
        yield [each for each in getattr(node, "__dict__", {}).values() if type(each) in _SETTINGS]
        for child in node.values() if isinstance(node, dict) else node:
            yield from _marks(child)


class _Identity:
    def __init__(self, array: Any) -> None:
        self._array = weakref.ref(array)  # so that weights that were replaced are freed

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._array() is other._array()


def _sample(array: Any) -> bytes:
    """`weight += change` keeps the array's identity."""
    if mx.cuda.is_available():  # To read an array there would move it off the GPU.
        return b""
    view = memoryview(array)
    if not view.c_contiguous:
        return b""
    data = np.frombuffer(view, f"V{array.itemsize}")
    return data[:: len(data) // _SAMPLES | 1].tobytes()

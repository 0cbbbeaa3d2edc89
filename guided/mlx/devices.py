"""Runs MLX from any thread, and looks after the device's memory."""

from __future__ import annotations

import contextlib
import re
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import mlx.core as mx
from mlx_lm.utils import maybe_set_recommended_wired_limit

from guided.errors import GuidedError, brief, first_line

_DEVICES = {"cpu": mx.cpu, "gpu": mx.gpu, "metal": mx.gpu, "mps": mx.gpu, "cuda": mx.gpu}
_OUT_OF_MEMORY = re.compile(r"malloc\]|insufficient memory|out of memory", re.IGNORECASE)
# MLX keeps freed buffers for reuse, by default until memory is full.
_MOST_FREED_BYTES = 2**29

# An ordinary stream belongs to one thread. Ours serves all, and so they must take turns.
_turn = threading.RLock()
_streams: dict[Any, Any] = {}  # by device
_wired_for: list[int | None] = []  # for each owner, the limit that was set when it came


def find_device(name: object) -> Any:
    if name is None:
        return mx.default_device().type
    if not isinstance(name, str) or name not in _DEVICES:
        raise GuidedError(f"with MLX, device must be 'cpu' or 'gpu', not {brief(name)}")
    if not mx.is_available(mx.Device(_DEVICES[name])):
        raise GuidedError(f"cannot use the device {name!r}: MLX finds no GPU")
    return _DEVICES[name]


@contextlib.contextmanager
def running_on(device: Any) -> Iterator[None]:
    with _turn:
        if device not in _streams:
            _streams[device] = mx.new_thread_unsafe_stream(device)
        try:
            with mx.stream(_streams[device]):
                yield
        except RuntimeError as error:
            if _OUT_OF_MEMORY.search(str(error)):
                mx.clear_cache()
                raise MemoryError(first_line(error)) from error
            if "in current thread" in str(error):
                raise GuidedError(
                    "the model has weights that another thread has not computed yet: "
                    "call mx.eval(model.state) in the thread that changed them"
                ) from error
            raise


def give_back_memory() -> None:
    if mx.get_cache_memory() > _MOST_FREED_BYTES:
        mx.clear_cache()


def wire_memory(owner: object) -> None:
    """While `owner` lives, macOS may not page the weights out, which slows a large model."""
    with _turn:
        _finish_passes()
        _wired_for.append(maybe_set_recommended_wired_limit())
    weakref.finalize(owner, _unwire)


def _finish_passes() -> None:
    """The limit may not change while a pass runs, and nor may the program end."""
    for stream in _streams.values():
        mx.synchronize(stream)


def _unwire() -> None:
    with _turn:
        _finish_passes()
        if (limit := _wired_for.pop()) is not None and not _wired_for:
            mx.set_wired_limit(limit)
        mx.clear_cache()

"""Keeps what is worked out for a constraint, for a call's other prompts and for later calls."""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from guided import limits
from guided.chat.readers import Reader
from guided.constraint import Constraint

Made = TypeVar("Made")

_MOST_ENTRIES = 256
_SHARE = 0.05  # of `Limits.cache_bytes`


class Memo:
    """One model's. It drops what was least recently used."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, float]] = OrderedDict()
        self._size, self._lock = 0.0, threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Made]) -> Made:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                known: Made = self._entries[key][0]
                return known
        made, room = make(), _SHARE * limits.current.cache_bytes
        size = _size((key, made))
        with self._lock:
            if size <= room and key not in self._entries:
                self._entries[key] = made, size
                self._size += size
                while self._size > room or len(self._entries) > _MOST_ENTRIES:
                    self._size -= self._entries.popitem(last=False)[1][1]
        return made


class Once:
    """One call's: prompts that share a constraint share its words, its reader, and so its index.

    What is made of an `owner` is known by that object's identity. With a `memo`, it must never
    change, and `scope` has all else that the result of a method depends on.
    """

    def __init__(self, memo: Memo | None = None, scope: Hashable = None) -> None:
        self._memo, self._scope = memo, scope
        self._known: dict[Hashable, Any] = {}

    def __call__(self, make: Callable[..., Made], owner: object, *more: Hashable) -> Made:
        function = getattr(make, "__func__", make)
        key = function, id(owner), more, None if function is make else self._scope
        if key not in self._known:

            def entry() -> tuple[Made, object]:
                return make(owner, *more), owner  # While it lives, no other has its id.

            self._known[key] = self._memo.get(key, entry) if self._memo else entry()
        made: Made = self._known[key][0]
        return made


def _size(value: object) -> float:
    """About the bytes that it keeps alive. Infinite for what may be large, or may change."""
    if isinstance(value, Reader):
        return _size(value.constraint)
    if isinstance(value, Constraint):
        return value.footprint if value.digest else math.inf
    if isinstance(value, (str, bytes)):
        return 50 + len(value)
    if isinstance(value, (list, tuple, Mapping)):
        return 50 + sum(map(_size, value.items() if isinstance(value, Mapping) else value))
    is_media = hasattr(value, "__array_interface__") or hasattr(value, "__array__")
    return math.inf if is_media else 50

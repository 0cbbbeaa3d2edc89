"""Copies of a caller's data as bytes, which compare by content and outlast any later change."""

from __future__ import annotations

import marshal
import math
import pickle
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from guided import limits


class _Full(Exception):
    pass


class _Sink(bytearray):
    most: float

    def write(self, data: bytes) -> None:
        self.extend(data)
        if len(self) > self.most:
            raise _Full


def canonical(data: object, most: float = math.inf) -> bytes | None:
    """Bytes that tell key order, and `True` from `1`. None for what is too large, deep or odd."""
    sink = _Sink()
    sink.most = most
    pickler = pickle.Pickler(sink, 4)
    pickler.fast = True  # or the bytes would also tell which equal parts are one object
    try:
        pickler.dump(data)
    except Exception:  # an object's own hooks run here, and may raise anything
        return None
    return bytes(sink)


def digest_of(content: Any) -> bytes | None:
    """For data that is known to be of a moderate size."""
    data: bytes | None
    try:
        data = marshal.dumps(content, 2)  # quicker; later versions tell which parts are one object
    except ValueError:
        data = canonical(content)
    return data and sha256(data).digest()


class _Link(NamedTuple):
    """Stands for the container with this number."""

    number: int


class Snapshot:
    """JSON-like data as it was. `content` is None if the data holds what does not pickle."""

    __slots__ = ("_containers", "content", "size")

    def __init__(self, data: object, what: str) -> None:
        self.content = canonical(data, limits.current.source_size)
        self._containers = None
        self.size = len(self.content or b"")
        if self.content is None:
            self._containers, self.size = _flattened(data, what)
            # All that stood in the way may have been a kind of mapping.
            self.content = canonical(_rebuilt(self._containers), limits.current.source_size)
        if self.content is None and (flat := canonical(self._containers)):
            self.content = b"flat" + flat

    def copy(self) -> Any:
        rebuild, arguments = self.__reduce__()
        return rebuild(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickles as the data itself."""
        if self._containers is None:
            return pickle.loads, (self.content,)
        return _rebuilt, (self._containers,)


def _flattened(data: object, what: str) -> tuple[list[Any], int]:
    """Each container once, with links for those within: data may be deep, or hold itself."""
    originals: list[Any] = [[data]]
    numbers: dict[int, int] = {}
    size = 0

    def linked(value: object) -> object:
        nonlocal size
        size += _size(value)
        limits.check_source_size(size, what)
        if not isinstance(value, (Mapping, list, tuple)):
            return value
        if id(value) not in numbers:
            numbers[id(value)] = len(originals)
            originals.append(value)
        return _Link(numbers[id(value)])

    containers: list[Any] = []
    for original in originals:
        if isinstance(original, Mapping):
            size += sum(map(_size, original))
            containers.append({key: linked(value) for key, value in original.items()})
        else:
            containers.append([linked(value) for value in original])
    return containers, size


def _size(value: object) -> int:
    """About the bytes that JSON takes for `value`, less those of its parts."""
    return 3 + len(value) if isinstance(value, (str, bytes)) else 3


def _rebuilt(flat: list[Any]) -> object:
    containers = [each.copy() for each in flat]
    for container in containers:
        for place in list(container) if isinstance(container, dict) else range(len(container)):
            if isinstance(container[place], _Link):
                container[place] = containers[container[place].number]
    return containers[0][0]

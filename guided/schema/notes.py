"""The places where a schema is not enforced quite as it is written."""

from __future__ import annotations

from guided.constraint import Note
from guided.schema.place import Place, pointer


class Notes:
    def __init__(self) -> None:
        self._found: dict[Note, None] = {}

    def add(self, place: Place, keyword: str, message: str) -> None:
        self._found[Note(pointer(place), keyword, message)] = None

    def all(self) -> tuple[Note, ...]:
        return tuple(self._found)

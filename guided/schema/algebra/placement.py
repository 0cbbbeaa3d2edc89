"""Looks for a *host* for each `ExistsKey` of an object: a member, named or not, that meets it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from guided.errors import LimitError
from guided.schema.algebra.ir import ExistsKey, Schema, all_of

# A bit for each condition that a member can meet, its value, and whether it is present.
Host = tuple[int, Schema, bool]


class Placement:
    _MAX_TRIES = 100_000

    def __init__(
        self,
        exists_keys: Sequence[ExistsKey],
        unnamed: list[Host],
        test: Callable[[Schema], bool],
        named: list[Host],
    ) -> None:
        self._exists_keys = exists_keys
        self._unnamed = unnamed
        self._hosts = named
        self._test = test
        self._tries = 0

    def can_place(self, owed: list[int], room: int) -> bool:
        each_alone = all(any(True for _ in self._hosts_for(number, room)) for number in owed)
        return each_alone and self._place(owed, room)

    def _place(self, owed: list[int], room: int) -> bool:
        if not owed:
            return True
        for place, host, left in self._hosts_for(owed[0], room):
            before = self._hosts
            self._hosts = [*before[:place], host, *before[place + 1 :]]
            if self._place(owed[1:], left):
                return True
            self._hosts = before
        return False

    def _hosts_for(self, number: int, room: int) -> Iterator[tuple[int, Host, int]]:
        count = len(self._hosts)
        for place, (meets, value, is_present) in enumerate(self._hosts + self._unnamed):
            if meets >> number & 1 and (is_present or room > 0):
                self._tries += 1
                if self._tries > self._MAX_TRIES:
                    raise LimitError("an object must differ from other schemas in too many ways")
                value = all_of(value, self._exists_keys[number].schema)
                if self._test(value):
                    yield min(place, count), (meets, value, True), room - (not is_present)

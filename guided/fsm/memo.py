"""Keeps memos bounded."""

from __future__ import annotations

from typing import Protocol, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

MEGABYTE = 1 << 20


class Memo(Protocol):
    def clear(self) -> None: ...


class Ledger:
    """Counts the bytes that a family of memos holds, and empties them all past a limit.

    Memos stay plain dictionaries, so a hit costs one look-up. Whatever they hold can be worked
    out again, and nothing relies on an interned object being the only one of its kind. That makes
    both eviction and a race between threads harmless.
    """

    __slots__ = ("_memos", "limit", "spent")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.spent = 0
        self._memos: list[Memo] = []

    def store(self, memo: dict[Key, Value], key: Key, value: Value, cost: int) -> Value:
        """Put `value` in `memo`, or return the one that another thread put there first."""
        self.spent += cost
        if self.spent > self.limit:
            self.evict()
        if not memo:
            self._memos.append(memo)
        return memo.setdefault(key, value)

    def track(self, memo: Memo, cost: int) -> None:
        """Count a memo that is not a dictionary."""
        self.spent += cost
        if self.spent > self.limit:
            self.evict()
        self._memos.append(memo)

    def evict(self) -> None:
        memos, self._memos, self.spent = self._memos, [], 0
        for memo in memos:
            memo.clear()


# Terms and lexemes know no vocabulary, so the whole process shares them.
AUTOMATA = Ledger(128 * MEGABYTE)

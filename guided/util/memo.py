"""Keeps memos bounded."""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import chain, islice
from typing import Protocol, TypeVar
from weakref import ref

from guided import limits
from guided.util.work import check_work

Key = TypeVar("Key")
Value = TypeVar("Value")

# An account looks at the limits once in this many bytes. One that holds fewer is in no pool.
INSTALMENT = 1 << 16
# For this many bytes that are stored, one retired entry is dropped. Hardly any is as small.
_BYTES_PER_DROP = 32


class Memo(Protocol):
    def clear(self) -> None: ...


class Pool:
    """The accounts that draw on one share of `Limits.cache_bytes`."""

    def __init__(self, share: float, dependant: Pool | None = None) -> None:
        """The memos of a `dependant` keep what these hold alive, and so must go with them."""
        self._share = share
        self._dependant = dependant
        # The last to grow is last.
        self._accounts: OrderedDict[ref[CacheAccount], None] = OrderedDict()
        self._estimate = 0  # of their sum, which is taken only when this gets too high
        # They empty caches that no account counts, but that keep the same objects alive.
        self.cleaners: list[Callable[[], None]] = []

    @property
    def limit(self) -> float:
        return self._share * limits.current.cache_bytes

    @property
    def spent(self) -> int:
        return sum(account.spent for account in self._living())

    def charge(self, account: CacheAccount, cost: int) -> None:
        member = ref(account)
        self._accounts.pop(member, None)
        self._accounts[member] = None
        self._estimate += cost
        if self._estimate > self.limit:
            self._make_room()

    def _make_room(self) -> None:
        spent, target = self.spent, 0.75 * self.limit
        if spent > 0.9 * self.limit:
            for account in self._living():
                if spent > target:
                    spent -= account.spent
                    account.retire()
            self._release()
        self._estimate = spent

    def retire(self) -> None:
        for account in self._living():
            account.retire()
        self._release()

    def _release(self) -> None:
        for clean in self.cleaners:
            clean()
        if self._dependant is not None:
            self._dependant.retire()

    def _living(self) -> list[CacheAccount]:
        living = []
        for member in list(self._accounts):
            if (account := member()) is None:
                self._accounts.pop(member, None)
            else:
                living.append(account)
        return living


class CacheAccount:
    """Counts the bytes that a family of memos holds, and empties them all when room runs out.

    Memos stay plain dictionaries, so a hit costs one look-up. Whatever they hold can be worked
    out again, and nothing relies on an interned object being the only one of its kind. That makes
    both eviction and a race between threads harmless.
    """

    __slots__ = ("__weakref__", "_due", "_limit", "_memos", "_pool", "_reported", "spent")

    def __init__(self, pool: Pool) -> None:
        self.spent = 0
        self._pool = pool
        self._limit = math.inf
        self._reported = 0
        self._due: float = INSTALMENT
        self._memos: list[Memo] = []

    @property
    def limit(self) -> float:
        """A limit of its own, besides that of its pool."""
        return self._limit

    @limit.setter
    def limit(self, limit: float) -> None:
        self._limit = limit
        self._due = min(self._due, limit)

    def store(self, memo: dict[Key, Value], key: Key, value: Value, cost: int) -> Value:
        """Put `value` in `memo`, or return the one that another thread put there first."""
        self.spent += cost
        if self.spent > self._due:
            self._report()
        if memo:
            return memo.setdefault(key, value)
        memos = self._memos
        memos.append(memo)
        value = memo.setdefault(key, value)
        if memos is not self._memos:  # evicted meanwhile, and never again unless it is listed
            self._memos.append(memo)
        return value

    def track(self, memo: Memo, cost: int) -> None:
        """Count a memo that is not a dictionary."""
        self.spent += cost
        if self.spent > self._due:
            self._report()
        self._memos.append(memo)

    def _report(self) -> None:
        spent = self.spent
        cost, self._reported = max(spent - self._reported, 0), spent
        self._due = min(spent + INSTALMENT, self._limit)
        if spent > self._limit:
            self.evict()
        else:
            self._pool.charge(self, cost)
        if _retired:
            _drop_retired(cost // _BYTES_PER_DROP)
        check_work(cost)

    def retire(self) -> None:
        """Evict a little at a time, as more is stored anywhere, so that no step waits long."""
        memos: list[Memo] = []
        memos, self._memos = self._memos, memos  # with no call between, so one thread gets them
        _retired.append(_Retired(self, memos))
        self.spent = self._reported = 0
        self._due = min(INSTALMENT, self._limit)

    def evict(self) -> None:
        memos = self._memos
        try:
            self._memos = []
            self.spent = self._reported = 0
            self._due = min(INSTALMENT, self._limit)
            for memo in memos:
                memo.clear()
        except BaseException:  # an interrupt: those that are left must stay listed
            self._memos += memos
            raise


class _Retired:
    """The memos that an account had. What they hold is still right, and is used until it goes."""

    __slots__ = ("_account", "_left", "memos")

    def __init__(self, account: CacheAccount, memos: list[Memo]) -> None:
        self._account = account
        self._left: int | None = None  # of the last memo, once it has been begun
        self.memos = memos

    def drop(self, count: int) -> int:
        """Drop about so many entries, and return how many more were wanted."""
        while count > 0 and self.memos:
            memo = self.memos[-1]
            size = len(memo) if isinstance(memo, dict) else 1
            if self._left is None and size <= count:
                memo.clear()
            elif isinstance(memo, dict):
                size = size if self._left is None else self._left
                # The oldest. `chain` begins to iterate within `list`, where no other thread runs.
                for key in list(islice(chain(memo), min(size, count))):
                    memo.pop(key, None)
                if size > count:
                    self._left = size - count
                    return 0
                self._account.track(memo, 0)  # for what it has gained meanwhile
            self._left = None
            self.memos.pop()
            count -= size + 1
        return count


_retired: deque[_Retired] = deque()


def _drop_retired(count: int) -> None:
    while count > 0:
        try:
            retired = _retired.popleft()  # so that no other thread has it
        except IndexError:
            return
        try:
            count = retired.drop(count)
        finally:
            if retired.memos:
                _retired.appendleft(retired)


# The indexes that `compiler.py` keeps have the share that these three leave.
STATES = Pool(0.25)
SCANS = Pool(0.45, dependant=STATES)
TERMS = Pool(0.2, dependant=SCANS)
KEPT_INDEXES_SHARE = 0.1

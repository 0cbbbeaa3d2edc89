"""Lets go of what constraints share, once none has used it for a while.

A full pass of the garbage collector stops the process for as long as it takes to trace every
object, so the caches must hold few of them, however few bytes those take. They therefore age: a
*turn* sets their entries aside, any that is asked for comes back, and the next turn drops the rest.
An entry that has come back once is likely to again, and may sit out many turns.

Only a new constraint brings a turn. So no step waits for one, and a large constraint that runs by
itself keeps all that it has worked out.
"""

from __future__ import annotations

from typing import Any, Protocol, TypeVar, cast
from weakref import ref

from guided.util.memo import TERMS, CacheAccount, Pool

Key = TypeVar("Key")
Value = TypeVar("Value")

# A turn is due once the caches have grown by this much, which is some 8,000 objects.
TURN_BYTES = 3 << 20
# Two large constraints that take turns in a server must not age each other's work out.
_MIN_CONSTRAINTS_PER_TURN = 4
IDLE_TURNS = 24  # for an entry that has come back


class Ageing(Protocol):
    def age(self) -> bool:
        """Take a turn, and say whether anything is left."""


class Recent(dict[Key, Value]):
    """A memo that ages. `get` sees only what was used in this turn, and `recall` sees all."""

    __slots__ = ("_account", "_older", "_turns")

    def __init__(self, account: AgeingAccount) -> None:
        self._account = account
        self._older: dict[Key, Value] = {}
        self._turns: dict[Key, int] = {}  # how many more each of those may sit out, if any

    def recall(self, key: Key) -> Value | None:
        value = self.get(key)
        if value is None and self._older and (value := self._older.get(key)) is not None:
            self._turns[key] = IDLE_TURNS
            self._account.store(self, key, value, 0)
        return value

    def keep(self, key: Key, value: Value, cost: int) -> Value:
        return self._account.store(self, key, value, cost)

    def favour(self, key: Key) -> None:
        """Treat an entry that was costly to make as one that has come back."""
        self._turns[key] = IDLE_TURNS

    def age(self) -> bool:
        turns = self._turns = {key: left - 1 for key, left in self._turns.copy().items() if left}
        older = self._older
        self._older = {key: older[key] for key in list(turns) if key in older} | self
        super().clear()
        return bool(self._older)

    def clear(self) -> None:
        self._older, self._turns = {}, {}
        super().clear()


class Interned(dict[Key, Value]):
    """A table of objects that keeps each for as long as anything else refers to it.

    Weak references would do the same, with twice as many objects to trace.
    """

    __slots__ = ()

    def age(self) -> bool:
        used: list[tuple[Key, Value]] = []
        try:
            for _ in range(len(self)):
                key, value = self.popitem()  # the newest, which may be all that holds an older one
                weak = ref(value)
                del value
                if (alive := weak()) is not None:
                    used.append((key, alive))
        except KeyError:  # another thread has emptied it
            pass
        self.update(reversed(used))
        return bool(self)


class AgeingAccount(CacheAccount):
    """Its memos are `Ageing`, or else plain dictionaries, which a turn empties."""

    __slots__ = ("_spent_at_turn",)

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self._spent_at_turn = 0
        _accounts.append(ref(self, _accounts.remove))

    @property
    def growth(self) -> int:
        """A turn takes nothing off `spent`, which thus stays an upper bound."""
        self._spent_at_turn = min(self._spent_at_turn, self.spent)
        return self.spent - self._spent_at_turn

    def hasten(self, cost: int) -> None:
        """Bring the next turn nearer, for bytes that a turn frees but another account counts."""
        self._spent_at_turn -= cost

    def age(self) -> None:
        self._spent_at_turn = self.spent
        memos: list[Any] = []
        memos, self._memos = self._memos, memos  # with no call between, so one thread gets them
        try:
            # Tables of objects come last, once the other memos have let go of them.
            distinct = {id(memo): memo for memo in memos}.values()
            memos = sorted(distinct, key=lambda memo: not isinstance(memo, Interned))
            del distinct
            while memos:
                if type(memos[-1]) is dict:
                    memos[-1].clear()
                elif cast(Ageing, memos[-1]).age():
                    self._memos.append(memos[-1])
                memos.pop()
        finally:  # after an interrupt, those that are left must stay listed
            self._memos += memos


_accounts: list[ref[AgeingAccount]] = []
_constraints_since_turn = 0
_has_surplus = False  # the last turn set far more aside than is usual, which must not linger


def count_constraint() -> None:
    """Call for each new constraint. It takes a turn, if one is due."""
    global _constraints_since_turn, _has_surplus
    _constraints_since_turn += 1
    if _constraints_since_turn >= _MIN_CONSTRAINTS_PER_TURN:
        _constraints_since_turn = 0
        growth = sum([account.growth for account in _living()])
        if growth > TURN_BYTES or _has_surplus:
            _has_surplus = growth > 2 * TURN_BYTES
            take_turn()


def take_turn() -> None:
    for account in reversed(_living()):  # each keeps alive only what earlier ones hold
        account.age()


def _living() -> list[AgeingAccount]:
    return [account for member in _accounts.copy() if (account := member()) is not None]


# Terms and lexer states know no vocabulary, so the whole process shares them.
DERIVATIVES = AgeingAccount(TERMS)  # with the terms themselves
AUTOMATA = AgeingAccount(TERMS)

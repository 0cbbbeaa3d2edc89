"""Random walks under tight token budgets: each must end in time, and be valid."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import guided
from benchmarks.common.corpus import EOS_TOKEN_ID, Case
from benchmarks.common.engines import Guided
from benchmarks.common.oracle import UndecidedError
from benchmarks.common.walks import Ending, Walk, Walker

# What each walk gets on top of the least budget.
SPARE_TOKENS = (0, 4, 25)

FindFault = Callable[[bytes], str | None]


class Thrift(NamedTuple):
    """The least budget, and the tokenizer's own count for the shortest output that was seen."""

    name: str
    needed: int
    shortest: int


class BudgetWalker(Walker):
    def __init__(self, engine: Guided) -> None:
        super().__init__(engine)
        self.thrifts: list[Thrift] = []

    def walk_tightly(self, case: Case, find_fault: FindFault) -> Iterator[Walk]:
        try:
            index = self._engine.compile(case)
            needed = _least_budget(index)
        except guided.GuidedError as error:
            yield Walk(case.name, Ending.REFUSED, str(error))
            return
        encoding = self._engine.encoding
        outputs = [encoding.decode_bytes(each.token_ids[:-1]) for each in case.texts if each.valid]
        for spare in SPARE_TOKENS:
            text = bytearray()
            cause: str | None = None
            try:
                ending = self._spend(index, needed + spare, random.Random(case.name), text)
                cause = None if ending else find_fault(bytes(text))
                ending = ending or (Ending.INVALID if cause else Ending.VALID)
            except UndecidedError as error:
                ending, cause = Ending.UNJUDGED, str(error)
            except guided.GuidedError as error:
                ending, cause = Ending.STALLED, str(error)
            if ending is Ending.VALID:
                outputs.append(bytes(text))
            yield Walk(f"{case.name} with {needed + spare}", ending, f"{cause}: {text[-200:]!r}")
        if outputs:
            shortest = encoding.encode_ordinary(min(outputs, key=len).decode())
            self.thrifts.append(Thrift(case.name, needed, len(shortest)))

    def _spend(self, index: Any, budget: int, rng: random.Random, text: bytearray) -> Ending | None:
        matcher = index.matcher(max_tokens=budget)
        for _ in range(budget):
            matcher.fill_bitmask(self._engine.bitmask)
            token = self.choose_roaming(rng)
            if token is None or not matcher.advance(token):
                return Ending.STALLED
            if token == EOS_TOKEN_ID:
                return None
            text += self._texts[token]
        return Ending.UNFINISHED


def _least_budget(index: Any) -> int:
    try:
        index.matcher(max_tokens=0)
    except guided.BudgetError as error:
        if error.needed is None:
            raise
        return error.needed
    raise RuntimeError("a budget of no tokens was accepted")

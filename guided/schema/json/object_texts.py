"""What is known of the ways to write one object. It hangs on its plan, and so goes with it."""

from __future__ import annotations

from collections.abc import Hashable

from guided.fsm.language.lookups import Dictionary
from guided.schema.algebra.ir import Schema
from guided.schema.algebra.object_plan import ObjectPlan, Progress


class ObjectTexts:
    """Keys go by their numbers in the plan. Sizes are in bytes, and only budgets ask for them."""

    def __init__(self) -> None:
        self.spelt_keys: dict[int, tuple[tuple[bytes, ...], Schema]] = {}
        self.dictionaries: dict[Hashable, Dictionary] = {}
        self.required_sizes: list[float] | None = None
        self.member_sizes: dict[int, float] = {}
        self.size_ranking: tuple[list[int], Schema] | None = None
        self.host_sizes: dict[int, tuple[dict[int, float], float]] = {}
        self.next_sizes: dict[Progress, dict[int, float]] = {}


def texts_of(plan: ObjectPlan) -> ObjectTexts:
    texts: ObjectTexts | None = plan.texts
    if texts is None:
        texts = plan.texts = ObjectTexts()
    return texts

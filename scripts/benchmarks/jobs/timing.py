"""Times the methods of one row of the table, which take turns on each request."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import guided
from benchmarks.jobs import workloads
from guided.jobs.generation import Generate
from guided.jobs.settings import Settings

Value = TypeVar("Value")
GUIDED = "guided"
MAX_TOKENS = 256


class Race:
    def __init__(self, work: str) -> None:
        self.work = work
        self.seconds: dict[str, float] = {}
        self.tokens: Counter[str] = Counter()  # of the outputs
        self.lengths: list[int] = []  # of guided's latest
        self.note = ""

    def time(self, method: str, run: Callable[..., Value], *given: Any, **options: Any) -> Value:
        started = time.perf_counter()
        value = run(*given, **options)
        self.seconds[method] = self.seconds.get(method, 0) + time.perf_counter() - started
        return value

    def generate(self, llm: guided.Model, prompts: Any, wanted: object, **options: Any) -> Any:
        """Gives the results, or errors in their place."""
        add, tasks = llm._engine.loop.add, list[Any]()

        def add_and_note(new: list[Any]) -> None:
            tasks.extend(new)
            add(new)

        vars(llm._engine.loop)["add"] = add_and_note
        options = {"max_tokens": MAX_TOKENS, "progress": False, "return_exceptions": True} | options
        try:
            return self.time(GUIDED, llm.generate, prompts, wanted, **options)
        finally:
            del vars(llm._engine.loop)["add"]
            self.lengths = [len(task.output.token_ids) for task in tasks]
            self.tokens[GUIDED] += sum(self.lengths)

    def rows(self) -> list[list[str]]:
        own = self.seconds[GUIDED]
        return [
            [
                *(self.work, method, f"{own:.1f}", f"{seconds:.1f}", f"{seconds / own:.2f}"),
                self.note or f"{self.tokens[GUIDED]:,} and {self.tokens[method]:,} tokens",
            ]
            for method, seconds in self.seconds.items()
            if method != GUIDED
        ]


def prompt_ids(llm: guided.Model, prompt: Any, wanted: object, **options: Any) -> list[int]:
    """What guided gives the model, so that a peer can be given the same."""
    (request,) = Generate(llm._engine, prompt, wanted, Settings(**options)).requests
    assert request.prompt.token_ids is not None
    return request.prompt.token_ids


def prose(llm: guided.Model, write_freely: Callable[[Sequence[int], int], int], count: int) -> Race:
    """`write_freely` takes a prompt's ids and a number of tokens, and gives how many it wrote."""
    race, length = Race("prose"), workloads.STORY_TOKENS
    for story in workloads.STORIES[:count]:
        race.generate(llm, story, workloads.STORY, max_tokens=length, describe=False)
        ids = prompt_ids(llm, story, workloads.STORY, describe=False)
        race.tokens["its free loop"] += race.time("its free loop", write_freely, ids, length)
    return race

"""What all jobs share: prompts go in, and outcomes come out, a step at a time.

A job's work is a generator, so that one copy of it serves threads and asyncio alike.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import Any

from guided.chat.prompts import Prompt, is_one_prompt, list_prompts, listed
from guided.chat.requests import Request, Requests
from guided.errors import GuidedError
from guided.jobs.engine import Engine
from guided.jobs.outcomes import Outcome, gather
from guided.jobs.settings import Settings

_SECONDS_BEFORE_A_BAR = 2


class Job(ABC):
    def __init__(self, engine: Engine, prompts: object, settings: Settings) -> None:
        self.engine, self.settings = engine, settings
        self.prompts = list_prompts(prompts := listed(prompts))
        self.count, self.is_one = len(self.prompts), is_one_prompt(prompts)
        self.outcomes: dict[int, Outcome] = {}
        self.requests: list[Request] = []
        self.maker = Requests(
            engine.target,
            settings.describe,
            settings.raw,
            settings.chat_template_kwargs,
            settings.system,
            settings.examples,
            engine.memo,
        )

    def make_requests(self, make: Callable[[int, str, Prompt], Request]) -> None:
        """A malformed prompt is raised before any work. One that is too long fails by itself."""
        for number, (place, prompt) in enumerate(self.prompts.items()):
            try:
                self.requests.append(make(number, place, prompt))
            except GuidedError as error:
                if error.is_too_long and self.engine.context_remedy != Engine.context_remedy:
                    error.args = (f"{error}: {self.engine.context_remedy}",)
                if not (error.is_too_long or self.settings.return_exceptions):
                    raise
                self.outcomes[number] = Outcome(error=error)

    @abstractmethod
    def steps(self) -> Generator[object, None, None]:
        """Fills in `outcomes`. Closing it stops the work."""

    def work(self) -> Generator[None, None, None]:
        """The steps, with a progress bar."""
        is_long = self.settings.progress and self.count > self.settings.batch_size
        with contextlib.closing(self.steps()) as steps, progress_bar(self.count, is_long) as show:
            for _ in steps:
                show(len(self.outcomes))
                yield

    def attach_results(self, stop: BaseException) -> None:
        """So that an exception that ends the work loses none of the finished results."""
        outcomes = self.outcomes
        with contextlib.suppress(AttributeError):
            stop.outputs = [outcomes.get(n, Outcome()).value for n in range(self.count)]  # type: ignore[attr-defined]
        if isinstance(stop, KeyboardInterrupt) and outcomes and not stop.args:
            stop.args = (f"the {len(outcomes)} finished outputs are in this exception's .outputs",)

    def results(self, stacklevel: int = 2) -> Any:
        """`stacklevel` is for a warning, and counts from the caller."""
        results = gather(self.outcomes, self.settings.return_exceptions, stacklevel + 1)
        return results[0] if self.is_one else results

    def run(self) -> Any:
        try:
            with contextlib.closing(self.work()) as steps:
                for _ in steps:
                    pass
        except BaseException as stop:
            self.attach_results(stop)
            raise
        return self.results(stacklevel=3)


@contextlib.contextmanager
def progress_bar(total: int, is_wanted: bool) -> Iterator[Callable[[int], object]]:
    """Gives a function to tell how many are done."""
    if not is_wanted:
        yield lambda done: None
        return
    from tqdm.auto import tqdm  # In a notebook, its import may warn.

    with tqdm(total=total, unit="prompt", delay=_SECONDS_BEFORE_A_BAR) as bar:
        yield lambda done: bar.update(done - bar.n)

"""Runs the lines that have no output yet, and gives each its record."""

from __future__ import annotations

import contextlib
import itertools
import re
import secrets
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from guided.cli.advice import blaming_the_model, worded
from guided.cli.data_set.lines import Line
from guided.cli.data_set.records import digest
from guided.cli.data_set.results import Results
from guided.cli.data_set.task import Task
from guided.cli.files import place_in
from guided.cli.terminal import write_status
from guided.errors import ServerError
from guided.jobs.generation import Generate
from guided.jobs.job import progress_bar
from guided.jobs.outcomes import Outcome
from guided.jobs.settings import DEFAULT_BATCH_SIZE, Settings

# Results are put in order after so many batches, so that they keep coming.
_BATCHES_AT_A_TIME = 8


class Runner:
    def __init__(self, task: Task, results: Results) -> None:
        self._task, self._results = task, results
        self._arguments = task.arguments
        self._random_seed = secrets.randbits(64)

    def run(self, lines: Sequence[Line]) -> None:
        for line in lines:
            if line.fault is not None:
                self._fail(line, line.fault)
        if not (lines := [line for line in lines if line.fault is None]):
            return
        self._task.engine  # noqa: B018 - It is loaded before the bar begins.
        size = (self._arguments.batch_size or DEFAULT_BATCH_SIZE) * _BATCHES_AT_A_TIME
        with progress_bar(len(lines), not self._arguments.quiet) as show:
            done = itertools.count(1)
            for first in range(0, len(lines), size):
                window = lines[first : first + size]
                alike = defaultdict(list)
                for line in window:
                    alike[repr(replace(self._settings(line), seed=None))].append(line)
                for group in alike.values():
                    with contextlib.redirect_stdout(sys.stderr), blaming_the_model():
                        for line, outcome in self._run_alike(group):
                            self._report(line, outcome)
                            show(next(done))
                self._results.settle(window[-1].number)

    def _settings(self, line: Line) -> Settings:
        settings = self._task.settings(self._task.flags_for(line))
        if not isinstance(line.prompt, str) and line.prompt[0]["role"] == "system":
            settings = replace(settings, system=None)  # The line's own stands.
        return replace(settings, return_exceptions=True)

    def _seed(self, line: Line) -> int:
        return int(
            digest([self._task.flags_for(line).get("seed", self._random_seed), line.draw]), 16
        )

    def _run_alike(self, lines: Sequence[Line]) -> Iterator[tuple[Line, Outcome]]:
        job = self._task.job([line.prompt for line in lines], self._settings(lines[0]))
        if isinstance(job, Generate):
            job.call.seeds = [self._seed(line) for line in lines]
        reported, failure = set[int](), None
        for _ in itertools.chain([None], job.steps()):  # Some are refused before any step.
            for number in sorted(job.outcomes.keys() - reported):
                outcome = job.outcomes[number]
                reported.add(number)
                if isinstance(error := outcome.error, ServerError) and error.is_down:
                    failure = error  # The lines that are under way may yet finish.
                    continue
                if error is not None:
                    error.args = (re.sub(rf"(prompts|texts)\[{number}\]", "it", str(error)),)
                yield lines[number], outcome
        if failure is not None:
            raise failure

    def _report(self, line: Line, outcome: Outcome) -> None:
        if outcome.error is not None:
            cause = str(worded(outcome.error, self._settings(line)))
            return self._fail(line, re.sub("^the output was", "it was", cause))
        record = line.fields | self._task.stamp(line)
        if outcome.press:
            limit = self._settings(line).max_tokens
            record |= {"pressed_at": outcome.press.length, "max_tokens": limit}
        try:
            self._results.add(record | {"output": self._task.output(outcome.value)})
        except (RecursionError, ArithmeticError):
            self._fail(line, "its output is nested too deeply, or has a number that is too large")

    def _fail(self, line: Line, cause: str) -> None:
        write_status(f"guided: {place_in(self._arguments.input, line.number)}: {cause}\n")
        stamp = self._task.stamp(line) if line.fault is None else {}
        self._results.add(line.fields | stamp | {"error": cause})

"""Runs the lines that have no output yet, and gives each its record."""

from __future__ import annotations

import contextlib
import secrets
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import guided
from guided.cli.advice import blaming_the_model, cut_off
from guided.cli.data_set.lines import Line
from guided.cli.data_set.records import digest, loaded
from guided.cli.data_set.results import Results
from guided.cli.data_set.task import Task
from guided.cli.sampling import sampling_settings
from guided.cli.setting_up import build_prompt, load_model
from guided.cli.terminal import write_status
from guided.errors import GuidedError, IncompleteOutputError

if TYPE_CHECKING:
    from guided.hf.outputs import Outcome

# Prompts are sorted by length only among so many batches, so that results keep coming in order.
_BATCHES_AT_A_TIME = 8


class Runner:
    def __init__(self, task: Task, tokenizer: Any, results: Results) -> None:
        self._task, self._tokenizer, self._results = task, tokenizer, results
        self._arguments = task.arguments
        self._random_seed = secrets.randbits(64)

    def run(self, lines: Sequence[Line]) -> None:
        for line in lines:
            if line.fault is not None:
                self._fail(line, line.fault)
        if not (lines := [line for line in lines if line.fault is None]):
            return
        from guided.hf.batches import DEFAULT_BATCH_SIZE, progress_bar

        model = load_model(self._arguments)
        size = self._arguments.batch_size or DEFAULT_BATCH_SIZE
        with progress_bar(len(lines), not self._arguments.quiet) as bar:
            for first in range(0, len(lines), size * _BATCHES_AT_A_TIME):
                window = lines[first : first + size * _BATCHES_AT_A_TIME]
                alike = defaultdict(list)
                for line in window:
                    alike[repr(self._settings(line)), line.settings.get("raw")].append(line)
                for group in alike.values():
                    with contextlib.redirect_stdout(sys.stderr), blaming_the_model():
                        self._run_alike(model, group, size, bar)
                self._results.settle(window[-1].number)

    def _settings(self, line: Line) -> dict[str, Any]:
        return sampling_settings(self._task.flags_for(line))

    def _seed(self, line: Line) -> int:
        return int(
            digest([self._task.flags_for(line).get("seed", self._random_seed), line.draw]), 16
        )

    def _run_alike(self, model: Any, lines: Sequence[Line], size: int, bar: Any) -> None:
        from guided.hf.batches import run_in_batches
        from guided.hf.jobs import prepare

        arguments = self._arguments
        is_raw = lines[0].settings.get("raw", arguments.raw)
        refused: dict[int, GuidedError] = {}
        job, requests = prepare(
            model,
            self._tokenizer,
            [build_prompt(arguments, line.prompt) for line in lines],
            self._task.constraint,
            arguments.budget,
            arguments.draft,
            arguments.describe,
            self._settings(lines[0]),
            refused,
            raw=is_raw,
        )
        for number, error in refused.items():
            self._fail(lines[number], str(error).replace(f"prompts[{number}]", "it"))
        bar.update(len(refused))
        job = replace(job, seeds=[self._seed(line) for line in lines])
        run_in_batches(job, requests, size, partial(self._report, lines), bar)

    def _report(self, lines: Sequence[Line], number: int, outcome: Outcome) -> None:
        line, error = lines[number], outcome.error
        limit = self._settings(line)["max_new_tokens"]
        if isinstance(error, IncompleteOutputError) and error.token_limit is not None:
            return self._fail(
                line, f"it was {cut_off(error.token_limit, limit, error.is_repeating)}"
            )
        if error is not None:
            return self._fail(line, str(error))
        record = line.fields | self._task.stamp(line)
        if outcome.press:
            record |= {"pressed_at": outcome.press.length, "max_tokens": limit}
        is_json = isinstance(self._task.constraint, guided.JsonSchema)
        try:
            self._results.add(
                record | {"output": loaded(outcome.value) if is_json else outcome.value}
            )
        except (RecursionError, ArithmeticError):
            self._fail(line, "its output is nested too deeply, or has a number that is too large")

    def _fail(self, line: Line, cause: str) -> None:
        write_status(f"guided: {self._arguments.input}, line {line.number}: {cause}\n")
        stamp = self._task.stamp(line) if line.fault is None else {}
        self._results.add(line.fields | stamp | {"error": cause})

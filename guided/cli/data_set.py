"""`generate --input`: runs a model on each line of a file."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import guided
from guided.cli.constraints import read_file
from guided.cli.records import Line, ResultFile, Results, read_lines
from guided.cli.sampling import COUNT, sampling_settings
from guided.cli.setting_up import build_prompt, load
from guided.cli.terminal import write_status
from guided.errors import GenerationError, GuidedError, IncompleteOutputError

if TYPE_CHECKING:
    from guided.hf.outputs import Outcome

FLAGS = ("output", "prompt_key", "batch_size")
# Prompts are sorted by length only among so many batches, so that results keep coming in order.
_BATCHES_AT_A_TIME = 8


def add_data_set_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data sets", "JSON Lines in and out, in place of PROMPT.")
    group.add_argument("--input", metavar="FILE", help="a prompt on each line, or - for stdin")
    group.add_argument("--output", metavar="FILE", help="for the results; a second run resumes")
    group.add_argument("--prompt-key", metavar="KEY", help="default: prompt or messages")
    group.add_argument("--batch-size", metavar="N", type=COUNT, help="default: 16")


def run_data_set(constraint: guided.Constraint, arguments: argparse.Namespace) -> None:
    if (
        arguments.output is not None
        and Path(arguments.output).resolve() == Path(arguments.input).resolve()
    ):
        raise GuidedError("--output would replace the prompts: choose another file")
    lines = read_lines(arguments.input, arguments.prompt_key, _task(constraint, arguments))
    results = Results() if arguments.output is None else ResultFile(arguments.output, lines)
    if results.records and not arguments.quiet:
        write_status(f"Resuming: {len(results.records)} of {len(lines)} lines are done\n")

    def fail(line: Line, cause: str) -> None:
        write_status(f"guided: {arguments.input}, line {line.number}: {cause}\n")
        results.add(line.fields | {"error": cause})

    try:
        for line in lines:
            if line.fault is not None:
                fail(line, line.fault)
        if pending := [line for line in lines if line.number not in results.records]:
            _Runner(constraint, arguments, results, fail).run(pending)
    finally:
        results.settle(float("inf"))
    if failed := sum("error" in record for record in results.records.values()):
        raise GenerationError(f"{failed} of {len(lines)} lines have no output")


def _task(constraint: guided.Constraint, arguments: argparse.Namespace) -> list[object]:
    """What a stored output depends on, besides its prompt. Its digest is in users' files."""
    source = getattr(constraint, "schema", None) or getattr(constraint, "text", None)
    task = [arguments.model, source, arguments.regex, arguments.choice]
    task += [arguments.system, arguments.describe]
    if documents := getattr(constraint, "documents", None):
        task.append(documents)
    if isinstance(constraint, guided.Grammar) and "%import" in constraint.text:
        beside = sorted(Path(arguments.grammar).parent.glob("*.lark"))
        task += [read_file(str(each)).hex() for each in beside if each.stem in constraint.text]
    return task


class _Runner:
    def __init__(
        self,
        constraint: guided.Constraint,
        arguments: argparse.Namespace,
        results: Results,
        fail: Callable[[Line, str], None],
    ) -> None:
        self._constraint, self._arguments = constraint, arguments
        self._results, self._fail = results, fail
        with contextlib.redirect_stdout(sys.stderr):
            self._model, self._tokenizer = load(arguments)

    def run(self, lines: Sequence[Line]) -> None:
        from guided.hf.batches import DEFAULT_BATCH_SIZE, progress_bar, run_in_batches
        from guided.hf.jobs import prepare

        arguments = self._arguments
        size = arguments.batch_size or DEFAULT_BATCH_SIZE
        options = (
            arguments.budget,
            arguments.draft,
            arguments.describe,
            sampling_settings(arguments),
        )
        with progress_bar(len(lines), not arguments.quiet) as bar:
            for first in range(0, len(lines), size * _BATCHES_AT_A_TIME):
                window = lines[first : first + size * _BATCHES_AT_A_TIME]
                prompts = [build_prompt(self._tokenizer, arguments, line.prompt) for line in window]
                refused: dict[int, GuidedError] = {}
                with contextlib.redirect_stdout(sys.stderr):
                    asked = self._model, self._tokenizer, prompts, self._constraint
                    job, requests = prepare(*asked, *options, refused)
                    for number, error in refused.items():
                        self._fail(window[number], str(error).replace(f"prompts[{number}]", "it"))
                    bar.update(len(refused))
                    run_in_batches(job, requests, size, partial(self._report, window), bar)
                self._results.settle(window[-1].number)

    def _report(self, window: Sequence[Line], number: int, outcome: Outcome) -> None:
        line, error = window[number], outcome.error
        if (
            isinstance(error, IncompleteOutputError)
            and error.token_limit == self._arguments.max_tokens
        ):
            self._fail(line, f"it was cut off after {error.token_limit} tokens: raise --max-tokens")
        elif error is not None:
            self._fail(line, str(error))
        else:
            fields: dict[str, Any] = {"output": outcome.value}
            if isinstance(self._constraint, guided.JsonSchema):
                fields["output"] = json.loads(outcome.value, parse_float=Decimal)
            fields |= {"pressed_at": outcome.press.length} if outcome.press else {}
            self._results.add(line.fields | fields)

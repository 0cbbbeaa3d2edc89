"""`generate --input`: runs a model on each line of a file, and resumes where a run left off."""

from __future__ import annotations

import argparse
import contextlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import guided
from guided.cli.data_set.lines import Line, read_lines
from guided.cli.data_set.results import ResultFile, Results
from guided.cli.data_set.resuming import resume
from guided.cli.data_set.running import Runner
from guided.cli.data_set.task import Task
from guided.cli.sampling import COUNT, sampling_flags
from guided.cli.terminal import write_status
from guided.errors import GenerationError, GuidedError

FLAGS = ("output", "prompt_key", "batch_size")


def add_data_set_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data sets", "JSON Lines in and out, in place of PROMPT.")
    group.add_argument(
        "--input", metavar="FILE", help="a prompt or a batch request on each line, or - for stdin"
    )
    group.add_argument("--output", metavar="FILE", help="for the results; a second run resumes")
    group.add_argument("--prompt-key", metavar="KEY", help="default: prompt or messages")
    group.add_argument("--batch-size", metavar="N", type=COUNT, help="default: 16")


def run_data_set(constraint: guided.Constraint, arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output is not None and Path(output).resolve() == Path(arguments.input).resolve():
        raise GuidedError("--output would replace the prompts: choose another file")
    lines = read_lines(arguments.input, arguments.prompt_key, constraint)
    _warn_of_unused_fields(lines, arguments)
    with contextlib.closing(Results() if output is None else ResultFile(output)) as results:
        task = Task(constraint, arguments)
        if isinstance(results, ResultFile):
            resume(results, task, lines)
        pending = [line for line in lines if "output" not in results.records.get(line.number, ())]
        if len(pending) < len(lines) and not arguments.quiet:
            write_status(f"Resuming: {len(lines) - len(pending)} of {len(lines)} lines are done\n")
        Runner(task, results).run(pending)
    if failed := sum("error" in record for record in results.records.values()):
        raise GenerationError(f"{failed} of {len(lines)} lines have no output")


def _warn_of_unused_fields(lines: Sequence[Line], arguments: argparse.Namespace) -> None:
    flags = sampling_flags(arguments) | {"model": arguments.model}
    causes: Counter[str] = Counter()
    for line in lines:
        causes.update(f"the key {name!r} is not read" for name in line.unread)
        causes.update(
            f"--{name.replace('_', '-')} replaces the request's own"
            for name, own in line.settings.items()
            if flags.get(name, own) != own
        )
    for cause, count in causes.items():
        write_status(f"guided: warning: {cause} in {count} of {len(lines)} lines\n")

"""`--input`: runs a task on each line of a file, and resumes where a run left off."""

from __future__ import annotations

import argparse
import contextlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from guided.cli.data_set.lines import Line, Source, read_lines
from guided.cli.data_set.records import Format
from guided.cli.data_set.result_table import TableFormat
from guided.cli.data_set.results import ResultFile, Results
from guided.cli.data_set.resuming import resume
from guided.cli.data_set.running import Runner
from guided.cli.data_set.task import Task
from guided.cli.files import separator_of, unit_of
from guided.cli.sampling import COUNT, sampling_flags
from guided.cli.terminal import write_status
from guided.errors import GenerationError, GuidedError


def add_data_set_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "data sets", "A name that ends in .csv or .tsv is a table, and any other is JSON Lines."
    )
    group.add_argument("--input", metavar="FILE", help="a text in each row, or - for stdin")
    group.add_argument("--output", metavar="FILE", help="for the results; a second run resumes")
    group.add_argument(
        "--column", "--prompt-key", metavar="NAME", help="the column or key that holds the text"
    )
    group.add_argument("--batch-size", metavar="N", type=COUNT, help="default: 16")


def run_data_set(task: Task) -> None:
    arguments = task.arguments
    path, output = arguments.input, arguments.output
    if output is not None and Path(output).resolve() == Path(path).resolve():
        raise GuidedError(f"--output would replace the {task.text_keys[0]}s: choose another file")
    separator, unit = separator_of(path if output is None else output), unit_of(path)
    constraint = task.constraint if task.takes_requests else None
    source = Source(path, arguments.column, task.text_keys, constraint, task.takes_chats)
    lines = read_lines(source, is_for_table=separator is not None)
    _warn_of_unused_fields(lines, arguments)
    format_ = Format() if separator is None else TableFormat(task, lines, separator)
    results = Results(format_) if output is None else ResultFile(output, format_)
    with contextlib.closing(results):
        if isinstance(results, ResultFile):
            resume(results, task, lines)
        pending = [line for line in lines if "output" not in results.records.get(line.number, ())]
        if (done := len(lines) - len(pending)) and not arguments.quiet:
            write_status(f"Resuming: {done} of {len(lines)} {unit}s are done\n")
        Runner(task, results).run(pending)
    if failed := sum("error" in record for record in results.records.values()):
        raise GenerationError(f"{failed} of {len(lines)} {unit}s have no output")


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

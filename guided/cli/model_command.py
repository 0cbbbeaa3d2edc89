"""What `generate`, `classify` and `extract` share: each runs a task on one text or on a file."""

from __future__ import annotations

import argparse
import contextlib
import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import guided
from guided.cli.advice import blaming_the_model, worded
from guided.cli.data_set import add_data_set_arguments, run_data_set
from guided.cli.data_set.task import Task
from guided.cli.examples import add_example_arguments
from guided.cli.files import read_text
from guided.cli.setting_up import add_model_arguments
from guided.cli.terminal import write_result

Kind = TypeVar("Kind", bound=Task)

_ONLY_FOR_A_FILE = ("output", "batch_size")
_ONLY_FOR_A_TEXT = ("explain", "html")


def add_command(
    parser: argparse.ArgumentParser,
    noun: str,
    kind: Callable[[argparse.Namespace], Kind],
    answer: Callable[[Kind, str], str],
) -> None:
    """`answer` gives what to print for one text, which the usage calls `noun`."""
    parser.add_argument("text", metavar=noun, nargs="?", help="for the model, or - for stdin")
    parser.add_argument("--system", metavar="TEXT", help="a system message, for a chat model")
    parser.add_argument("--quiet", action="store_true", help="show no progress, and fewer notes")
    add_model_arguments(parser)
    add_data_set_arguments(parser)
    add_example_arguments(parser)

    def run(arguments: argparse.Namespace) -> None:
        _check_usage(parser, arguments, noun)
        # First, so that a mistake is reported before the seconds that torch takes to import.
        task = kind(arguments)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", guided.NoteWarning)  # They have just been shown.
            if arguments.input is not None:
                return run_data_set(task)
            text = read_text("-") if arguments.text == "-" else arguments.text
            # Whatever a library prints must not end up in the document.
            with contextlib.redirect_stdout(sys.stderr):
                printed = answer(task, text)
        write_result(printed)

    parser.set_defaults(run=run, describe=None, raw=False)


def add_prompt_arguments(parser: argparse.ArgumentParser, describe_help: str) -> None:
    parser.add_argument("--describe", action=argparse.BooleanOptionalAction, help=describe_help)
    parser.add_argument(
        "--raw", action="store_true", help="send a string as it is, not as a user's message"
    )


def result_for(task: Task, text: str) -> Any:
    settings = task.settings()
    job = task.job(text, settings)
    with blaming_the_model():
        for _ in job.steps():
            pass
    value, failure, _ = job.outcomes[0]
    if failure is not None:
        raise worded(failure, settings) from failure
    return value


def _check_usage(parser: argparse.ArgumentParser, arguments: argparse.Namespace, noun: str) -> None:
    has_file = arguments.input is not None
    if (arguments.text is not None) == has_file:
        parser.error(f"give either {noun} or --input")
    if arguments.raw and arguments.system is not None:
        parser.error("--system makes a chat, so it cannot go with --raw")
    for name in _ONLY_FOR_A_TEXT if has_file else _ONLY_FOR_A_FILE:
        if vars(arguments).get(name) not in (None, False):
            parser.error(
                f"--{name.replace('_', '-')} goes only with {noun if has_file else '--input'}"
            )
    if arguments.examples is None and arguments.answer_column is not None:
        parser.error("--answer-column goes only with --examples")
    if arguments.examples is None and arguments.column is not None and not has_file:
        parser.error("--column (or --prompt-key) goes only with --input or --examples")

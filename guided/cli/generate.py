"""`python -m guided generate`: run a model under a constraint."""

from __future__ import annotations

import argparse
import contextlib
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import guided
from guided.cli.advice import blaming_the_model, cut_off, remedy
from guided.cli.constraints import add_constraint_arguments, build_constraint
from guided.cli.data_set import FLAGS, add_data_set_arguments, run_data_set
from guided.cli.progress import TextProgress
from guided.cli.sampling import add_sampling_arguments, job_settings, sampling_flags
from guided.cli.setting_up import add_model_arguments, load
from guided.cli.terminal import write_result, write_status
from guided.errors import BudgetError, GenerationError, GuidedError, IncompleteOutputError
from guided.jobs.explaining import Explain
from guided.jobs.generation import Generate
from guided.jobs.settings import Settings


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "generate",
        help="run a model under a constraint",
        description="Run a model under a constraint. Only valid output reaches standard output.",
    )
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="what to ask the model")
    parser.add_argument("--system", metavar="TEXT", help="a system message, for a chat model")
    parser.add_argument("--quiet", action="store_true", help="show no progress, and fewer notes")
    parser.add_argument(
        "--explain", action="store_true", help="show where the constraint overruled the model"
    )
    parser.add_argument(
        "--describe",
        action=argparse.BooleanOptionalAction,
        help="tell the model of the constraint (the default, if it has a chat template)",
    )
    parser.add_argument(
        "--raw", action="store_true", help="send a string as it is, not as a user's message"
    )
    add_model_arguments(parser)
    add_constraint_arguments(parser)
    add_data_set_arguments(parser)
    add_sampling_arguments(parser)
    parser.set_defaults(run=partial(run, usage_error=parser.error))


def run(arguments: argparse.Namespace, usage_error: Callable[[str], object]) -> None:
    if (arguments.prompt is None) == (arguments.input is None):
        usage_error("give either PROMPT or --input")
    if arguments.input is not None and arguments.explain:
        usage_error("--explain goes only with PROMPT")
    if arguments.raw and arguments.system is not None:
        usage_error("--system makes a chat, so it cannot go with --raw")
    for name in FLAGS if arguments.input is None else ():
        if getattr(arguments, name) is not None:
            usage_error(f"--{name.replace('_', '-')} goes only with --input")
    # First, so that a mistake in it is reported before the seconds that torch takes to import.
    constraint = build_constraint(arguments)
    for note in constraint.notes:
        if note.is_ignored or not arguments.quiet:
            write_status(f"guided: note: {note}\n")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", guided.NoteWarning)  # They have just been shown.
        if arguments.input is not None:
            return run_data_set(constraint, arguments)
        # Whatever a library prints must not end up in the document.
        with contextlib.redirect_stdout(sys.stderr):
            text = _generate(constraint, arguments)
    write_result(text)


def _generate(constraint: guided.Constraint, arguments: argparse.Namespace) -> str:
    engine, settings = load(arguments), job_settings(arguments, sampling_flags(arguments))
    kind = Explain if arguments.explain else Generate
    job = kind(engine, arguments.prompt, constraint, settings)
    job.call.is_streamed, progress, output = not arguments.quiet, TextProgress(), None
    try:
        with blaming_the_model():
            for news in job.steps():
                for request, output in news:
                    if not arguments.quiet:
                        progress.show(request.reader, output)
    except BudgetError as error:
        raise _worded(error, settings) from error
    finally:
        progress.end()
    value, failure, _ = job.outcomes[0]
    if failure is not None:
        raise _worded(failure, settings) from failure
    assert output is not None and settings.max_tokens is not None
    limit = output.limit.tokens
    # Even with --quiet: nothing else shows that a valid document was cut down to size.
    if output.pressed_at is not None:
        is_repeating = bool(output.read(output.pressed_at).loop)
        write_status(
            f"guided: warning: the limit of {limit} tokens narrowed the model's choices from token "
            f"{output.pressed_at + 1}. The output is valid, but may not be what the model "
            f"would have said: {remedy(output.limit.is_full, is_repeating)}\n"
        )
    if not arguments.explain:
        return str(value)
    write_status(f"{value}\n")
    if not value.is_complete:
        cause = cut_off(limit, settings.max_tokens, value.is_repeating)
        raise GenerationError(f"the output was {cause}")
    return str(value.text)


def _worded(error: GuidedError, settings: Settings) -> GuidedError:
    """In terms of the command's flags."""
    most = settings.max_tokens or 0
    if isinstance(error, IncompleteOutputError) and error.token_limit is not None:
        return GenerationError(
            f"the output was {cut_off(error.token_limit, most, error.is_repeating)}"
        )
    if not isinstance(error, BudgetError):
        return error
    if error.needed is None:
        return GuidedError(f"{error}: leave out --budget")
    needed = f"the shortest output needs {error.needed:,} tokens, with end-of-sequence"
    return GuidedError(f"{needed}: {remedy(context_is_full=error.needed <= most)}")

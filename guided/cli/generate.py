"""`python -m guided generate`: run a model under a constraint."""

from __future__ import annotations

import argparse
import contextlib
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import guided
from guided import pretrained
from guided.cli.constraints import add_constraint_arguments, build_constraint
from guided.cli.data_set import FLAGS, add_data_set_arguments, run_data_set
from guided.cli.progress import TextProgress
from guided.cli.sampling import add_sampling_arguments, sampling_settings
from guided.cli.setting_up import build_prompt, load
from guided.cli.terminal import write_result, write_status
from guided.errors import BudgetError, GenerationError, GuidedError
from guided.vocabulary.vocabulary import cached_contents


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "generate",
        help="run a model under a constraint",
        description="Run a model under a constraint. Only valid output reaches standard output.",
    )
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="what to ask the model")
    parser.add_argument("--model", required=True, help="a Hugging Face model name, or a folder")
    parser.add_argument("--system", metavar="TEXT", help="a system message, for a chat model")
    parser.add_argument("--device", help="a torch device (default: cuda if there is one, or cpu)")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    parser.add_argument(
        "--explain", action="store_true", help="show where the constraint overruled the model"
    )
    parser.add_argument("--describe", action="store_true", help="tell the model of the constraint")
    add_constraint_arguments(parser)
    add_data_set_arguments(parser)
    add_sampling_arguments(parser)
    parser.set_defaults(run=partial(run, usage_error=parser.error))


def run(arguments: argparse.Namespace, usage_error: Callable[[str], object]) -> None:
    if (arguments.prompt is None) == (arguments.input is None):
        usage_error("give either PROMPT or --input")
    if arguments.input is not None and arguments.explain:
        usage_error("--explain goes only with PROMPT")
    for name in FLAGS if arguments.input is None else ():
        if getattr(arguments, name) is not None:
            usage_error(f"--{name.replace('_', '-')} goes only with --input")
    # First, so that a mistake in it is reported before the seconds that torch takes to import.
    constraint = build_constraint(arguments)
    if not arguments.quiet:
        for note in constraint.notes:
            write_status(f"guided: note: {note}\n")
    if arguments.input is not None:
        return run_data_set(constraint, arguments)
    # Whatever a library prints must not end up in the document.
    with contextlib.redirect_stdout(sys.stderr):
        text = _generate(constraint, arguments)
    write_result(text)


def _generate(constraint: guided.Constraint, arguments: argparse.Namespace) -> str:
    model, tokenizer = load(arguments)
    from guided.hf.settings import find_eos_token_ids

    contents = cached_contents(tokenizer)
    prompt = build_prompt(tokenizer, arguments, arguments.prompt)
    settings = sampling_settings(arguments)
    progress = TextProgress(contents, find_eos_token_ids(model, tokenizer, settings))
    if not arguments.quiet:
        settings["streamer"] = progress
    settings.update(budget=arguments.budget, draft=arguments.draft, describe=arguments.describe)
    write = _write_explained if arguments.explain else _write
    try:
        outcome = write(model, tokenizer, prompt, constraint, **settings)
    except BudgetError as error:
        if error.needed is None:
            raise GuidedError(f"{error}: leave out --budget") from error
        needed = f"the shortest output needs {error.needed:,} tokens, with end-of-sequence"
        remedy = _remedy(context_is_full=error.needed <= arguments.max_tokens)
        raise GuidedError(f"{needed}: {remedy}") from error
    except (RuntimeError, ValueError) as error:  # Out of memory, or scores that overflowed
        raise GenerationError(f"the model failed: {pretrained.first_line(error)}") from error
    finally:
        progress.end()
    return _report(outcome, arguments.max_tokens)


class _Outcome(NamedTuple):
    text: str | None  # None if the limit cut it off
    token_limit: int = 0  # known if it had any effect
    pressed_at: int | None = None
    explanation: str = ""


def _write(*request: Any, **settings: Any) -> _Outcome:
    from guided import hf

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", hf.BudgetWarning)
            return _Outcome(hf.generate(*request, **settings))
    except hf.BudgetWarning as warning:
        return _Outcome(warning.outputs[0], warning.token_limit, warning.pressed_at[0])
    except hf.IncompleteOutputError as error:
        if error.token_limit is None:
            raise
        return _Outcome(None, error.token_limit)


def _write_explained(*request: Any, **settings: Any) -> _Outcome:
    from guided import hf

    explanation = hf.explain(*request, **settings)
    pressed_at = next((n for n, step in enumerate(explanation.steps) if step.is_pressed), None)
    text = explanation.text if explanation.is_complete else None
    return _Outcome(text, explanation.token_limit, pressed_at, f"{explanation}\n")


def _report(outcome: _Outcome, max_tokens: int) -> str:
    limit = outcome.token_limit
    remedy = _remedy(context_is_full=limit < max_tokens)
    # Even with --quiet: nothing else shows that a valid document was cut down to size.
    if outcome.pressed_at is not None:
        write_status(
            f"guided: warning: the limit of {limit} tokens narrowed the model's choices from token "
            f"{outcome.pressed_at + 1}. The output is valid, but may not be what the model "
            f"would have said: {remedy}\n"
        )
    write_status(outcome.explanation)
    if outcome.text is not None:
        return outcome.text
    raise GenerationError(
        f"the output was cut off after {limit} tokens: {remedy}, or tighten the constraint"
    )


def _remedy(context_is_full: bool) -> str:
    if context_is_full:
        return "the model's context is full, so shorten the prompt"
    return "raise --max-tokens"

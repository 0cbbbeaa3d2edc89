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
from guided.cli.advice import blaming_the_model, cut_off, remedy
from guided.cli.constraints import add_constraint_arguments, build_constraint
from guided.cli.data_set import FLAGS, add_data_set_arguments, run_data_set
from guided.cli.progress import TextProgress
from guided.cli.sampling import add_sampling_arguments, sampling_flags, sampling_settings
from guided.cli.setting_up import build_prompt, load_model, load_tokenizer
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
    tokenizer, model = load_tokenizer(arguments), load_model(arguments)
    import torch

    from guided.hf.jobs import prepare
    from guided.hf.settings import find_eos_token_ids

    contents = cached_contents(tokenizer)
    prompt = build_prompt(arguments, arguments.prompt)
    settings = sampling_settings(sampling_flags(arguments))
    max_tokens = settings["max_new_tokens"]
    if arguments.seed is not None:
        torch.manual_seed(arguments.seed)
    options = {name: getattr(arguments, name) for name in ("budget", "draft", "describe", "raw")}
    # Its reader tells the result from what the model writes around it.
    _, [request] = prepare(model, tokenizer, prompt, constraint, settings=settings, **options)
    ends = find_eos_token_ids(model, tokenizer, settings)
    progress = TextProgress(contents, ends, request.reader)
    if not arguments.quiet:
        settings["streamer"] = progress
    settings.update(options)
    write = _write_explained if arguments.explain else _write
    try:
        with blaming_the_model():
            outcome = write(model, tokenizer, prompt, constraint, **settings)
    except BudgetError as error:
        if error.needed is None:
            raise GuidedError(f"{error}: leave out --budget") from error
        needed = f"the shortest output needs {error.needed:,} tokens, with end-of-sequence"
        advice = remedy(context_is_full=error.needed <= max_tokens)
        raise GuidedError(f"{needed}: {advice}") from error
    finally:
        progress.end()
    return _report(outcome, max_tokens)


class _Outcome(NamedTuple):
    text: str | None  # None if the limit cut it off
    token_limit: int = 0  # known if it had any effect
    pressed_at: int | None = None
    is_repeating: bool = False
    explanation: str = ""


def _write(*request: Any, **settings: Any) -> _Outcome:
    from guided import hf

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", hf.BudgetWarning)
            return _Outcome(hf.generate(*request, **settings))
    except hf.BudgetWarning as warning:
        pressed_at = warning.pressed_at[0]
        return _Outcome(warning.outputs[0], warning.token_limit, pressed_at, warning.is_repeating)
    except hf.IncompleteOutputError as error:
        if error.token_limit is None:
            raise
        return _Outcome(None, error.token_limit, None, error.is_repeating)


def _write_explained(*request: Any, **settings: Any) -> _Outcome:
    from guided import hf

    explanation = hf.explain(*request, **settings)
    steps, is_repeating = explanation.steps, explanation.is_repeating
    pressed_at = next((n for n, step in enumerate(steps) if step.is_pressed), None)
    text = explanation.text if explanation.is_complete else None
    return _Outcome(text, explanation.token_limit, pressed_at, is_repeating, f"{explanation}\n")


def _report(outcome: _Outcome, max_tokens: int) -> str:
    limit = outcome.token_limit
    # Even with --quiet: nothing else shows that a valid document was cut down to size.
    if outcome.pressed_at is not None:
        write_status(
            f"guided: warning: the limit of {limit} tokens narrowed the model's choices from token "
            f"{outcome.pressed_at + 1}. The output is valid, but may not be what the model "
            f"would have said: {remedy(limit < max_tokens, outcome.is_repeating)}\n"
        )
    write_status(outcome.explanation)
    if outcome.text is not None:
        return outcome.text
    raise GenerationError(f"the output was {cut_off(limit, max_tokens, outcome.is_repeating)}")

"""`python -m guided generate`: run a model under a constraint."""

from __future__ import annotations

import argparse
import contextlib
import sys
from typing import Any, cast

import guided
from guided.cli import loading
from guided.cli.constraints import add_constraint_arguments, build_constraint
from guided.cli.progress import TextProgress
from guided.cli.sampling import add_sampling_arguments, sampling_settings
from guided.cli.terminal import write_result, write_status
from guided.errors import GenerationError, GuidedError
from guided.vocabulary.tokenizers import read_tokenizer


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "generate",
        help="run a model under a constraint",
        description="Run a model under a constraint. Only valid output reaches standard output.",
    )
    parser.add_argument("prompt", metavar="PROMPT", help="what to ask the model")
    parser.add_argument("--model", required=True, help="a Hugging Face model name, or a folder")
    parser.add_argument("--system", metavar="TEXT", help="a system message, for a chat model")
    parser.add_argument("--device", help="a torch device (default: cuda if there is one, or cpu)")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    add_constraint_arguments(parser)
    add_sampling_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    # First, so that a mistake in it is reported before the seconds that torch takes to import.
    constraint = build_constraint(arguments)
    if not arguments.quiet:
        for note in constraint.notes:
            write_status(f"guided: note: {note}\n")
    # Whatever a library prints must not end up in the document.
    with contextlib.redirect_stdout(sys.stderr):
        text = _generate(constraint, arguments)
    write_result(text)


def _generate(constraint: guided.Constraint, arguments: argparse.Namespace) -> str:
    if not arguments.quiet:
        write_status(f"Loading {arguments.model}\n")
    loading.import_transformers(arguments.quiet)
    import torch

    from guided import hf
    from guided.hf.settings import find_eos_token_ids

    # The weights come last: all else is quick to check, and they may be a long download.
    device = loading.find_device(arguments.device)
    tokenizer = loading.load_tokenizer(arguments.model)
    contents = read_tokenizer(tokenizer)
    prompt = _build_prompt(tokenizer, arguments)
    model = loading.load_model(arguments.model, device)

    settings = sampling_settings(arguments)
    progress = TextProgress(contents, find_eos_token_ids(model, tokenizer, settings))
    if not arguments.quiet:
        settings["streamer"] = progress
    if arguments.seed is not None:
        torch.manual_seed(arguments.seed)
    try:
        return cast(str, hf.generate(model, tokenizer, prompt, constraint, **settings))
    except hf.IncompleteOutputError as error:
        if error.token_limit is None:
            raise
        raise GenerationError(_explain_cut(error.token_limit, arguments.max_tokens)) from error
    except (RuntimeError, ValueError) as error:  # Out of memory, or scores that overflowed
        raise GenerationError(f"the model failed: {loading.first_line(error)}") from error
    finally:
        progress.end()


def _build_prompt(tokenizer: Any, arguments: argparse.Namespace) -> Any:
    if tokenizer.chat_template:
        chat = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
        return [*chat, {"role": "user", "content": arguments.prompt}]
    if arguments.system is not None:
        raise GuidedError(f"--system needs a chat template, and {arguments.model} has none")
    return arguments.prompt


def _explain_cut(token_limit: int, max_tokens: int) -> str:
    if token_limit < max_tokens:
        remedy = "the model's context is full, so shorten the prompt"
    else:
        remedy = "raise --max-tokens"
    return f"the output was cut off after {token_limit} tokens: {remedy}, or tighten the constraint"

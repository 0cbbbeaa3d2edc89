"""`python -m guided generate`: run a model under a constraint."""

from __future__ import annotations

import argparse
from typing import Any

import guided
from guided.cli.advice import blaming_the_model, cut_off, remedy, worded
from guided.cli.constraints import add_constraint_arguments, build_constraint, show_notes
from guided.cli.data_set.task import Task
from guided.cli.exact_json import loaded
from guided.cli.examples import read_examples
from guided.cli.model_command import add_command, add_prompt_arguments
from guided.cli.progress import TextProgress
from guided.cli.sampling import add_sampling_arguments
from guided.cli.tables.columns import columns_of
from guided.cli.terminal import write_status
from guided.errors import BudgetError, GenerationError
from guided.jobs.explaining import Explain
from guided.jobs.generation import Generate
from guided.jobs.settings import DEFAULT_MAX_TOKENS, Settings


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "generate",
        help="run a model under a constraint",
        description="Run a model under a constraint. Only valid output reaches standard output.",
    )
    add_command(parser, "PROMPT", Generation, _generate)
    add_prompt_arguments(
        parser, "tell the model of the constraint (the default, if it has a chat template)"
    )
    parser.add_argument(
        "--explain", action="store_true", help="show where the constraint overruled the model"
    )
    add_constraint_arguments(parser)
    add_sampling_arguments(parser)


class Generation(Task):
    text_keys = ("prompt", "messages")
    takes_requests = True
    max_tokens = DEFAULT_MAX_TOKENS
    changes = (
        "from another model",
        "from another constraint or command",
        "made with another --system, --examples, --describe or --raw",
    )

    def __init__(self, arguments: argparse.Namespace) -> None:
        constraint = build_constraint(arguments)
        show_notes(constraint, arguments.quiet)
        super().__init__(arguments, constraint, read_examples(arguments, constraint))
        self._columns = columns_of(constraint)
        self.columns = [each.name for each in self._columns]

    def job(self, prompts: object, settings: Settings) -> Generate:
        return Generate(self.engine, prompts, self.constraint, settings)

    def output(self, result: str) -> Any:
        return loaded(result) if isinstance(self.constraint, guided.JsonSchema) else result

    def cells(self, output: Any) -> list[object]:
        return [each.value_in(output) for each in self._columns]


def _generate(task: Generation, prompt: str) -> str:
    arguments, settings = task.arguments, task.settings()
    kind = Explain if arguments.explain else Generate
    job = kind(task.engine, prompt, task.constraint, settings)
    job.call.is_streamed = job.call.is_shown = not arguments.quiet
    progress, output = TextProgress(), None
    try:
        with blaming_the_model():
            for news in job.steps():
                for request, output in news:
                    if not arguments.quiet:
                        progress.show(request.reader, output)
    except BudgetError as error:
        raise worded(error, settings) from error
    finally:
        progress.end()
    value, failure, _ = job.outcomes[0]
    if failure is not None:
        raise worded(failure, settings) from failure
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

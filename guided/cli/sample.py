"""`python -m guided sample`: print random valid outputs. Needs no model."""

from __future__ import annotations

import argparse
import json
import random
from typing import Any

from guided.cli.constraints import add_constraint_arguments, build_constraint
from guided.cli.sampling import COUNT, SEED
from guided.cli.terminal import write_result, write_status
from guided.errors import BudgetError, GuidedError

# What a sample may take beyond the shortest output, unless --max-tokens says otherwise.
_SPARE_TOKENS = 400


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "sample",
        help="print random valid outputs, with no model",
        description="Print random outputs that a constraint accepts, each followed by a newline.",
    )
    parser.add_argument(
        "--count", metavar="N", type=COUNT, default=5, help="how many (default: %(default)s)"
    )
    parser.add_argument("--seed", metavar="N", type=SEED, help="makes the samples repeatable")
    parser.add_argument(
        "--max-tokens",
        metavar="N",
        type=COUNT,
        help="the budget of each sample, in which a byte is a token and so is the end "
        f"(default: {_SPARE_TOKENS} more than the shortest output needs)",
    )
    parser.add_argument(
        "--quoted", action="store_true", help="write each as a JSON string, on one line"
    )
    add_constraint_arguments(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from guided.cli.samples.alphabet import Alphabet
    from guided.cli.samples.walk import Walk

    constraint = build_constraint(arguments)
    for note in constraint.notes:
        write_status(f"guided: note: {note}\n")
    alphabet = Alphabet(constraint)
    try:
        alphabet.index.matcher(arguments.max_tokens or 1)
        budget = arguments.max_tokens or 1 + _SPARE_TOKENS
    except BudgetError as error:
        if error.needed is None:
            raise
        if arguments.max_tokens:
            raise GuidedError(
                f"the shortest output needs {error.needed:,} tokens, one for each byte and one "
                "for the end: raise --max-tokens"
            ) from error
        budget = error.needed + _SPARE_TOKENS
    rng = random.Random(arguments.seed)
    for _ in range(arguments.count):
        text = Walk(alphabet, budget, rng).finish()
        write_result(json.dumps(text, ensure_ascii=False) if arguments.quoted else text)

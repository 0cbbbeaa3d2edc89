"""`python -m guided serve`: vLLM's server, with guided as its structured-output backend."""

from __future__ import annotations

import argparse
import functools
import sys
from typing import Any

from guided.decoding.settings import ORDERS
from guided.vllm import enable


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "serve",
        help="run vLLM's server, with guided as its backend",
        usage="%(prog)s MODEL [vLLM's flags] [guided's flags]",
        description="Run 'vllm serve', with guided serving response_format, structured_outputs "
        "and tool calls. Every argument but those below goes to vLLM; --help=all lists its flags.",
        prefix_chars="\0",  # No argument starts with this, so none is taken for a flag here.
        add_help=False,
    )
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(run=functools.partial(run, parser=parser))


def run(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    own_parser = _own_flags(parser)
    own, words = own_parser.parse_known_args(arguments.words)
    if not words:
        parser.error("the following arguments are required: MODEL")
    if words in (["-h"], ["--help"]):
        own_parser.print_help()
        return
    enable(
        budget=own.guided_budget,
        undeclared_keys=own.guided_undeclared_keys,
        property_order=own.guided_property_order,
    )
    from vllm.entrypoints.cli.main import main

    sys.argv = ["vllm", "serve", *words]
    main()


def _own_flags(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser = type(command)(
        command.prog, command.usage, command.description, add_help=False, allow_abbrev=False
    )
    parser.add_argument(
        "--guided-budget",
        action="store_true",
        default=None,
        help="steer each output to a valid end within max_tokens",
    )
    parser.add_argument(
        "--guided-undeclared-keys",
        action="store_true",
        default=None,
        help="allow keys that a schema does not name, unless it forbids them",
    )
    parser.add_argument(
        "--guided-property-order",
        choices=ORDERS,
        help="which keys keep the schema's order: the required ones (default), all, or none",
    )
    return parser

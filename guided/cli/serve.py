"""`python -m guided serve`: vLLM's server, with guided as its structured-output backend."""

from __future__ import annotations

import argparse
import functools
import sys
from typing import Any

from guided.vllm import enable


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "serve",
        help="run vLLM's server, with guided as its backend",
        usage="%(prog)s MODEL [vLLM's flags]",
        description="Run 'vllm serve', with guided serving response_format, structured_outputs "
        "and tool calls. Every argument goes to vLLM; --help=all lists its flags.",
        prefix_chars="\0",  # No argument starts with this, so none is taken for a flag here.
        add_help=False,
    )
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(run=functools.partial(run, parser=parser))


def run(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    if not arguments.words:
        parser.error("the following arguments are required: MODEL")
    if arguments.words in (["-h"], ["--help"]):
        parser.print_help()
        return
    enable()
    from vllm.entrypoints.cli.main import main

    sys.argv = ["vllm", "serve", *arguments.words]
    main()

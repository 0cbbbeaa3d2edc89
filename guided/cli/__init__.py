"""The command line: picks a command, and turns any failure into one message and an exit status.

Each command is a module with `add_parser(commands)`, which sets `run` on the parsed arguments.
Commands import torch and transformers only once their input has been checked.
"""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Sequence
from typing import NoReturn

from guided.cli import check, classify, doctor, extract, generate, sample, serve
from guided.cli.terminal import write_status
from guided.errors import GuidedError

_COMMANDS = (generate, classify, extract, sample, serve, check, doctor)

_EXIT_FAILED = 1
_EXIT_USAGE = 2
# What a shell reports for a program ended by SIGINT and by SIGPIPE.
_EXIT_INTERRUPTED = 130
_EXIT_PIPE_CLOSED = 141


class _UsageError(GuidedError):
    """The arguments cannot be parsed."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None, prog: str = "python -m guided") -> int:
    """Run a command, and return its exit status."""
    parser = _Parser(prog=prog, description="Constrained decoding.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(commands)
    try:
        arguments = _parse(parser, argv)
        arguments.run(arguments)
    except _UsageError as error:
        return _fail(str(error), _EXIT_USAGE)
    except GuidedError as error:
        return _fail(str(error), _EXIT_FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted", _EXIT_INTERRUPTED)
    except BrokenPipeError:
        return _fail("the pipe was closed before the output was written", _EXIT_PIPE_CLOSED)
    return 0


def command() -> int:
    """The `guided` command."""
    return main(prog="guided")


def _parse(parser: _Parser, argv: Sequence[str] | None) -> argparse.Namespace:
    arguments, rest = parser.parse_known_args(argv)
    # argparse stops collecting a list of files at the first flag among them.
    if "files" in arguments and not any(word.startswith("-") and word != "-" for word in rest):
        arguments.files += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def _fail(message: str, status: int) -> int:
    with contextlib.suppress(KeyboardInterrupt):  # An impatient second Ctrl-C
        write_status(f"guided: error: {message}\n")
    return status

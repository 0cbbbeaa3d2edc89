"""The flags that give a constraint, shared by every command that takes one."""

from __future__ import annotations

import argparse
from pathlib import Path

import guided
from guided.errors import ConstraintError, GuidedError


def add_constraint_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("constraint")
    kind = group.add_mutually_exclusive_group(required=True)
    kind.add_argument("--schema", metavar="FILE", help="a JSON Schema")
    kind.add_argument("--regex", metavar="PATTERN", help="a regex for the whole output")
    kind.add_argument(
        "--choice", metavar="TEXT", action="append", help="one allowed output; repeat for each"
    )
    layout = group.add_mutually_exclusive_group()
    layout.add_argument(
        "--whitespace", metavar="PATTERN", help="a regex for the gaps between JSON tokens"
    )
    layout.add_argument(
        "--compact", dest="whitespace", action="store_const", const="", help="JSON with no gaps"
    )


def build_constraint(arguments: argparse.Namespace) -> guided.Constraint:
    if arguments.schema is not None:
        return _read_schema(arguments.schema, arguments.whitespace)
    if arguments.whitespace is not None:
        raise GuidedError("--whitespace and --compact go only with --schema")
    if arguments.regex is not None:
        return guided.Regex(arguments.regex)
    return guided.Choice(arguments.choice)


def _read_schema(path: str, whitespace: str | None) -> guided.JsonSchema:
    if whitespace:
        # Tried alone first, so that a fault in it is not blamed on the file.
        try:
            guided.JsonSchema(True, whitespace=whitespace)
        except ConstraintError as error:
            raise ConstraintError(f"--whitespace: {error}") from error
    text = _read_text(path)
    try:
        return guided.JsonSchema(text, whitespace=whitespace)
    except ConstraintError as error:
        raise ConstraintError(f"{path}: {error}") from error


def _read_text(path: str) -> str:
    try:
        return Path(path).read_bytes().decode().removeprefix("\N{BYTE ORDER MARK}")
    except OSError as error:
        raise GuidedError(f"cannot read {path!r}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise GuidedError(f"cannot read {path!r}: byte {error.start} is not UTF-8") from error

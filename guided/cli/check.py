"""`python -m guided check`: show a constraint's notes, and try texts against it. Needs no model."""

from __future__ import annotations

import argparse
import functools
import sys
from collections.abc import Callable
from itertools import combinations
from typing import Any

import guided
from guided.cli.constraints import (
    GRAMMAR_SUFFIXES,
    add_constraint_arguments,
    build_constraint,
)
from guided.cli.files import read_file
from guided.cli.stops import Stop, find_stop
from guided.cli.terminal import escape_controls, write_result
from guided.errors import GuidedError
from guided.util.text import LINE_BREAK, decode, line_and_column

_CONTEXT_LENGTH = 40
_ANY_WHITESPACE = r"[ \t\n\r]*"
_LOOSENINGS: dict[str, tuple[str, object]] = {
    "--undeclared-keys": ("undeclared_keys", True),
    "--property-order any": ("property_order", "any"),
    f"--whitespace '{_ANY_WHITESPACE}'": ("whitespace", _ANY_WHITESPACE),
}


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "check",
        help="show a constraint's notes, and try texts against it",
        usage="%(prog)s (SCHEMA | --grammar FILE | --regex PATTERN | --choice TEXT) "
        "[options] [TEXT_FILE ...]",
        description="Show a constraint's notes, and say for each text whether the constraint "
        "accepts it, or where it stops and what was expected there.",
    )
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        help="the schema, or a .lark or .gbnf grammar, unless a flag gives the constraint; "
        "then the texts (-: standard input)",
    )
    add_constraint_arguments(parser, required=False)
    parser.set_defaults(run=functools.partial(run, usage_error=parser.error))


def run(arguments: argparse.Namespace, usage_error: Callable[[str], object]) -> None:
    paths = list(arguments.files)
    flags = (arguments.schema, arguments.grammar, arguments.regex, arguments.choice)
    if all(flag is None for flag in flags):
        if not paths:
            usage_error("give a schema file, --grammar, --regex or --choice")
        if paths[0].lower().endswith(GRAMMAR_SUFFIXES):
            arguments.grammar = paths.pop(0)
        else:
            arguments.schema = paths.pop(0)
    constraint = build_constraint(arguments)
    for note in constraint.notes:
        _report(f"note: {note}")
    if not constraint.notes and not paths:
        _report("no notes: the constraint is enforced as it is written")
    failures = sum(not _check(constraint, path, arguments) for path in paths)
    if failures:
        raise GuidedError(f"texts not accepted: {failures} of {len(paths)}")


def _check(constraint: guided.Constraint, path: str, arguments: argparse.Namespace) -> bool:
    try:
        text = _read_text(path)
        stop = find_stop(constraint, text)
    except GuidedError as error:
        _report(f"{path}: not checked: {error}")
        return False
    if stop is None:
        _report(f"{path}: accepted")
        return True
    _report(f"{path}: {_explain(text, stop)}")
    if arguments.schema is not None and (flags := _flags_that_accept(text, arguments)):
        _report(f"  It is accepted with {flags}")
    return False


def _read_text(path: str) -> str:
    if path == "-" and sys.stdin is None:
        raise GuidedError("standard input is closed")
    text = decode(sys.stdin.buffer.read() if path == "-" else read_file(path))
    # Editors end a file with a line break that is no part of the text.
    return text.removesuffix("\n").removesuffix("\r")


def _explain(text: str, stop: Stop) -> str:
    line, column = line_and_column(text, stop.offset)
    found = repr(text[stop.offset]) if stop.offset < len(text) else "the end of the text"
    before = LINE_BREAK.split(text[max(stop.offset - _CONTEXT_LENGTH, 0) : stop.offset])[-1]
    after = LINE_BREAK.split(text[stop.offset : stop.offset + _CONTEXT_LENGTH])[0]
    before = escape_controls(before).replace("\t", " ")
    return (
        f"refused at line {line}, column {column}: found {found}, expected {stop.expected}\n"
        f"  {before}{after}\n  {' ' * len(before)}^"
    )


def _flags_that_accept(text: str, arguments: argparse.Namespace) -> str:
    """A valid document can be refused for how it is written, which the place does not show."""
    counts = range(1, len(_LOOSENINGS) + 1)
    for flags in (each for count in counts for each in combinations(_LOOSENINGS, count)):
        changes = dict(_LOOSENINGS[flag] for flag in flags)
        try:
            looser = build_constraint(argparse.Namespace(**vars(arguments) | changes))
            if find_stop(looser, text) is None:
                return " ".join(flags)
        except GuidedError:
            continue
    return ""


def _report(line: str) -> None:
    # Keys and file names can hold lone surrogates, which have no UTF-8.
    write_result(escape_controls(line).encode(errors="backslashreplace").decode())

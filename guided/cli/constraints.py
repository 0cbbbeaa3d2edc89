"""The flags that give a constraint, shared by every command that takes one."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import guided
from guided.cli.files import read_file
from guided.cli.terminal import write_status
from guided.errors import ConstraintError, GuidedError, LimitError
from guided.grammar.constraint import Syntax
from guided.schema.load.source import load_text, parse_text
from guided.schema.read.keywords import PropertyOrder
from guided.util.text import LINE_BREAK, TextError, decode

GRAMMAR_SUFFIXES = (".lark", ".gbnf")
_SCHEMA_HELP = "a JSON Schema, in JSON or YAML"


def add_constraint_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("constraint")
    kind = group.add_mutually_exclusive_group(required=required)
    kind.add_argument("--schema", metavar="FILE", help=_SCHEMA_HELP)
    kind.add_argument("--grammar", metavar="FILE", help="a grammar, in Lark's syntax or GBNF")
    kind.add_argument("--regex", metavar="PATTERN", help="a regex for the whole output")
    kind.add_argument(
        "--choice", metavar="TEXT", action="append", help="one allowed output; repeat for each"
    )
    group.add_argument("--syntax", choices=get_args(Syntax), help="the grammar's (default: detect)")
    layout = group.add_mutually_exclusive_group()
    layout.add_argument(
        "--whitespace", metavar="PATTERN", help="a regex for the gaps between JSON tokens"
    )
    layout.add_argument(
        "--compact", dest="whitespace", action="store_const", const="", help="JSON with no gaps"
    )
    _add_schema_options(group)


def add_schema_arguments(parser: argparse.ArgumentParser) -> None:
    """For a command that never shows the JSON text, so that white space has no flag."""
    parser.set_defaults(whitespace=None)
    group = parser.add_argument_group("schema")
    group.add_argument("--schema", metavar="FILE", required=True, help=_SCHEMA_HELP)
    _add_schema_options(group)


def _add_schema_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--property-order",
        choices=get_args(PropertyOrder),
        help="which keys keep the schema's order: the required ones (default), all, or none",
    )
    group.add_argument(
        "--undeclared-keys",
        action="store_true",
        help="let objects have keys that the schema does not name",
    )
    group.add_argument(
        "--lenient", action="store_true", help="ignore, and list, what cannot be enforced"
    )
    group.add_argument(
        "--document",
        metavar="URI=FILE",
        type=_uri_and_path,
        action="append",
        default=[],
        help="a document that the schema refers to; repeat for each",
    )


def build_constraint(arguments: argparse.Namespace) -> guided.Constraint:
    if arguments.syntax and arguments.grammar is None:
        raise GuidedError("--syntax goes only with --grammar")
    if arguments.schema is not None:
        return read_schema(arguments)
    if arguments.whitespace is not None:
        raise GuidedError("--whitespace and --compact go only with --schema")
    for name in ("property_order", "undeclared_keys", "lenient", "document"):
        if getattr(arguments, name):
            raise GuidedError(f"--{name.replace('_', '-')} goes only with --schema")
    if arguments.grammar is not None:
        return _read_grammar(arguments.grammar, arguments.syntax)
    if arguments.regex is not None:
        return guided.Regex(arguments.regex)
    return guided.Choice(arguments.choice)


def show_notes(constraint: guided.Constraint, is_quiet: bool) -> None:
    for note in constraint.notes:
        if note.is_ignored or not is_quiet:
            write_status(f"guided: note: {note}\n")


def read_grammar_text(path: str) -> str:
    return LINE_BREAK.sub("\n", decode(read_file(path)))


def _read_grammar(path: str, syntax: Syntax | None) -> guided.Grammar:
    syntax = syntax or ("gbnf" if Path(path).suffix.lower() == ".gbnf" else None)
    with _blaming(path):
        try:
            text = read_grammar_text(path)
        except TextError as error:
            raise ConstraintError(str(error)).wrapping(error) from error
        # The file is the user's own, so it may import the grammars beside it.
        return guided.Grammar(text, syntax, import_paths=[Path(path).parent])


def read_schema(arguments: argparse.Namespace) -> guided.JsonSchema:
    options: dict[str, Any] = {"whitespace": arguments.whitespace}
    if arguments.whitespace:
        # Tried alone first, so that a fault in it is not blamed on the file.
        with _blaming("--whitespace"):
            guided.JsonSchema(True, **options)
    if arguments.property_order:
        options["property_order"] = arguments.property_order
    options.update(undeclared_keys=arguments.undeclared_keys, lenient=arguments.lenient)
    for uri, path in arguments.document:
        documents = options.setdefault("documents", {})
        if uri in documents:
            raise GuidedError(f"--document: {uri!r} is given twice")
        with _blaming(path):
            documents[uri] = parse_text(read_file(path), path)
    path = arguments.schema
    with _blaming(path):
        return guided.JsonSchema(load_text(read_file(path), path), **options)


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except (ConstraintError, LimitError) as error:
        message = str(error).replace("in `documents`", "as --document URI=FILE")
        raise type(error)(f"{source}: {message}").wrapping(error) from error


def _uri_and_path(text: str) -> tuple[str, str]:
    # At the last sign, since a URI's query is likelier to hold one than a file's name.
    uri, _, path = text.rpartition("=")
    if not uri or not path:
        raise argparse.ArgumentTypeError(f"expected URI=FILE, not {text!r}")
    return uri, path

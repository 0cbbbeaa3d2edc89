"""Reads the file that `--examples` names: texts with their answers, in a table or JSON Lines."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import guided
from guided.chat.examples import GivenExamples
from guided.chat.memo import Memo
from guided.chat.readers import Reader
from guided.cli import files
from guided.cli.tables.cells import without_apostrophe
from guided.cli.tables.columns import Column, columns_of, document_of
from guided.cli.tables.reading import find_name, listing, read_table, tidied
from guided.composition.rest import accepts
from guided.errors import GuidedError, brief

_TEXT_NAMES = ("text", "prompt", "messages", "input")
_ANSWER_NAMES = ("output", "answer", "result")

Pair = tuple[Any, Any]
# From the cells or keys of an example other than its text, and whether they are a table's.
_Answer = Callable[[Mapping[str, Any], bool], Any]


def add_example_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("examples", "They are shown to the model before each text.")
    group.add_argument("--examples", metavar="FILE", help="texts with their answers")
    group.add_argument("--answer-column", metavar="NAME", help="the column or key of the answers")


def read_examples(arguments: argparse.Namespace, constraint: guided.Constraint) -> list[Pair]:
    """An answer is under one name, or else is spread over the names of the schema's keys."""
    columns = [each for each in columns_of(constraint) if not each.taken]
    is_json = isinstance(constraint, guided.JsonSchema)
    keys = [*dict.fromkeys(each.keys[0] for each in columns if each.keys)]

    def answer(given: Mapping[str, Any], is_table: bool) -> Any:
        spread = {each: name for each in columns if (name := find_name(given, each.name))}
        own = {key: given[name] for key in keys if (name := find_name(given, key))}
        whole = [name for name in _ANSWER_NAMES if not find_name(keys, name)]
        is_spread = keys and (spread if is_table else own) and arguments.answer_column is None
        if is_spread and not any(given[name] for name in given if find_name(whole, name)):
            if not is_table:
                return own
            cells = {column: given[name] for column, name in spread.items()}
            is_nothing = not any(cells.values()) and accepts(constraint, "null")
            return None if is_nothing else document_of(columns, cells)
        value = _answer_in(given, arguments.answer_column, [*whole, *keys[:3]])
        if not (is_table and is_json):
            return value
        return (Column(kinds=frozenset()) if keys else columns[0]).parse(value) if value else None

    def check(pair: Pair) -> None:
        faults = GivenExamples([pair], Memo()).written(Reader(constraint), False, "").faults
        if faults:
            raise GuidedError(faults[0].replace("the result of examples[0]", "its answer"))

    return _read(arguments, answer, check)


def read_labelled(arguments: argparse.Namespace, labels: Sequence[str | None]) -> list[Pair]:
    """An empty answer is None, which is "none of these"."""

    def answer(given: Mapping[str, Any], _: bool) -> str | None:
        value = _answer_in(given, arguments.answer_column, ["label", *_ANSWER_NAMES])
        if value is None or value == "":
            if None not in labels:
                raise GuidedError("it has no label, which is an answer only with --none")
            return None
        named = [each for each in labels if each is not None]
        if (label := find_name(named, tidied(str(value)))) is None:
            raise GuidedError(f"its label {brief(value)} is not one of {listing(named)}")
        return label

    return _read(arguments, answer, lambda pair: GivenExamples([pair], Memo()))


def _read(
    arguments: argparse.Namespace, answer: _Answer, check: Callable[[Pair], object]
) -> list[Pair]:
    if (path := arguments.examples) is None:
        return []
    names = [*filter(None, [arguments.column]), *_TEXT_NAMES]
    is_table, pairs = bool(files.separator_of(path)), []
    for place, given in _rows(path, names) if is_table else files.read_json_lines(path).items():
        try:
            if isinstance(given, list) and len(given) == 2:
                given = {names[0]: given[0], arguments.answer_column or "output": given[1]}
            if not isinstance(given, dict):
                raise GuidedError(f"an example has a text and an answer, unlike {brief(given)}")
            if (name := find_name(given, *names)) is None:
                raise GuidedError(f"it has the keys {listing(list(given))}, and {_no_text(names)}")
            if not (text := given.pop(name)):
                raise GuidedError(f"its {name!r} is empty")
            pairs.append((text, answer(given, is_table)))
            check(pairs[-1])
        except GuidedError as error:
            raise GuidedError(f"{place}: {str(error).replace('examples[0]', 'it')}") from None
    if not pairs:
        raise GuidedError(f"{path} has no examples")
    return pairs


def _rows(path: str, names: Sequence[str]) -> Iterator[tuple[str, object]]:
    table = read_table(path, lambda header: find_name(header, *names), _no_text(names))
    for row in table.rows:
        if row.fault is not None:
            raise GuidedError(f"{files.place_in(path, row.number)}: {row.fault}")
        cells = {name: tidied(without_apostrophe(cell)) for name, cell in row.cells.items()}
        yield files.place_in(path, row.number), cells


def _no_text(names: Sequence[str]) -> str:
    return f"none is named {names[0]!r}: give the name of the text's column with --column"


def _answer_in(given: Mapping[str, Any], chosen: str | None, defaults: Sequence[str]) -> Any:
    others = [name for name in given if not find_name(["id"], name)]
    wanted = defaults if chosen is None else [chosen]
    name = find_name(given, *wanted) or (others[0] if chosen is None and len(others) == 1 else None)
    if name is None:
        raise GuidedError(
            f"beside its text it has {listing(list(given)) or 'nothing'}, and no answer under "
            f"{' or '.join(map(repr, wanted))}: give the answer's name with --answer-column"
        )
    return given[name]

"""`guided extract`: take values out of texts, each with its confidence and its place."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from guided.cli.constraints import add_schema_arguments, read_schema, show_notes
from guided.cli.data_set.task import Task
from guided.cli.exact_json import dumped
from guided.cli.examples import read_examples
from guided.cli.model_command import add_command, result_for
from guided.cli.sampling import CONFIDENCE, COUNT, PIECE
from guided.cli.tables.cells import rounded
from guided.cli.tables.columns import columns_of
from guided.errors import GuidedError
from guided.extraction.result import Extraction, Field
from guided.jobs.extraction import Extract
from guided.jobs.settings import Settings


def add_parser(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "extract",
        help="take values out of texts",
        description="Fill a schema from a text, or from each row of a file, with a confidence "
        "for each value. Optional values that the text does not support are dropped.",
    )
    add_command(parser, "TEXT", Extracting, _extract)
    parser.add_argument(
        "--min-confidence", metavar="C", type=CONFIDENCE, help="drop optional values below this"
    )
    parser.add_argument("--html", metavar="FILE", help="for a page of TEXT with its values marked")
    parser.add_argument(
        "--piece-tokens", metavar="N", type=PIECE, help="read a long text in pieces of this size"
    )
    parser.add_argument(
        "--max-tokens", metavar="N", type=COUNT, help="default: it grows with the text"
    )
    add_schema_arguments(parser)


class Extracting(Task):
    text_keys = ("text", "prompt")
    takes_chats = False
    changes = (
        "from another model",
        "from another command, or with another schema, --min-confidence or --piece-tokens",
        "made with another --system or --examples",
    )

    def __init__(self, arguments: argparse.Namespace) -> None:
        schema = read_schema(arguments)
        show_notes(schema, arguments.quiet)
        super().__init__(arguments, schema, read_examples(arguments, schema))
        self._columns = columns_of(schema)
        names = (each.name + end for each in self._columns for end in ("", "_confidence"))
        self.columns = [*names, "dropped"]

    def wanted(self) -> object:
        arguments = self.arguments
        return ["extraction", super().wanted(), arguments.min_confidence, arguments.piece_tokens]

    def job(self, prompts: object, settings: Settings) -> Extract:
        return Extract(self.engine, prompts, self.constraint, settings)

    def output(self, result: Extraction[Any]) -> dict[str, Any]:
        return {
            "value": result.value,
            "fields": {place: _data(each) for place, each in result.fields.items()},
            "dropped": {place: _data(each) for place, each in result.dropped.items()},
        }

    def cells(self, output: Any) -> list[object]:
        """A list is as doubtful as the most doubtful thing in it."""
        cells = []
        for column in self._columns:
            own = [each["confidence"] for at, each in output["fields"].items() if column.holds(at)]
            cells += [
                column.value_in(output["value"]),
                rounded(min(own)) if own and None not in own else None,
            ]
        dropped = {place[1:]: each["value"] for place, each in output["dropped"].items()}
        return [*cells, dropped or None]


def _data(field: Field) -> dict[str, Any]:
    data = {"value": field.value, "confidence": field.confidence}
    data |= {"span": field.span and list(field.span), "was_forced": field.was_forced}
    return data | ({"others": [*map(_data, field.others)]} if field.others else {})


def _extract(task: Extracting, text: str) -> str:
    path = task.arguments.html
    if path is not None and (Path(path).is_dir() or not Path(path).parent.is_dir()):
        raise GuidedError(f"--html takes a file in a folder that exists, and {path} is not one")
    sources = filter(None, [task.arguments.schema, task.arguments.examples])
    if path is not None and Path(path).resolve() in (Path(each).resolve() for each in sources):
        raise GuidedError(f"--html would replace {path}, which is read: choose another file")
    found = result_for(task, text)
    if path is not None:
        found.save_html(path)
    return dumped(task.output(found))

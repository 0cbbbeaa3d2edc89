"""Recognises the records of the first version, whose one digest left out some of the task."""

from __future__ import annotations

import json
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path

import guided
from guided.cli.data_set.lines import Line
from guided.cli.data_set.task import Task
from guided.cli.exact_json import dumped
from guided.cli.files import read_file
from guided.cli.stops import find_stop


class Version1:
    def __init__(self, task: Task) -> None:
        constraint, arguments = task.constraint, task.arguments
        assert constraint is not None
        source = getattr(constraint, "schema", None) or getattr(constraint, "text", None)
        first = [arguments.model, source, arguments.regex, arguments.choice, arguments.system]
        last = [documents] if (documents := getattr(constraint, "documents", None)) else []
        if isinstance(constraint, guided.Grammar) and "%import" in constraint.text:
            beside = sorted(Path(arguments.grammar).parent.glob("*.lark"))
            last += [read_file(str(each)).hex() for each in beside if each.stem in constraint.text]
        # Describing was off unless asked for, and a string was never sent raw to a chat model.
        describes = [bool(arguments.describe)]
        describes += [True] if arguments.describe is None and task.has_template else []
        is_raw = arguments.raw and task.has_template
        self._tasks = (
            [] if is_raw or task.examples else [[*first, each, *last] for each in describes]
        )
        self._constraint = constraint

    def keys(self, line: Line) -> list[str]:
        """Those that the line may have been given."""
        texts = (json.dumps([t, line.prompt], sort_keys=True, default=str) for t in self._tasks)
        return [sha256(text.encode()).hexdigest()[:16] for text in texts]

    def is_stale(self, output: object) -> bool:
        """Whether the constraint refuses it for something that the key left out."""
        constraint = self._constraint
        if isinstance(constraint, guided.JsonSchema):
            text, (given, loosest) = dumped(output), self._schemas
            return find_stop(given, text) is not None and find_stop(loosest, text) is None
        is_lark = isinstance(constraint, guided.Grammar) and constraint.syntax == "lark"
        return is_lark and find_stop(constraint, str(output)) is not None

    @cached_property
    def _schemas(self) -> list[guided.JsonSchema]:
        """With the command's rules for keys, and with none. White space is not stored."""
        own = self._constraint
        assert isinstance(own, guided.JsonSchema)
        make = partial(guided.JsonSchema, own.schema, lenient=own.lenient, documents=own.documents)
        return [
            make(undeclared_keys=own.undeclared_keys, property_order=own.property_order),
            make(undeclared_keys=True, property_order="any"),
        ]

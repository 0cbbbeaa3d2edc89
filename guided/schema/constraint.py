"""The `JsonSchema` constraint."""

from __future__ import annotations

import reprlib
from functools import partial

from guided.constraint import Constraint
from guided.errors import ConstraintError
from guided.fsm.position import END, Position
from guided.schema.constants import ESSENTIAL_BYTES
from guided.schema.emptiness import explain_emptiness, is_inhabited
from guided.schema.punctuation import punctuation
from guided.schema.reader import Reader
from guided.schema.source import load_document
from guided.schema.values import Value


class JsonSchema(Constraint):
    """The output is a JSON document that is valid under `schema`.

    `schema` is a dict, a bool, JSON text, or a type that Pydantic describes. `whitespace` is what
    may stand between tokens: None for what `json.dumps` writes, compact or indented; "" for
    nothing; or a pattern.
    """

    def __init__(self, schema: object, *, whitespace: str | None = None) -> None:
        self.schema = schema
        self.whitespace = whitespace
        self._punctuation = punctuation(whitespace)
        reader = Reader(load_document(schema))
        self._root = reader.read_document()
        self.notes = tuple(reader.notes)
        if not is_inhabited(self._root):
            raise ConstraintError(
                f"no document satisfies the schema: {explain_emptiness(self._root)}"
            )

    def start(self) -> Position:
        return Value(self._root, END, self._punctuation, 0)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return single_bytes >= ESSENTIAL_BYTES

    def __repr__(self) -> str:
        return f"JsonSchema({reprlib.repr(self.schema)})"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return partial(type(self), whitespace=self.whitespace), (self.schema,)

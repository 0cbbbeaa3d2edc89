"""The `JsonSchema` constraint."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from functools import partial
from typing import Literal

from guided.constraint import Constraint, Note
from guided.errors import ConstraintError, LimitError
from guided.fsm.position import END, Position
from guided.schema.constants import ESSENTIAL_BYTES
from guided.schema.emptiness import explain_emptiness, is_inhabited
from guided.schema.foresight import read_within_limits
from guided.schema.punctuation import punctuation
from guided.schema.source import load_document
from guided.schema.survey import survey
from guided.schema.values import Value


class JsonSchema(Constraint):
    """The output is a JSON document that is valid under `schema`.

    `schema` is a dict, a bool, JSON text, or a type that Pydantic describes.

    `whitespace` is what may stand between tokens: None for what `json.dumps` writes, compact or
    indented; "" for nothing; or a pattern. `property_order="any"` frees the order of keys.
    `lenient` ignores the keywords that would be refused, and lists them in `notes`. `documents`
    maps URIs to the other documents that references may lead to; nothing is ever fetched.
    """

    may_take_whole_tokens = False

    def __init__(
        self,
        schema: object,
        *,
        whitespace: str | None = None,
        property_order: Literal["schema", "any"] = "schema",
        lenient: bool = False,
        documents: Mapping[str, object] | None = None,
    ) -> None:
        if property_order not in ("schema", "any"):
            raise ConstraintError(
                f"property_order must be 'schema' or 'any', not {property_order!r}"
            )
        self.schema = schema
        self.whitespace = whitespace
        self.property_order = property_order
        self.lenient = lenient
        self.documents = documents
        self._punctuation = punctuation(whitespace)
        self._root, self._notes = read_within_limits(
            load_document(schema), documents, property_order == "schema", lenient
        )
        self._is_surveyed = False
        try:
            has_document = is_inhabited(self._root)
        except LimitError as error:
            raise LimitError(f"schema at #, or a value that it requires: {error}") from None
        if not has_document:
            losses = [f"; {note}" for note in self.notes if note.message.startswith("narrowed")]
            cause = explain_emptiness(self._root) + "".join(losses[:3])
            raise ConstraintError(f"no document satisfies the schema: {cause}")

    @property
    def notes(self) -> tuple[Note, ...]:
        if not self._is_surveyed:
            survey(self._root, self._notes)
            self._is_surveyed = True
        return self._notes.all()

    def start(self, then: Position = END) -> Position:
        return Value([], self._root, then, self._punctuation, 0)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return single_bytes >= ESSENTIAL_BYTES

    def __repr__(self) -> str:
        return f"JsonSchema({reprlib.repr(self.schema)})"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        names = ("whitespace", "property_order", "lenient", "documents")
        return partial(type(self), **{name: getattr(self, name) for name in names}), (self.schema,)

"""The `JsonSchema` constraint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from guided.constraint import Constraint, Note
from guided.errors import ConstraintError, LimitError, brief
from guided.fsm.language import END, ParserState
from guided.schema.algebra.constants import ESSENTIAL_BYTES
from guided.schema.algebra.emptiness import explain_emptiness, is_inhabited
from guided.schema.algebra.ir import Schema
from guided.schema.algebra.lifetime import Lifetime
from guided.schema.json.punctuation import one_line, punctuation
from guided.schema.json.values import Value
from guided.schema.load.source import is_type, load_document
from guided.schema.pointers import pointer
from guided.schema.preparation import prepare
from guided.schema.read.keywords import KeyOptions, PropertyOrder
from guided.schema.read.narrowing_notes import note_narrowing
from guided.schema.read.precheck import read_within_limits
from guided.util.snapshots import Snapshot, canonical
from guided.util.work import COMPILE, metered

# What a schema's graph holds once it has been worked out, for each byte of its source.
_BYTES_PER_SOURCE_BYTE = 30


class JsonSchema(Constraint):
    """The output is a JSON document that is valid under `schema`.

    `schema` is a dict, a bool, JSON text, or a type that Pydantic describes.

    `whitespace` is what may stand between tokens: None for what `json.dumps` writes, compact or
    indented; "" for nothing; or a pattern. An object with `properties` takes only the keys that
    the schema names, unless it allows others or `undeclared_keys` is set. `property_order` says
    which keys keep the schema's order: the "required" ones, all ("schema"), or none ("any").
    `lenient` ignores the keywords that would be refused, and lists them in `notes`. `documents`
    maps URIs to the other documents that references may lead to; nothing is ever fetched.
    """

    may_take_whole_tokens = False

    @metered(COMPILE)
    def __init__(
        self,
        schema: object,
        *,
        whitespace: str | None = None,
        undeclared_keys: bool = False,
        property_order: PropertyOrder = "required",
        lenient: bool = False,
        documents: Mapping[str, object] | None = None,
    ) -> None:
        options = KeyOptions(undeclared_keys, property_order)
        self.schema = schema
        self.whitespace = whitespace
        self.undeclared_keys = undeclared_keys
        self.property_order = property_order
        self.lenient = lenient
        self.documents = documents
        self._punctuation = punctuation(whitespace)
        document = load_document(schema)
        self._document = Snapshot(document, "the schema")
        self._documents = None if documents is None else Snapshot(documents, "documents")
        size = self._document.size + (self._documents.size if self._documents else 0)
        self.footprint = 2_000 + _BYTES_PER_SOURCE_BYTE * size
        self._root, reader = read_within_limits(document, documents, options, lenient)
        self._notes = reader.notes
        self._lifetime = Lifetime(reader.schemas)
        self._is_surveyed = False
        try:
            has_document = is_inhabited(self._root)
        except LimitError as error:
            raise LimitError(f"schema at #, or a value that it requires: {error}").at("#") from None
        if not has_document:
            losses = [f"; {note}" for note in self.notes if note.message.startswith("narrowed")]
            cause, place = explain_emptiness(self._root)
            message = f"no document satisfies the schema: {cause}{''.join(losses[:3])}"
            raise ConstraintError(message).at(pointer(place))
        if reader.has_long_parts:
            self.footprint += prepare(self._root)

    @property
    def notes(self) -> tuple[Note, ...]:
        if not self._is_surveyed:
            try:
                metered(COMPILE)(note_narrowing)(self._root, self._notes)
            except LimitError as error:
                self._notes.add(None, "schema", f"may be narrowed, and was not checked: {error}")
            self._is_surveyed = True
        return self._notes.all()

    @property
    def document(self) -> Any:
        """A new copy of the schema, as it was read."""
        return self._document.copy()

    @property
    def root(self) -> Schema:
        """The set of values that it was read as."""
        return self._root

    def content(self) -> object:
        sources = [each.content for each in (self._document, self._documents) if each is not None]
        options = self.whitespace, self.undeclared_keys, self.property_order, bool(self.lenient)
        return None if None in sources else (sources, options)

    def start(self, then: ParserState = END) -> ParserState:
        return Value([], self._root, then, self._punctuation, 0)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return single_bytes >= ESSENTIAL_BYTES

    def __repr__(self) -> str:
        return f"JsonSchema({brief(self.schema)})"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        # A type is worth keeping, as outputs are parsed into it. But a local one does not pickle.
        is_kept = isinstance(self.schema, (str, bytes)) or (
            is_type(self.schema) and canonical(self.schema)
        )
        options: dict[str, object] = {
            "whitespace": self.whitespace,
            "undeclared_keys": self.undeclared_keys,
            "property_order": self.property_order,
        }
        if self.lenient or self._documents:
            options.update(lenient=self.lenient, documents=self._documents)
        return _rebuilt, (type(self), self.schema if is_kept else self._document, options)


class OneLine(JsonSchema):
    """The documents of a schema that have no line break."""

    def __init__(self, whole: JsonSchema) -> None:
        vars(self).update(vars(whole), _punctuation=one_line(), _digest=b"")


def _rebuilt(kind: type[JsonSchema], schema: object, options: dict[str, Any]) -> JsonSchema:
    # Unlike a pickle, `copy.copy` hands snapshots over as they are.
    if isinstance(documents := options.get("documents"), Snapshot):
        options = options | {"documents": documents.copy()}
    return kind(schema.copy() if isinstance(schema, Snapshot) else schema, **options)

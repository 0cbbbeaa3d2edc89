"""A reader pairs a constraint with the way in which its text becomes a result."""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any, Protocol, TypeVar

from guided.chat.partial_json import read_partial_json
from guided.composition.rest import Rest
from guided.constraint import Constraint, Sequence
from guided.errors import ConstraintError, InvalidOutputError, brief
from guided.schema.constraint import JsonSchema
from guided.schema.load.source import is_type

Result_co = TypeVar("Result_co", covariant=True)


class Gives(Protocol[Result_co]):
    """A constraint whose result is more than its text."""

    def parse(self, text: str) -> Result_co: ...


class Reader:
    """Gives the text as it is. Without a constraint, the output is free."""

    def __init__(self, constraint: Constraint | None) -> None:
        self.constraint = self.described = constraint

    def read(self, text: str) -> Any:
        """`text` is whole, and satisfies the constraint."""
        return text

    def read_start(self, text: str) -> Any:
        """What is certain of the result while the text is still being written."""
        return text


class JsonReader(Reader):
    """Gives an instance of a type, or for a plain schema the data."""

    constraint: JsonSchema

    @cached_property
    def _adapter(self) -> Any:
        return adapter_of(self.constraint.schema)

    def read(self, text: str) -> Any:
        return (
            validated(self._adapter, text) if is_type(self.constraint.schema) else json.loads(text)
        )

    def read_start(self, text: str) -> Any:
        return read_partial_json(text)


class Continuing(Reader):
    """For JSON of which the prompt already has the `given` part, and `forced` must come next."""

    def __init__(self, whole: Reader, given: str, forced: str) -> None:
        assert whole.constraint is not None
        super().__init__(Sequence(forced, Rest(whole.constraint, given + forced)))
        self._whole, self._given, self.described = whole, given, whole.described

    def read(self, text: str) -> Any:
        return self._whole.read(self._given + text)

    def read_start(self, text: str) -> Any:
        return self._whole.read_start(self._given + text)


def reader_of(wanted: object) -> Reader:
    """For a constraint, a type that Pydantic describes, a schema as a dict, or None."""
    if is_type(wanted) or isinstance(wanted, dict):
        return JsonReader(JsonSchema(wanted))
    if isinstance(wanted, JsonSchema) and is_type(wanted.schema):
        return JsonReader(wanted)
    if wanted is None or isinstance(wanted, Constraint):
        return Reader(wanted)
    raise ConstraintError(
        "expected a constraint, such as guided.Regex(...), a type or a schema as a dict, "
        f"not {brief(wanted)}"
    )


def result_of(reader: Reader, text: str) -> Any:
    """Where no chat template is in view, `Tools` and `Reasoning` read their own outputs."""
    return getattr(reader.constraint, "parse", reader.read)(text)


def adapter_of(type_: Any) -> Any:
    import pydantic

    return type_ if isinstance(type_, pydantic.TypeAdapter) else pydantic.TypeAdapter(type_)


def validated(adapter: Any, text: str) -> Any:
    try:
        return adapter.validate_json(text)
    except Exception as cause:  # A validator is the caller's code, and may raise anything.
        words = cause if isinstance(cause, ValueError) else repr(cause)
        error = InvalidOutputError(f"the output fits the schema, but Pydantic refused it: {words}")
        error.text = text
        raise error from cause


def without_start_of(markers: tuple[str, ...], text: str) -> str:
    """Less any end that may turn out to be the start of a marker."""
    sizes = (n for each in markers for n in range(1, len(each)) if text.endswith(each[:n]))
    return text[: len(text) - max(sizes, default=0)]

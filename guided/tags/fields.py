"""Checked access to the JSON of a structural tag. Every error names its pointer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from guided.errors import ConstraintError, Error, LimitError, brief
from guided.schema.pointers import Place, pointer

MAX_COUNT = 2**31 - 1

_REQUIRED: Any = object()


class UnsupportedTagError(ConstraintError):
    """A structural tag has a format, style or field that guided does not know."""


@dataclass(frozen=True, slots=True)
class Field:
    """A value, and its place in the tag."""

    value: object
    place: Place

    def fault(self, problem: str) -> ConstraintError:
        return self._error(ConstraintError, problem)

    def unsupported(self, problem: str) -> UnsupportedTagError:
        return self._error(UnsupportedTagError, problem)

    def too_large(self, problem: str) -> LimitError:
        return self._error(LimitError, problem)

    def expected(self, what: str) -> ConstraintError:
        return self.fault(f"expected {what}, not {self.shown()}")

    def shown(self) -> str:
        return brief(self.value)

    def _error(self, kind: type[Error], problem: str) -> Error:
        here = pointer(self.place)
        return kind(f"structural tag at {here}: {problem}").at(here)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this place on the errors of other constraints, which know nothing of the tag."""
        try:
            yield
        except LimitError as error:
            raise self.too_large(str(error)).wrapping(error) from None
        except ConstraintError as error:
            raise self.fault(str(error)).wrapping(error) from None

    def text(self, may_be_empty: bool = True) -> str:
        if not isinstance(self.value, str):
            raise self.expected("a string")
        if not self.value and not may_be_empty:
            raise self.expected("a string that is not empty")
        try:
            self.value.encode()
        except UnicodeEncodeError:
            raise self.fault("holds a lone surrogate, which UTF-8 cannot spell") from None
        return self.value

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            raise self.expected("true or false")
        return self.value

    def count(self, least: int = 0) -> int:
        if type(self.value) is not int or not least <= self.value <= MAX_COUNT:
            raise self.expected(f"an integer from {least} to {MAX_COUNT}")
        return self.value

    def limit(self) -> int | None:
        return None if self.value is None else self.count()

    def token(self) -> int | str:
        if isinstance(self.value, str):
            return self.text(may_be_empty=False)
        if type(self.value) is not int:
            raise self.expected("a token's id or name")
        return self.count()

    def items(self, may_be_empty: bool = True) -> list[Field]:
        if not isinstance(self.value, (list, tuple)):
            raise self.expected("an array")
        if not self.value and not may_be_empty:
            raise self.expected("an array that is not empty")
        return [Field(item, (self.place, number)) for number, item in enumerate(self.value)]

    def texts(self) -> list[str]:
        return [item.text(may_be_empty=False) for item in self.items()]

    def tokens(self) -> list[int | str]:
        return [item.token() for item in self.items()]


class Members:
    """The members of an object. Each is taken once, and none may be left over."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._left = _as_dict(field)

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str, default: object = _REQUIRED) -> Field:
        value = self._left.pop(name, default)
        if value is _REQUIRED:
            raise self.field.fault(f"{name!r} is missing")
        return Field(value, (self.field.place, name))

    def take_type(self, name: str) -> None:
        """Where only one type can stand, it need not be written."""
        kind = self.take("type", name)
        if kind.text() != name:
            raise kind.expected(repr(name))

    def finish(self) -> None:
        for name in self._left:
            key = Field(name, self.field.place)
            field = Field(name, (self.field.place, key.text()))
            raise field.unsupported(f"the field {key.shown()} is not supported")


def _as_dict(field: Field) -> dict[Any, object]:
    value: Any = field.value
    if isinstance(value, Mapping):
        return dict(value)
    declared = getattr(type(value), "model_fields", None)
    if not isinstance(declared, Mapping):
        raise field.expected("an object")
    # A Pydantic model is read a level at a time, so that only our own limit on depth applies.
    return {getattr(declared.get(name), "alias", None) or name: each for name, each in value}

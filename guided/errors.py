"""Every error that guided raises on purpose."""

from __future__ import annotations

import reprlib
from typing import Any, TypeVar

Error = TypeVar("Error", bound="GuidedError")


class GuidedError(Exception):
    """The root of every error that guided raises.

    `pointer` is the place of the fault in a schema or a structural tag, such as "#/properties/a".
    `line` and `column` count from 1 in the faulty text. Each is None where it does not apply.
    """

    # Set on the instance, whose attributes an exception pickles whatever its constructor takes.
    pointer: str | None = None
    line: int | None = None
    column: int | None = None
    is_too_long = False  # of a prompt, which then fails without the others of its call

    def at(
        self: Error, pointer: str | None = None, line: int | None = None, column: int | None = None
    ) -> Error:
        self.pointer, self.line, self.column = pointer, line, column
        return self

    def wrapping(self: Error, cause: GuidedError) -> Error:
        """Add the place of `cause`, a fault within the part that this error points to.

        "#/format/json_schema" and "#/items" give "#/format/json_schema/items".
        """
        if self.pointer is None:
            self.pointer = cause.pointer
        elif cause.pointer is not None and cause.pointer.startswith("#"):
            self.pointer += cause.pointer[1:]
        if self.line is None:
            self.line, self.column = cause.line, cause.column
        return self


class ConstraintError(GuidedError):
    """A constraint is malformed, cannot be enforced, or matches nothing."""


class LimitError(GuidedError):
    """A constraint needs more work than one request may take."""


class BudgetError(GuidedError):
    """No output fits in the token budget. `needed` would do, if any number would."""

    def __init__(self, message: str, needed: int | None = None) -> None:
        super().__init__(message)
        self.needed = needed


class VocabularyError(GuidedError):
    """A tokenizer cannot be read, or does not fit the constraint or the model."""


class GenerationError(GuidedError):
    """Generation ended without a valid output."""

    outputs: list[Any]
    """Every output of the call, with None for those that failed."""

    errors: dict[int, GuidedError]
    """With them, the error of each that failed, by its number."""


class IncompleteOutputError(GenerationError):
    """An output stopped before its end-of-sequence token."""

    partial_text: str
    """What the first incomplete output had got to."""

    partial_texts: dict[int, str]
    """The same for every incomplete output, by its number."""

    token_limit: int | None
    """The limit that cut `partial_text` off, or None if something else stopped it."""

    is_repeating: bool = False
    """Whether `partial_text` had begun to loop, so that no limit would have been enough."""


class InvalidOutputError(GenerationError):
    """An output fits its constraint, but a Pydantic validator or `check` refused it."""

    text: str
    """The output that was refused. After retries, it is that of the last attempt."""

    reason: str = ""
    """Why, in the words that a retry shows to the model."""

    attempts: int = 1
    """How many outputs were refused for its prompt."""


class ServerError(GenerationError):
    """A server could not be reached, refused a request, or gave a reply that makes no sense."""

    status: int | None = None
    """Of HTTP, if it gave one."""

    is_down: bool = False
    """Whether the fault is not the prompt's, so that the rest of the call was not sent."""

    def again(self) -> ServerError:
        """A copy, for another prompt."""
        error = ServerError(*self.args)
        error.status, error.is_down = self.status, self.is_down
        return error


class BudgetWarning(UserWarning):
    """An output is valid, but the token limit took tokens out of a mask on the way to it."""

    token_limit: int

    pressed_at: dict[int, int]
    """For each such output, by its number: how many tokens it had when a mask first changed.

    A free output has no mask. It is listed if the limit cut it off.
    """

    is_repeating: bool
    """Whether the first such output had begun to loop, so that no limit would have been enough."""

    outputs: list[Any]
    """Every output of the call, so that a filter that raises the warning loses none."""


class NoteWarning(UserWarning):
    """A constraint has a note that says a part of it is not enforced."""


def cannot_load(source: str, cause: str) -> GuidedError:
    return GuidedError(f"cannot load the model {source!r}: {cause}")


def first_line(error: BaseException) -> str:
    """Shorten another library's error to the line that gives the cause."""
    line = str(error).strip().partition("\n")[0].strip()
    if line.endswith(":"):  # The cause is in the list that follows.
        return " ".join(str(error).split())
    return line or type(error).__name__


def brief(value: object) -> str:
    """A caller's value, short enough for a message."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "a value that large"

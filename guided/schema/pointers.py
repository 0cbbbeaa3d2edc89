"""Places in a schema document, and the errors and notes that name them."""

from __future__ import annotations

from typing import Any, TypeAlias

from guided.constraint import Note
from guided.errors import ConstraintError, Error, GuidedError, LimitError

# The parent's place and the steps from it. Linked, since few places are ever spelt out.
# None is the root of the schema itself, and a URI the root of another document.
Place: TypeAlias = "tuple[Any, ...] | str | None"


def pointer(place: Place) -> str:
    steps: list[str | int] = []
    while isinstance(place, tuple):
        steps[:0] = place[1:]
        place = place[0]
    path = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)
    return f"{place or ''}#{path}"


def error_at(place: Place, problem: str, kind: type[Error]) -> Error:
    here = pointer(place)
    return kind(f"schema at {here}: {problem}").at(here)


class Refusal(ConstraintError):
    """A keyword is malformed or cannot be enforced. Lenient mode drops it instead."""

    place: Place
    keyword: str
    problem: str

    def __reduce__(self) -> tuple[Any, ...]:
        # The links of a deep place would overflow the stack, and `pointer` says the same.
        return type(self), self.args, {**vars(self), "place": None}


class _RefusalAtLimit(Refusal, LimitError):
    pass


class TooCostly(LimitError):
    """Working a keyword out meets a limit. Lenient mode reads the schema again without it."""

    pointer: str
    keyword: str
    problem: str


def refusal(place: Place, keyword: str, problem: str, kind: type[Refusal] = Refusal) -> Refusal:
    error = error_at(place, f"{keyword!r} {problem}", kind)
    error.place, error.keyword, error.problem = place, keyword, problem
    return error


def unenforceable(place: Place, keyword: str, cause: GuidedError) -> Refusal:
    kind = _RefusalAtLimit if isinstance(cause, LimitError) else Refusal
    return refusal(place, keyword, f"cannot be enforced: {cause}", kind).wrapping(cause)


def too_costly(place: Place, keyword: str, problem: str) -> TooCostly:
    error = error_at(place, f"{keyword!r}: {problem}", TooCostly)
    error.keyword, error.problem = keyword, problem
    return error


class Notes:
    def __init__(self) -> None:
        self._found: dict[Note, None] = {}

    def add(self, place: Place, keyword: str, message: str, is_ignored: bool = False) -> None:
        self._found[Note(pointer(place), keyword, message, is_ignored)] = None

    def ignore(self, place: Place, keyword: str, message: str) -> None:
        self.add(place, keyword, message, is_ignored=True)

    def all(self) -> tuple[Note, ...]:
        return tuple(self._found)

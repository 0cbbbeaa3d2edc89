"""Places in a schema document, for errors and notes."""

from __future__ import annotations

from typing import Any, TypeAlias

from guided.errors import ConstraintError

# The parent's place and the steps from it. Linked, since few places are ever spelt out.
Place: TypeAlias = "tuple[Any, ...] | None"


def pointer(place: Place) -> str:
    steps: list[str | int] = []
    while place is not None:
        steps[:0] = place[1:]
        place = place[0]
    return "#" + "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def refusal(place: Place, keyword: str, problem: str) -> ConstraintError:
    return ConstraintError(f"schema at {pointer(place)}: {keyword!r} {problem}")

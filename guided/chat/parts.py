"""Looks within a constraint for what bears on its prompt."""

from __future__ import annotations

from collections.abc import Iterator

from guided.chat.reasoning import Block
from guided.chat.tools import Tools
from guided.composition import Marker, Token, Until
from guided.composition.text import find_names
from guided.constraint import Composite, Constraint
from guided.schema.constraint import JsonSchema


def _parts(constraint: Constraint) -> Iterator[Constraint]:
    """Each once, and none from within `Tools`."""
    pending, seen = [constraint], set()
    for each in pending:
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            if isinstance(each, Composite) and not isinstance(each, Tools):
                pending += each.parts


def tools_within(constraint: Constraint) -> list[Tools]:
    return [each for each in _parts(constraint) if isinstance(each, Tools)]


def markers_in(constraint: Constraint | None) -> str:
    """The texts in which it takes a control token for that token."""
    parts = _parts(constraint) if constraint else ()
    return " ".join(
        str(each.content()) for each in parts if isinstance(each, (Marker, Token, Until))
    )


def mentions(constraint: Constraint, block: Block | None) -> bool:
    """Whether it names the markers of thinking itself, as `Until("</think>") + answer` does."""
    names = [each[0] for each in find_names("".join(block[:3]))] if block else []
    leaves = (each for each in _parts(constraint) if not isinstance(each, (Composite, JsonSchema)))
    # A pattern or a grammar may escape some of a name's characters.
    texts = (
        repr(getattr(each, "text", None) or each.content()).replace("\\", "") for each in leaves
    )
    return bool(names) and any(name in text for text in texts for name in names)

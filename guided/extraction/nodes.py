"""A JSON document as a tree whose values keep their spelling, their place and a verdict."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from guided.errors import InvalidOutputError
from guided.extraction.fields import Span
from guided.extraction.places import Place

Path = tuple[str | int, ...]

MOST_LEVELS = 100
_LEXEME = re.compile(rb'"(?:[^"\\]+|\\.?)*(?P<quote>")?|[][{}]|[^][{}:,\s"]+', re.DOTALL)


@dataclass(eq=False)
class Node:
    text: str  # A scalar's JSON, or an opening bracket.
    place: Place
    key: str | None = None  # in an object
    start: int = 0  # of `text`, in the bytes of the output
    end: int = 0
    is_open: bool = False  # The output ends within it.
    children: list[Node] = field(default_factory=list)
    is_optional: bool = False  # It can be left out. Otherwise it may be nullable.

    probability: float = 1.0
    was_forced: bool = False
    is_unwanted: bool = False  # The model would have ended a list before it.
    confidence: float = 1.0
    span: Span | None = None
    is_at_cut: bool = False  # Its span is at an edge of its piece, so it may be only a part.
    is_supported: bool = True
    is_dropped: bool = False
    rivals: list[Node] = field(default_factory=list)  # from other pieces, and not taken

    @property
    def value(self) -> Any:
        """Of a scalar. A container's is an empty one."""
        return json.loads({"{": "{}", "[": "[]"}.get(self.text, self.text))

    @property
    def is_container(self) -> bool:
        return self.text in ("{", "[")

    @property
    def is_blank(self) -> bool:
        return self.value is None or (isinstance(self.value, str) and not self.value.strip())

    @property
    def may_go(self) -> bool:
        return self.is_optional or self.place.is_nullable

    @property
    def is_quoted(self) -> bool:
        return self.place.is_quoted(self.value) and not self.is_blank

    @property
    def kept(self) -> list[Node]:
        """The children that `write` writes, if only as null."""
        return [each for each in self.children if not (each.is_dropped and each.is_optional)]

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, Node]]:
        yield path, self
        for number, child in enumerate(self.children):
            yield from child.walk((*path, number if child.key is None else child.key))

    def leaves(self) -> Iterator[Node]:
        return (node for _, node in self.walk() if not node.is_container)

    def write(self) -> str:
        if self.is_dropped:
            return "null"
        if not self.is_container:
            return self.text
        return self.text + self.write_children() + ("}" if self.text == "{" else "]")

    def write_children(self) -> str:
        return ", ".join(
            each.write() if each.key is None else f"{quoted(each.key)}: {each.write()}"
            for each in self.kept
        )

    def find_optional(self) -> None:
        """Mark the children that the schema lets go, once they are all there."""
        required = self.place.required({each.key or "" for each in self.children})
        for number, each in enumerate(self.children):
            is_item = each.key is None
            each.is_optional = (
                number >= self.place.fixed_items if is_item else each.key not in required
            )


def quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)


def parse(data: bytes, place: Place) -> Node | None:
    """The value that `data` begins with, as far as it goes. A mask has seen that it is JSON."""
    stack: list[Node] = []
    root, key = None, None
    for match in _LEXEME.finditer(data):
        text = match[0].decode(errors="replace")
        is_open = text.startswith('"') and not match["quote"]
        if text in ("}", "]"):
            stack.pop().is_open = False
        elif stack and stack[-1].text == "{" and key is None:
            key = None if is_open else json.loads(text, strict=False)
        else:
            if stack:
                outer = stack[-1]
                number = len(outer.children)
                place = outer.place.item(number) if key is None else outer.place.member(key)
            node = Node(text, place, key, *match.span(), is_open)
            (stack[-1].children if stack else []).append(node)
            root, key = root or node, None
            if node.is_container:
                node.is_open = True
                stack.append(node)
            if len(stack) > MOST_LEVELS:
                raise InvalidOutputError(f"the output is nested more than {MOST_LEVELS} deep")
        if not stack:
            break
    for _, node in root.walk() if root else ():
        if node.children:
            node.find_optional()
    return root

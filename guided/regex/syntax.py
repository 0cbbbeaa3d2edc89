"""The tree that a pattern parses to, and errors that point into the pattern.

Flags and groups leave no trace in the tree: the parser has already applied them.
"""

from __future__ import annotations

import enum
import unicodedata
from dataclasses import dataclass

from guided.errors import ConstraintError
from guided.regex.charset import NO_CHARS, CharSet

# How many characters of a long line an error shows on each side of the caret.
_CONTEXT = 36


class Place(enum.Enum):
    START = enum.auto()
    END = enum.auto()
    END_OR_FINAL_NEWLINE = enum.auto()
    LINE_START = enum.auto()
    LINE_END = enum.auto()
    WORD_BOUNDARY = enum.auto()
    NOT_WORD_BOUNDARY = enum.auto()


@dataclass(slots=True)
class Text:
    offset: int
    text: str


@dataclass(slots=True)
class OneOf:
    offset: int
    chars: CharSet


@dataclass(slots=True)
class Anchor:
    offset: int
    place: Place
    word_chars: CharSet = NO_CHARS


@dataclass(slots=True)
class Sequence:
    offset: int
    items: list[Node]


@dataclass(slots=True)
class Alternation:
    offset: int
    options: list[Node]


@dataclass(slots=True)
class Repeat:
    offset: int  # of the quantifier
    body: Node
    least: int
    most: int | None
    lazy: bool = False


@dataclass(slots=True)
class Lookaround:
    offset: int
    body: Node
    behind: bool
    negate: bool


@dataclass(slots=True)
class Atomic:
    offset: int
    body: Node


Node = Text | OneOf | Anchor | Sequence | Alternation | Repeat | Lookaround | Atomic


def length_range(node: Node) -> tuple[int, int | None]:
    """The fewest and the most characters that `node` can span, judged by its shape alone."""
    match node:
        case Text():
            return len(node.text), len(node.text)
        case OneOf():
            return 1, 1
        case Anchor() | Lookaround():
            return 0, 0
        case Atomic():
            return length_range(node.body)
        case Repeat():
            shortest, longest = length_range(node.body)
            if longest == 0 or node.most == 0:
                return 0, 0
            if longest is None or node.most is None:
                return shortest * node.least, None
            return shortest * node.least, longest * node.most
        case Sequence():
            lows, highs = zip((0, 0), *map(length_range, node.items), strict=True)
            return sum(lows), None if None in highs else sum(highs)
        case Alternation():
            lows, highs = zip(*map(length_range, node.options), strict=True)
            return min(lows), None if None in highs else max(highs)


def has_fixed_length(node: Node) -> bool:
    shortest, longest = length_range(node)
    return shortest == longest


def error_at(pattern: str, offset: int, cause: str) -> ConstraintError:
    """An error that quotes the pattern with a caret under `offset`."""
    line_start = pattern.rfind("\n", 0, offset) + 1
    before = pattern[line_start:offset]
    after = pattern[offset:].partition("\n")[0]
    line, column = pattern.count("\n", 0, offset) + 1, len(before) + 1
    place = f"position {offset}" + (f" (line {line}, column {column})" if "\n" in pattern else "")
    if len(before) > _CONTEXT:
        before = "..." + before[-_CONTEXT:]
    if len(after) > _CONTEXT:
        after = after[:_CONTEXT] + "..."
    before, after = _printable(before), _printable(after)
    indent = " " * sum(map(_columns, before))
    message = f"regex, {place}: {cause}\n    {before}{after}\n    {indent}^"
    return ConstraintError(message).at(line=line, column=column)


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _columns(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1

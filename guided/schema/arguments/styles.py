"""How each family of models writes a tool's arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from guided.schema.algebra.ir import BY_TYPE

PYTHON_WORDS = {"true": "True", "false": "False", "null": "None"}


@dataclass(frozen=True, eq=False)
class Style:
    """A member is `opening`, its key, `head`, its value and `closing`.

    `{type}` stands for the value's entry in `types`, and `{key}` for the key. White space may
    come where the head has a tab. A string is bare, between `quote`s; any other value is JSON.
    """

    opening: str
    head: str
    closing: str
    types: Mapping[str, str] = field(default_factory=dict)  # by JSON type; "" is for any other
    escapes: Mapping[str, str] = field(default_factory=dict)  # in keys
    quote: str = ""
    barred: str = ""  # from strings, if that is neither the quote nor the closing
    padding: str = ""  # a parser takes one off each end of a string
    spaces_json: bool = True  # white space may stand around a JSON value
    # With an `item`, objects and arrays within are in this style too, and not JSON.
    item: tuple[str, str] | None = None  # what stands before and after an item of an array
    brackets: tuple[str, str, str, str] = ("", "", "", "")  # of an object, and of an array
    separator: str = ""
    # What follows is beyond XGrammar's styles, whose outputs other programs' parsers must read.
    has_any_keys: bool = False  # An undeclared key need not be an identifier.
    is_python: bool = False  # `True`, `False` and `None` may stand for JSON's words.
    has_literals: bool = False  # A string is not bare, but Python's or JSON's.

    @property
    def string_end(self) -> str:
        return self.barred or self.quote or self.closing

    @property
    def key_end(self) -> str:
        return self.head[0]

    def spell(self, key: str) -> str:
        return key.translate({ord(char): text for char, text in self.escapes.items()})


def _deepseek(space: str) -> Style:
    name = f"\uff5cDSML\uff5c{space}parameter"
    types = {"string": "true", "": "false"}
    return Style(f'<{name} name="', '" string="{type}">', f"</{name}>", types)


_ENTITIES = {"&": "&amp;", '"': "&quot;"}
_MINIMAX = "]<]minimax[>["

# Where a style `is_python`, an array or an object may be in one of these instead of JSON.
PYTHON_CONTAINERS = tuple(
    Style(
        quote,
        f"{quote}:\t",
        "",
        spaces_json=False,
        item=("", ""),
        brackets=("{", "}", "[", "]"),
        separator=",",
        has_any_keys=True,
        is_python=True,
        has_literals=True,
    )
    for quote in "'\""
)

# By the names that XGrammar gives them.
STYLES = {
    "qwen_xml": Style("<parameter=", ">", "</parameter>", padding="\n"),
    "minimax_xml": Style('<parameter name="', '">', "</parameter>"),
    "glm_xml": Style("<arg_key>", "</arg_key>\t<arg_value>", "</arg_value>"),
    "deepseek_xml": _deepseek(""),
    "deepseek_v4_1_xml": _deepseek(" "),
    "kimi_k3_xml": Style(
        '<|open|>argument key="',
        '" type="{type}"<|sep|>',
        "<|close|>argument<|sep|>",
        {name: name for name in BY_TYPE},
        _ENTITIES,
    ),
    "cohere_xml": Style(
        '<cofl:value name="',
        '" type="{type}">',
        "</cofl:value>",
        {"string": "raw", "object": "dict", "array": "list", "": "json"},
        _ENTITIES | {"<": "&lt;", ">": "&gt;"},
        item=('<cofl:value type="{type}">', "</cofl:value>"),
    ),
    "minimax_m3_xml": Style(
        f"{_MINIMAX}<",
        ">",
        f"{_MINIMAX}</{{key}}>",
        barred=_MINIMAX,
        spaces_json=False,
        item=(f"{_MINIMAX}<item>", f"{_MINIMAX}</item>"),
    ),
    "gemma": Style(
        "",
        ":\t",
        "",
        quote='<|"|>',
        spaces_json=False,
        item=("", ""),
        brackets=("{", "}", "[", "]"),
        separator=",",
    ),
}

"""Holds PyYAML to the values of YAML 1.2, and to what JSON can say.

Its own rules are those of 1.1, in which `no` is false, `2024-01-01` a date and `1e3` a string.
The libraries for 1.2 round numbers, and the best kept of them reads many times slower.
"""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any, NoReturn

import yaml
from yaml import AliasEvent, MappingNode, MarkedYAMLError, ScalarNode, SequenceNode
from yaml.composer import Composer

from guided.errors import brief
from guided.util.json_text import exact_integer
from guided.util.text import TextError
from guided.util.work import tick

_TAG = "tag:yaml.org,2002:"
_STRING_TAGS = ("!", _TAG + "str")
_JSON_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "seq", "map")}
_NULLS = ("", "~", "null", "Null", "NULL")
_WORDS = {
    **dict.fromkeys(_NULLS),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# To YAML a no-break space, as pasted from a web page, is part of a word.
_PASTED_SPACE = re.compile(r"(?:^ *|:)\xa0", re.MULTILINE)
_NO_BREAK_SPACE = "YAML needs an ordinary space here, not U+00A0 NO-BREAK SPACE"
_MAX_DEPTH = 250  # A level takes three frames of Python's stack.
# Aliases share their values, but whatever walks the document visits each use.
_MAX_ALIASED_VALUES = 1_000_000


def parse_yaml(text: str) -> object:
    try:
        loader, documents = _Loader(text), []
        while loader.check_node():
            if not _is_null(node := loader.get_node()):
                documents.append(node)
        if len(documents) > 1:
            _refuse(documents[1], "a second document begins here, and a schema is only one")
        return loader.construct_document(documents[0]) if documents else None
    except MarkedYAMLError as error:
        offset = error.problem_mark.index if error.problem_mark else 0
        cause = " ".join(filter(None, [error.problem, error.context]))
        if text.startswith("\t", offset):
            cause = "YAML is indented with spaces, not tabs"
        elif text.startswith("```", offset):
            cause = "remove this Markdown code fence"
        elif type(error) is not MarkedYAMLError and (
            pasted := _PASTED_SPACE.search(text, 0, offset + 2)
        ):
            offset, cause = pasted.end() - 1, _NO_BREAK_SPACE
        raise TextError(text, offset, cause) from None
    except (yaml.YAMLError, UnicodeError):
        offset = next((n for n, c in enumerate(text) if not (c.isprintable() or c.isspace())), 0)
        raise TextError(text, offset, f"YAML allows no U+{ord(text[offset]):04X}") from None


def _refuse(place: Any, cause: str) -> NoReturn:
    raise MarkedYAMLError(problem=cause, problem_mark=place.start_mark)


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader), Composer):  # type: ignore[misc]
    """The parser in C, under the composer in Python, whose nodes can be checked as they come."""

    check_node, get_node = Composer.check_node, Composer.get_node

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.anchors: dict[str, object] = {}
        self._sizes: dict[object, int] = {}  # of the anchored nodes, with aliases spelt out
        self._written = self._aliased = self._depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        tick()
        event, before = self.peek_event(), self._written + self._aliased
        if isinstance(event, AliasEvent):
            if (node := super().compose_node(parent, index)) not in self._sizes:
                _refuse(event, f"the alias *{event.anchor} is inside its own value: use $ref")
            self._aliased += self._sizes[node]
            if self._aliased > _MAX_ALIASED_VALUES:
                _refuse(event, f"aliases expand to more than {_MAX_ALIASED_VALUES:,} values")
            return node
        if event.tag not in (None, *_STRING_TAGS, *_JSON_TAGS):
            _refuse(event, f"the tag {event.tag.replace(_TAG, '!!')} has no meaning in JSON")
        if self._depth > _MAX_DEPTH:
            _refuse(event, f"there are more than {_MAX_DEPTH} levels of nesting")
        self.anchors.pop(event.anchor, None)  # YAML 1.2 lets a name be used again.
        self._written, self._depth = self._written + 1, self._depth + 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor:
            self._sizes[node] = self._written + self._aliased - before
        if isinstance(node, MappingNode):
            node.value = _members(node)
        elif isinstance(node, ScalarNode) and event.tag:
            node.style = '"' if event.tag in _STRING_TAGS else None
        return node

    def construct_scalar(self, node: Any) -> object:
        text = node.value
        if node.style or text in _WORDS:
            return text if node.style else _WORDS[text]
        if re.fullmatch(r"[-+]?0[0-9]+", text):
            _refuse(node, f"{text} could be octal, decimal or text: quote it, or drop the zero")
        if re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", text):
            _refuse(node, f"{text} is not a JSON number")
        if re.fullmatch(r"0x[0-9a-fA-F]+|0o[0-7]+", text):
            return int(text, 0)
        if not _NUMBER.fullmatch(text):
            return text
        try:
            return exact_integer(text) if text.lstrip("+-").isdigit() else Decimal(text)
        except ArithmeticError:
            _refuse(node, "the exponent of this number is too large")


def _is_null(node: Any) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.value in _NULLS


def _members(mapping: Any) -> list[tuple[ScalarNode, Any]]:
    """JSON's keys are strings, so `200:` and `null:` mean their text."""
    members: dict[str, Any] = {}
    written = set()
    for key, value in mapping.value:
        if not isinstance(key, ScalarNode):
            _refuse(key, "a key must be a string")
        # Either slip would turn a keyword into an unknown one, which nothing enforces.
        if not key.style and _PASTED_SPACE.search(key.value):
            _refuse(key, _NO_BREAK_SPACE)
        if not key.style and mapping.flow_style and ":" in key.value:
            _refuse(key, f"{key.value!r} is read as one key: put a space after ':', or quote it")
        if key.value in written:
            _refuse(key, f"the key {brief(key.value)} appears twice")
        written.add(key.value)
        if key.style or key.value != "<<":
            members[key.value] = value
            continue
        for merged in value.value if isinstance(value, SequenceNode) else [value]:
            if not isinstance(merged, MappingNode):
                _refuse(merged, "only mappings can be merged with <<")
            members |= {k.value: v for k, v in merged.value if k.value not in members}
    # A null keyword counts as absent, which would turn "only null" into "anything".
    if written - {"title", "description"} == {"type"} and _is_null(members["type"]):
        _refuse(members["type"], 'this `type` is not a name: write "null" in quotes')
    return [(ScalarNode(_TAG + "str", name, style='"'), value) for name, value in members.items()]

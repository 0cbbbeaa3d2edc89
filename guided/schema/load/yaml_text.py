"""Reads YAML as JSON data, by the rules of YAML 1.2.

PyYAML only splits the text into events. Its own loaders follow YAML 1.1, in which `no` is false,
`2024-01-01` a date and `1e3` a string, and they round numbers and let a repeated key win.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from guided.errors import ConstraintError
from guided.util.json_text import exact_integer
from guided.util.text import TextError
from guided.util.work import tick

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9]+")
_OTHER_BASE = re.compile(r"0x[0-9a-fA-F]+|0o[0-7]+")
_FRACTION = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
# To YAML a no-break space, as pasted from a web page, is part of a word.
_PASTED_SPACE = re.compile(r"(?:^ *|:)\xa0", re.MULTILINE)
_NO_BREAK_SPACE = "YAML needs an ordinary space here, not U+00A0 NO-BREAK SPACE"
_STANDARD_TAG = "tag:yaml.org,2002:"
_STRING_TAGS = ("!", _STANDARD_TAG + "str")
_JSON_TAGS = {_STANDARD_TAG + name for name in ("null", "bool", "int", "float", "seq", "map")}
_MAX_DEPTH = 500
# Aliases share their values, but whatever walks the document visits each use.
_MAX_ALIASED_VALUES = 1_000_000


def parse_yaml(text: str) -> object:
    try:
        import yaml
    except ImportError:
        raise ConstraintError(
            "the text is not JSON, and reading it as YAML needs PyYAML: `pip install pyyaml`"
        ) from None
    builder = _Builder()
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            try:
                builder.add(type(event).__name__, event)
            except ValueError as error:
                raise TextError(text, event.start_mark.index, str(error)) from None
    except yaml.MarkedYAMLError as error:
        offset = error.problem_mark.index if error.problem_mark else 0
        cause = " ".join(filter(None, [error.problem, error.context]))
        if text.startswith("\t", offset):
            cause = "YAML is indented with spaces, not tabs"
        elif text.startswith("```", offset):
            cause = "remove this Markdown code fence"
        elif pasted := _PASTED_SPACE.search(text, 0, offset + 2):
            offset, cause = pasted.end() - 1, _NO_BREAK_SPACE
        raise TextError(text, offset, cause) from None
    except (yaml.YAMLError, UnicodeError):
        offset = next((n for n, c in enumerate(text) if not (c.isprintable() or c.isspace())), 0)
        raise TextError(text, offset, f"YAML allows no U+{ord(text[offset]):04X}") from None
    return builder.document


@dataclass
class _Container:
    value: Any
    anchor: str | None
    is_flow: bool
    size: int = 1  # in values, with aliases spelt out
    key: str | None = None
    is_merging: bool = False
    written: set[str] = field(default_factory=set)


class _Builder:
    def __init__(self) -> None:
        self.document: object = None
        self._open: list[_Container] = []
        self._anchors: dict[str, tuple[object, int]] = {}
        self._aliased_values = 0

    def add(self, kind: str, event: Any) -> None:
        tick()
        tag = getattr(event, "tag", None)
        if tag is not None and tag not in _STRING_TAGS and tag not in _JSON_TAGS:
            raise ValueError(f"the tag {tag.replace(_STANDARD_TAG, '!!')} has no meaning in JSON")
        top = self._open[-1] if self._open else None
        if kind in ("MappingEndEvent", "SequenceEndEvent"):
            done = self._open.pop()
            # A null keyword counts as absent, which would turn "only null" into "anything".
            if done.written - {"title", "description"} == {"type"} and done.value["type"] is None:
                raise ValueError('the `type` before this is not a name: write "null" in quotes')
            self._store(done.value, done.size, done.anchor)
        elif top and isinstance(top.value, dict) and top.key is None:
            self._add_key(top, kind, event)
        elif kind == "AliasEvent":
            self._store(*self._alias(event.anchor), None)
        elif kind == "ScalarEvent":
            is_string = tag in _STRING_TAGS or (tag is None and event.style)
            self._store(event.value if is_string else _plain(event.value), 1, event.anchor)
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            if len(self._open) >= _MAX_DEPTH:
                raise ValueError(f"there are more than {_MAX_DEPTH} levels of nesting")
            self._anchors.pop(event.anchor, None)
            empty: object = {} if kind == "MappingStartEvent" else []
            self._open.append(_Container(empty, event.anchor, bool(event.flow_style)))

    def _add_key(self, mapping: _Container, kind: str, event: Any) -> None:
        # JSON's keys are strings, so `200:` and `null:` mean their text.
        key = self._alias(event.anchor)[0] if kind == "AliasEvent" else getattr(event, "value", 0)
        if not isinstance(key, str):
            raise ValueError("a key must be a string")
        # Either slip would turn a keyword into an unknown one, which nothing enforces.
        if kind == "ScalarEvent" and not event.style:
            if _PASTED_SPACE.search(key):
                raise ValueError(_NO_BREAK_SPACE)
            if mapping.is_flow and ":" in key:
                raise ValueError(f"{key!r} is read as one key: put a space after ':', or quote it")
        if key in mapping.written:
            raise ValueError(f"the key {key!r} appears twice")
        mapping.written.add(key)
        mapping.key = key
        mapping.is_merging = kind == "ScalarEvent" and key == "<<" and not event.style
        if kind == "ScalarEvent" and event.anchor:
            self._anchors[event.anchor] = key, 1

    def _alias(self, name: str) -> tuple[object, int]:
        if name not in self._anchors:
            if any(container.anchor == name for container in self._open):
                raise ValueError(f"the alias *{name} is inside its own value: use $ref to recurse")
            raise ValueError(f"the alias *{name} has no anchor before it")
        self._aliased_values += self._anchors[name][1]
        if self._aliased_values > _MAX_ALIASED_VALUES:
            raise ValueError(f"aliases expand to more than {_MAX_ALIASED_VALUES:,} values")
        return self._anchors[name]

    def _store(self, value: object, size: int, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = value, size
        if not self._open:
            if self.document is None:
                self.document = value
            elif value is not None:
                raise ValueError("a second document ends here, and a schema is only one")
            return
        top = self._open[-1]
        top.size += size
        if isinstance(top.value, list):
            top.value.append(value)
        elif top.is_merging:
            for merged in value if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise ValueError("only mappings can be merged with <<")
                top.value.update({key: merged[key] for key in merged if key not in top.value})
        else:
            top.value[top.key] = value
        top.key = None


def _plain(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if _LEADING_ZERO.fullmatch(text):
        raise ValueError(f"{text} could be octal, decimal or text: quote it, or drop the zero")
    if _INTEGER.fullmatch(text):
        return exact_integer(text)
    if _OTHER_BASE.fullmatch(text):
        return int(text, 0)
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is not a JSON number")
    try:
        return Decimal(text) if _FRACTION.fullmatch(text) else text
    except ArithmeticError:
        raise ValueError("the exponent of this number is too large") from None

"""Reads YAML 1.2 with ruamel.yaml, and holds it to what JSON can say, with exact numbers."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, NoReturn

from ruamel.yaml import YAML, AliasEvent, MappingNode, ScalarNode
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.parser import ParserError
from ruamel.yaml.reader import Reader, ReaderError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scanner import ScannerError

from guided.errors import brief
from guided.util.json_text import exact_integer
from guided.util.text import TextError
from guided.util.work import tick

_TAG = "tag:yaml.org,2002:"
_STRING_TAGS = ("!", _TAG + "str")
_JSON_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map")}
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_INNER_BLANKS = re.compile(r"(?<=[^ \t\r\n\\])[ \t]+")
# To YAML a no-break space, as pasted from a web page, is part of a word.
_PASTED_SPACE = re.compile(r"(?:^ *|:)\xa0", re.MULTILINE)
_NO_BREAK_SPACE = "YAML needs an ordinary space here, not U+00A0 NO-BREAK SPACE"
_MAX_DEPTH = 250  # A level takes three frames of Python's stack.
# Aliases share their values, but whatever walks the document visits each use.
_MAX_ALIASED_VALUES = 1_000_000


def parse_yaml(text: str) -> object:
    # The parser in C is older than YAML 1.2, and deep nesting overflows its stack.
    yaml: Any = YAML(typ="safe", pure=True)
    yaml.Reader, yaml.Resolver, yaml.Composer = _Reader, _Resolver, _Composer
    yaml.max_depth = _MAX_DEPTH
    try:
        nodes = [node for node in yaml.compose_all(text) if node.tag != _TAG + "null"]
        if len(nodes) > 1:
            _refuse(nodes[1], "a second document begins here, and a schema is only one")
        return _Constructor().construct_document(nodes[0]) if nodes else None
    except MarkedYAMLError as error:
        offset = error.problem_mark.index if error.problem_mark else 0
        cause = " ".join(filter(None, [error.problem, error.context]))
        if isinstance(error, MaxDepthExceededError):
            cause = f"there are more than {_MAX_DEPTH} levels of nesting"
        elif text.startswith("\t", offset):
            cause = "YAML is indented with spaces, not tabs"
        elif text.startswith("```", offset):
            cause = "remove this Markdown code fence"
        elif isinstance(error, (ScannerError, ParserError)) and (
            pasted := _PASTED_SPACE.search(text, 0, offset + 2)
        ):
            offset, cause = pasted.end() - 1, _NO_BREAK_SPACE
        raise TextError(text, offset, cause) from None
    except ReaderError as error:
        raise TextError(text, error.position, f"YAML allows no U+{error.character:04X}") from None
    except (AssertionError, OverflowError, ValueError) as error:  # as for `%YAML 1.3`
        raise TextError(text, yaml.composer.offset, f"what follows is faulty: {error}") from None


def _refuse(place: Any, cause: str) -> NoReturn:
    raise MarkedYAMLError(problem=cause, problem_mark=place.start_mark)


class _Reader(Reader):
    """YAML allows tabs after a line's indent. The scanner does not, so it sees them as spaces."""

    @cached_property
    def _spaced(self) -> str:
        return _INNER_BLANKS.sub(lambda blanks: " " * len(blanks[0]), self.buffer)

    def peek(self, index: int = 0) -> str:
        return self._spaced[self.pointer + index]


class _Resolver(VersionedResolver):
    processing_version = (1, 2)  # whatever a %YAML line says


class _Composer(Composer):
    """Checks each node as it is read, before anything is built of it."""

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._sizes: dict[object, int] = {}  # of the anchored nodes, with aliases spelt out
        self._written = self._aliased = self.offset = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        tick()
        event, before = self.parser.peek_event(), self._written + self._aliased
        self.offset = event.start_mark.index
        if (tag := getattr(event, "tag", None)) not in (None, "!", *_JSON_TAGS):
            _refuse(event, f"the tag {str(tag).replace(_TAG, '!!')} has no meaning in JSON")
        node = super().compose_node(parent, index)
        if isinstance(event, AliasEvent):
            if node not in self._sizes:
                _refuse(event, f"the alias *{event.anchor} is inside its own value: use $ref")
            self._aliased += self._sizes[node]
            if self._aliased > _MAX_ALIASED_VALUES:
                _refuse(event, f"aliases expand to more than {_MAX_ALIASED_VALUES:,} values")
            return node
        self._written += 1
        if event.anchor:
            self._sizes[node] = self._written + self._aliased - before
        if isinstance(node, MappingNode):
            _check_keys(node)
        elif isinstance(node, ScalarNode):
            if node.style == '"':  # The library leaves an escaped surrogate pair in two halves.
                node.value = json.loads(json.dumps(node.value))
            if tag in _STRING_TAGS:
                node.tag = _TAG + "str"
            elif (tag or not node.style) and _NUMBER.fullmatch(node.value):  # It misses `.5e3`.
                node.tag = _TAG + "float"
            elif tag:
                node.tag = self.resolver.resolve(ScalarNode, node.value, (True, False))
        return node


def _check_keys(mapping: Any) -> None:
    """JSON's keys are strings, so `200:` and `null:` mean their text."""
    values = {}
    for number, (key, value) in enumerate(mapping.value):
        if not isinstance(key, ScalarNode):
            _refuse(key, "a key must be a string")
        # Either slip would turn a keyword into an unknown one, which nothing enforces.
        if not key.style and _PASTED_SPACE.search(key.value):
            _refuse(key, _NO_BREAK_SPACE)
        if not key.style and mapping.flow_style and ":" in key.value:
            _refuse(key, f"{key.value!r} is read as one key: put a space after ':', or quote it")
        if key.value in values:  # The library lets it pass beside a merge.
            _refuse(key, f"the key {brief(key.value)} appears twice")
        values[key.value] = value
        if key.tag not in (_TAG + "str", _TAG + "merge"):
            mapping.value[number] = ScalarNode(_TAG + "str", key.value, key.start_mark, None), value
    # A null keyword counts as absent, which would turn "only null" into "anything".
    if values.keys() - {"title", "description"} == {"type"} and values["type"].tag == _TAG + "null":
        _refuse(values["type"], 'this `type` is not a name: write "null" in quotes')


def _number(_: object, node: Any) -> object:
    """The library rounds, and takes `1_0` and `0b1` for numbers, which YAML 1.2 does not."""
    text = node.value
    if re.fullmatch(r"[-+]?0[0-9]+", text):
        _refuse(node, f"{text} could be octal, decimal or text: quote it, or drop the zero")
    if text.lower().endswith((".inf", ".nan")):
        _refuse(node, f"{text} is not a JSON number")
    if re.fullmatch(r"0x[0-9a-fA-F]+|0o[0-7]+", text):
        return int(text, 0)
    if not _NUMBER.fullmatch(text):
        return text
    try:
        return exact_integer(text) if text.lstrip("+-").isdigit() else Decimal(text)
    except ArithmeticError:
        _refuse(node, "the exponent of this number is too large")


class _Constructor(SafeConstructor):
    """What has no constructor here, such as a date, stays text."""

    yaml_constructors: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        **{tag: SafeConstructor.yaml_constructors[tag] for tag in _JSON_TAGS},
        _TAG + "int": _number,
        _TAG + "float": _number,
    }

"""The `StructuralTag` constraint."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial

from guided import limits
from guided.constraint import Composite
from guided.errors import ConstraintError, brief
from guided.fsm.language import END, ParserState
from guided.schema.read.keywords import KeyOptions, PropertyOrder
from guided.tags.reader import read_structural_tag
from guided.util.json_text import parse_json
from guided.util.snapshots import Snapshot
from guided.util.text import BYTE_ORDER_MARK, TextError, decode
from guided.util.work import COMPILE, metered


class StructuralTag(Composite):
    """Text and tool calls, as a structural tag lays them out.

    `tag` is a dict, JSON text or a Pydantic object: `{"type": "structural_tag", "format": ...}`,
    the format by itself, or the older form with `structures` and `triggers`. An unknown
    format, style or field raises `UnsupportedTagError`. `undeclared_keys` and
    `property_order` apply to each schema in it, as in `JsonSchema`.
    """

    @metered(COMPILE)
    def __init__(
        self,
        tag: object,
        *,
        undeclared_keys: bool = False,
        property_order: PropertyOrder = "required",
    ) -> None:
        self._options = KeyOptions(undeclared_keys, property_order)
        self.tag = tag
        document = _parsed(tag)
        self._source = Snapshot(document, "the structural tag")
        super().__init__([read_structural_tag(document, self._options)])

    def start(self, then: ParserState = END) -> ParserState:
        return self.parts[0].start(then)

    def __repr__(self) -> str:
        return f"StructuralTag({brief(self.tag)})"

    def __reduce__(self) -> tuple[object, tuple[object]]:
        tag = self.tag if isinstance(self.tag, (str, bytes)) else self._source
        return partial(type(self), **asdict(self._options)), (tag,)


def _parsed(tag: object) -> object:
    if not isinstance(tag, (str, bytes, bytearray)):
        return tag
    limits.check_source_size(len(tag), "the structural tag")
    try:
        text = tag if isinstance(tag, str) else decode(bytes(tag))
        return parse_json(text.removeprefix(BYTE_ORDER_MARK))
    except TextError as error:
        message = f"the structural tag is not valid JSON: {error}"
        raise ConstraintError(message).wrapping(error) from None

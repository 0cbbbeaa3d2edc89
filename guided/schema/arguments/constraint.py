"""A schema in a structural tag: in any style, and with texts that its strings must avoid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from guided.constraint import Note
from guided.errors import ConstraintError
from guided.fsm.language import END, ParserState
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.constants import constant_schema
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import Objects, Schema, all_of
from guided.schema.arguments.narrowing import Narrowing, StyleNarrowing
from guided.schema.arguments.states import Layout
from guided.schema.arguments.styles import STYLES
from guided.schema.constraint import JsonSchema
from guided.util.json_text import parse_json
from guided.util.work import COMPILE, metered


class Arguments(JsonSchema):
    """A value that is valid under `schema`. If that may be an object, a style writes only those."""

    @metered(COMPILE)
    def __init__(self, schema: object, style: str, excludes: Sequence[str], **options: Any) -> None:
        self._settings = style, tuple(excludes)
        self._layout: Layout | None = None
        self._narrowings: list[Narrowing] = []
        super().__init__(schema, **options)
        if excludes:
            self._narrowings.append(narrowing := Narrowing(excludes, self._notes))
            self._root = narrowing.of(self._root)
            if not is_inhabited(self._root):
                raise ConstraintError("every value that satisfies the schema has an excluded text")
        if style != "json":
            self._apply_style(style, excludes)

    def _apply_style(self, name: str, excludes: Sequence[str]) -> None:
        style = STYLES[name]
        self._narrowings.append(narrowing := StyleNarrowing(style, excludes, self._notes))
        objects = [each for each in written_shapes(self._root) if isinstance(each, Objects)]
        self._has_members = bool(objects)
        if objects:
            self._root = Schema(tuple(map(narrowing.members, objects)))
        else:
            self._root = narrowing.of(self._root)
        if not is_inhabited(self._root):
            losses = "".join(f"; {note.message}" for note in self._notes.all()[-2:])
            raise ConstraintError(
                "no object that satisfies the schema can be written as parameters, whose names "
                f"cannot hold {style.key_end!r} and whose strings cannot hold {style.string_end!r}"
                + losses
            )
        self._layout = Layout(style, self.whitespace, self._punctuation)
        self.may_take_whole_tokens = True

    def content(self) -> object:
        content = super().content()
        return content and (content, self._settings)

    @property
    def notes(self) -> tuple[Note, ...]:
        for narrowing in self._narrowings:
            metered(COMPILE)(narrowing.survey)()
        return super().notes

    def admits(self, members: Mapping[str, str], each_alone: bool = False) -> bool:
        """Whether these JSON texts are valid arguments, or with `each_alone` could be some."""
        values = {key: parse_json(text) for key, text in members.items()}
        if not each_alone:
            return _holds(self._root, values)
        objects = [each for each in written_shapes(self._root) if isinstance(each, Objects)]
        return all(any(_holds(o.value(key), v) for o in objects) for key, v in values.items())

    def start(self, then: ParserState = END) -> ParserState:
        if self._layout is None:
            return super().start(then)
        return self._layout.whole(self._root, self._has_members, then)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        # A bare string has no escapes to fall back on.
        return self._layout is None and super().always_finishes_with(single_bytes)


def _holds(schema: Schema, value: object) -> bool:
    return is_inhabited(all_of(schema, constant_schema([value], None, "const")))

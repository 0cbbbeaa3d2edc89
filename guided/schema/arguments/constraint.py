"""A schema in a structural tag: in any style, and with texts that its strings must avoid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from guided.constraint import Note
from guided.errors import ConstraintError
from guided.fsm.language import END, ParserState
from guided.fsm.language.threads import feed
from guided.regex.derivatives import matches
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import Objects, Schema
from guided.schema.algebra.object_plan import Member, ObjectPlan, Progress, plan_of
from guided.schema.arguments.narrowing import Narrowing, StyleNarrowing
from guided.schema.arguments.states import Layout
from guided.schema.arguments.styles import STYLES, Style
from guided.schema.constraint import JsonSchema
from guided.schema.json.values import Value
from guided.util.work import COMPILE, metered


class Arguments(JsonSchema):
    """A value that is valid under `schema`. If that may be an object, a style writes only those."""

    @metered(COMPILE)
    def __init__(
        self, schema: object, style: Style | str, excludes: Sequence[str], **options: Any
    ) -> None:
        """`style` may be "json", or a name in `STYLES`."""
        self._settings = str(style), tuple(excludes)
        self._layout: Layout | None = None
        self.has_style = style != "json"
        self._narrowings: list[Narrowing] = []
        super().__init__(schema, **options)
        if excludes:
            self._narrowings.append(narrowing := Narrowing(excludes, self._notes))
            self._root = narrowing.of(self._root)
            if not is_inhabited(self._root):
                raise ConstraintError("every value that satisfies the schema has an excluded text")
        if self.has_style:
            self._apply_style(STYLES[style] if isinstance(style, str) else style, excludes)

    def _apply_style(self, style: Style, excludes: Sequence[str]) -> None:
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

    def plans(self) -> list[ObjectPlan]:
        """One for each kind of object that the arguments may be."""
        return [plan_of(each) for each in written_shapes(self._root) if isinstance(each, Objects)]

    @staticmethod
    def members(plan: ObjectPlan, progress: Progress, key: str) -> list[Member]:
        """The ways in which `key` may come next."""
        if (number := plan.numbers.get(key)) is None:
            kinds = [each for each in plan.key_classes if matches(each.term, key)]
            return [
                way for each in kinds for way in plan.other_members(progress, each, is_inhabited)
            ]
        may_come = any(keys >> number & 1 for keys in plan.next_keys(progress))
        return plan.named_members(progress, number, is_inhabited) if may_come else []

    def allows(self, schema: Schema, text: str) -> bool:
        """Whether a member with this schema may have the value of a JSON text."""
        return feed(Value([], schema, END, self._punctuation, 1).expand(), text.encode())[1]

    def start(self, then: ParserState = END) -> ParserState:
        if self._layout is None:
            return super().start(then)
        return self._layout.whole(self._root, self._has_members, then)

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        # A bare string has no escapes to fall back on.
        return self._layout is None and super().always_finishes_with(single_bytes)

"""An object written as Qwen writes a tool's arguments: `<parameter=key>value</parameter>`."""

from __future__ import annotations

import re
from typing import Any

from guided.errors import ConstraintError
from guided.fsm.language import END, ParserState, Union
from guided.regex import terms
from guided.regex.lowering import pattern_term
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.conditions import keys_of
from guided.schema.algebra.emptiness import has_value
from guided.schema.algebra.ir import NEVER, Constants, Objects, Schema, Strings, keyword_schema
from guided.schema.algebra.normal_form import shapes_of
from guided.schema.algebra.object_plan import plan_of
from guided.schema.algebra.operations import intersect
from guided.schema.constraint import JsonSchema
from guided.schema.xml.states import CLOSE, RAW_TEXT, BetweenParameters, Layout, ParameterList
from guided.util.work import COMPILE, metered

_DEFAULT_GAP = r"[ \t\n\r]{0,16}"
_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
_VISIBLE_ASCII = r"[!-;=?-~]+"  # without angle brackets
_SURROGATE = re.compile("[\ud800-\udfff]")


class NoObjects(ConstraintError):
    """The schema is that of some other value, which has no parameters."""


class XmlParameters(JsonSchema):
    """The members of an object that is valid under `schema`. Strings are bare, the rest JSON."""

    @metered(COMPILE)
    def __init__(self, schema: object, **options: Any) -> None:
        super().__init__(schema, **options)
        gap = pattern_term(_DEFAULT_GAP if self.whitespace is None else self.whitespace)
        self._layout = Layout(gap, self._punctuation)
        shapes = [each for each in written_shapes(self._root) if isinstance(each, Objects)]
        if not shapes:
            raise NoObjects("the schema allows no object")
        writable = [self._writable(shape) for shape in shapes]
        self._plans = [plan_of(shape) for shape in writable if has_value(shape)]
        if not self._plans:
            raise ConstraintError(
                "no object that satisfies the schema can be written as parameters, whose names "
                f"cannot hold '>' and whose strings cannot hold {CLOSE!r}"
            )

    def _writable(self, shape: Objects) -> Objects:
        """Narrowed before it is planned, so that no key is offered that cannot get a value."""
        _refuse_surrogates(shape)
        value = keyword_schema(Strings(RAW_TEXT))
        conditional = [key for choice in shape.choices for key in keys_of(choice)]
        named = dict.fromkeys([*shape.properties, *shape.required, *conditional], value)
        for key in named:
            if ">" in key or _SURROGATE.search(key):
                named[key] = NEVER
                self._notes.add(None, "properties", f"narrowed: {key!r} cannot name a parameter")
        names = pattern_term(_VISIBLE_ASCII if shape.rules else _IDENTIFIER)
        narrowed = intersect(shape, Objects(value, named, ((terms.negation(names), NEVER),)))
        assert isinstance(narrowed, Objects)
        return narrowed

    def start(self, then: ParserState = END) -> ParserState:
        lists = [ParameterList(plan, self._layout, then) for plan in self._plans]
        return Union([BetweenParameters(each, each.plan.start, None) for each in lists])

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return False  # a bare string has no escapes to fall back on


def _refuse_surrogates(shape: Objects) -> None:
    values: list[Schema] = [shape.rest, *shape.properties.values()]
    values += [schema for _, schema in shape.rules] + [each.schema for each in shape.exists_keys]
    values += [v for choice in shape.choices for each in choice for v in each.properties.values()]
    for kind in (kind for value in values for kind in shapes_of(value)):
        for text in kind.values if isinstance(kind, Constants) else ():
            if isinstance(text, str) and _SURROGATE.search(text):
                raise ConstraintError(f"{text!r} holds a lone surrogate, which UTF-8 cannot spell")

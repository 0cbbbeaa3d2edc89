"""The formats that hold a schema, a pattern or a grammar."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from guided.constraint import Constraint, Note
from guided.fsm.language import END, ParserState
from guided.grammar.constraint import Grammar, Syntax
from guided.regex.constraint import Regex
from guided.schema.constraint import JsonSchema
from guided.schema.pointers import pointer
from guided.schema.read.keywords import KeyOptions
from guided.schema.xml.constraint import NoObjects, XmlParameters
from guided.tags.fields import Field, Members

_STYLES = {"json": JsonSchema, "qwen_xml": XmlParameters}
# Far longer runs of white space are slow to check, and of no use to a model.
_MOST_BLANKS = 1024
_SYNTAXES: dict[str, Syntax] = {"ebnf": "gbnf", "lark": "lark"}


class Located(Constraint):
    """A constraint whose notes point into the tag that holds it."""

    def __init__(self, inner: Constraint, source: Field) -> None:
        self.inner = inner
        self.footprint = inner.footprint
        self._place = source.place

    def content(self) -> object:
        return self.inner.digest and (self.inner.digest, self._place)

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(note._replace(pointer=self._within(note.pointer)) for note in self.inner.notes)

    def _within(self, inner: str) -> str:
        # A grammar's notes give a line or a rule, which cannot extend a JSON pointer.
        return pointer(self._place) + (inner[1:] if inner.startswith("#") else f" ({inner})")

    def start(self, then: ParserState = END) -> ParserState:
        return self.inner.start(then)

    def required_tokens(self) -> Iterable[int | str]:
        return self.inner.required_tokens()

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return self.inner.always_finishes_with(single_bytes)


def read_json_schema(members: Members, options: KeyOptions) -> Constraint:
    style = members.take("style", "json")
    if style.text() not in _STYLES:
        raise style.unsupported(
            f"the style {style.shown()} is not supported, only {' and '.join(_STYLES)}"
        )
    excludes = members.take("excludes", ())
    if excludes.items():
        raise excludes.unsupported("'excludes' is not supported within a schema's strings")
    is_any_order = members.take("any_order", False).flag()
    return schema_constraint(
        members.take("json_schema"),
        replace(options, property_order="any") if is_any_order else options,
        style.text(),
        members.take("max_whitespace_cnt", None).limit(),
    )


def read_qwen_xml_parameter(members: Members, options: KeyOptions) -> Constraint:
    return schema_constraint(members.take("json_schema"), options, "qwen_xml")


def schema_constraint(
    schema: Field, options: KeyOptions, style: str = "json", most_blanks: int | None = None
) -> Constraint:
    gap = None if most_blanks is None else rf"[ \t\n\r]{{0,{min(most_blanks, _MOST_BLANKS)}}}"
    with schema.blamed():
        try:
            constraint = _STYLES[style](
                schema.value,
                whitespace=gap,
                undeclared_keys=options.undeclared_keys,
                property_order=options.property_order,
            )
            return Located(constraint, schema)
        except NoObjects:
            pass
    raise schema.unsupported(f"the style {style!r} is supported only for the schema of an object")


def read_regex(members: Members) -> Constraint:
    field = members.take("pattern")
    pattern = field.text()
    with field.blamed():
        Regex(pattern)  # as it is written, so that an error has the right offset
        return Regex("(?s)" + pattern)  # in this format a dot matches a line feed too


def read_grammar(members: Members) -> Constraint:
    syntax = members.take("syntax", "ebnf")
    if syntax.text() not in _SYNTAXES:
        raise syntax.unsupported(
            f"the syntax {syntax.shown()} is not supported, only {' and '.join(_SYNTAXES)}"
        )
    field = members.take("grammar")
    text = field.text()
    with field.blamed():
        return Located(Grammar(text, _SYNTAXES[syntax.text()]), field)

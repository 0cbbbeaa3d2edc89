"""The formats that hold a schema, a pattern or a grammar."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import asdict

from guided import limits
from guided.constraint import Constraint, Note
from guided.fsm.language import END, ParserState
from guided.grammar.constraint import Grammar, ServedGrammar
from guided.regex.constraint import XGrammarRegex
from guided.schema.arguments.constraint import Arguments
from guided.schema.arguments.styles import STYLES
from guided.schema.pointers import pointer
from guided.schema.read.keywords import KeyOptions
from guided.tags.fields import Field, Members
from guided.tags.triggers import watched
from guided.util.snapshots import canonical

# Far longer runs of white space are slow to check, and of no use to a model.
_MOST_BLANKS = 1024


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


class Leaves:
    """Reads those of one tag."""

    def __init__(self, options: KeyOptions) -> None:
        self._options = options
        self._known: dict[Hashable, Constraint] = {}  # Harmony has each tool three times.

    def json_schema(self, members: Members) -> Constraint:
        style = members.take("style", "json")
        if style.text() not in ("json", *STYLES):
            raise style.unsupported(
                f"the style {style.shown()} is not supported, only json, {', '.join(STYLES)}"
            )
        excludes = members.take("excludes", ())
        return self.arguments(
            members.take("json_schema"),
            style.text(),
            members.take("any_order", False).flag(),
            members.take("max_whitespace_cnt", None).limit(),
            tuple(watched(excludes.texts(), excludes)),
        )

    def qwen_xml_parameter(self, members: Members) -> Constraint:
        return self.arguments(members.take("json_schema"), "qwen_xml")

    def arguments(
        self,
        schema: Field,
        style: str = "json",
        is_any_order: bool = False,
        most_blanks: int | None = None,
        excludes: tuple[str, ...] = (),
    ) -> Constraint:
        gap = None if most_blanks is None else rf"[ \t\n\r]{{0,{min(most_blanks, _MOST_BLANKS)}}}"
        content = canonical(schema.value, limits.current.source_size) or id(schema.value)
        key = (content, style, is_any_order, gap, excludes)
        if key not in self._known:
            with schema.blamed():
                self._known[key] = Arguments(
                    {} if schema.value is None else schema.value,  # SGLang's, for no parameters
                    style,
                    excludes,
                    whitespace=gap,
                    undeclared_keys=self._options.undeclared_keys,
                    property_order="any" if is_any_order else self._options.property_order,
                )
        return Located(self._known[key], schema)

    def grammar(self, members: Members) -> Constraint:
        syntax = members.take("syntax", "ebnf")
        if syntax.text() not in ("ebnf", "lark"):
            problem = f"the syntax {syntax.shown()} is not supported, only ebnf and lark"
            raise syntax.unsupported(problem)
        field = members.take("grammar")
        text = field.text()
        with field.blamed():
            if syntax.text() == "ebnf":
                return Located(Grammar(text, "gbnf"), field)
            return Located(ServedGrammar(text, **asdict(self._options)), field)

    def regex(self, members: Members) -> Constraint:
        field = members.take("pattern")
        if (pattern := field.text()) not in self._known:
            with field.blamed():
                self._known[pattern] = XGrammarRegex(pattern)
        return self._known[pattern]

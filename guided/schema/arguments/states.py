"""Parser states before a value and within an array, in any style."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import product

from guided.composition.text import shared_marker
from guided.fsm.language import Edges, ParserState
from guided.fsm.language.measures import DistanceEdges, HasDistance
from guided.fsm.language.states import Before, Fixed, Union
from guided.fsm.language.words import word_lexers
from guided.regex import liveness, terms
from guided.regex.encodings import UTF8
from guided.regex.kinds import ANY_TEXT, Term
from guided.regex.lexers import before_text, text_lexer
from guided.schema.algebra import array_plan
from guided.schema.algebra.closing import written_shapes
from guided.schema.algebra.emptiness import is_inhabited
from guided.schema.algebra.ir import (
    ALL_NUMBERS,
    Arrays,
    Constants,
    Objects,
    Scalar,
    Schema,
    Shape,
    Strings,
)
from guided.schema.algebra.object_plan import plan_of
from guided.schema.arguments.members import BetweenMembers, MemberList
from guided.schema.arguments.narrowing import (
    StyleNarrowing,
    has_listed_items,
    is_json,
    without_texts,
)
from guided.schema.arguments.python_strings import SINGLE_QUOTED, single_quoted
from guided.schema.arguments.styles import PYTHON_CONTAINERS, PYTHON_WORDS, Style
from guided.schema.json.punctuation import Punctuation, gap_of
from guided.schema.json.values import Value
from guided.schema.numerals.sets import Numbers
from guided.schema.pointers import Notes

_DEFAULT_GAP = r"[ \t\n\r]{0,16}"
_TYPES = {Strings: "string", Arrays: "array", Objects: "object", str: "string", Decimal: "number"}


class Layout:
    """Writes values in `style`. `whitespace` is a pattern for the gaps between its parts."""

    def __init__(self, style: Style, whitespace: str | None, punctuation: Punctuation) -> None:
        self.style = style
        self._whitespace = _DEFAULT_GAP if whitespace is None else whitespace
        self._punctuation = punctuation
        # JSON can write whatever these cannot, so what they narrow needs no note.
        self._python_containers = [
            (StyleNarrowing(each, (), Notes()), Layout(each, whitespace, punctuation))
            for each in (PYTHON_CONTAINERS if style.is_python and style.item is None else ())
        ]

    def text(self, text: str, then: ParserState) -> ParserState:
        """A special token may stand for its name, and a gap for a tab."""
        for number, piece in enumerate(reversed(text.split("\t"))):
            then = before_text(gap_of(self._whitespace), then) if number else then
            then = shared_marker(piece).start(then) if piece else then
        return then

    def value(self, schema: Schema, head: str, closing: str, then: ParserState) -> ParserState:
        return _Lazy(partial(self._ways, schema, head, self.text(closing, then)))

    def whole(self, schema: Schema, has_members: bool, then: ParserState) -> ParserState:
        """The arguments themselves, which nothing announces."""
        shapes = written_shapes(schema)
        if has_members:
            return Union([self._object(each, then) for each in shapes if isinstance(each, Objects)])
        return Union(list(self._ways(schema, "", then, is_whole=True)))

    def _ways(
        self, schema: Schema, head: str, then: ParserState, is_whole: bool = False
    ) -> Iterator[ParserState]:
        style = self.style
        as_json: dict[str, list[Shape]] = {}
        ways: list[ParserState] = []
        is_json_first = False  # the first shape is the way out of a recursion, and must stay first
        for kind, shape in _by_type(schema):
            start: ParserState
            if (
                kind == "string"
                and isinstance(shape, (Strings, Constants))
                and not style.has_literals
            ):
                padding = "" if is_whole else style.padding
                inner = self._strings(shape, padding, self.text(style.quote, then))
                start = self.text(style.quote, inner)
            elif isinstance(shape, Objects) and not is_json(shape, style):
                start = self._object(shape, then)
            elif isinstance(shape, Arrays) and not is_json(shape, style):
                items = _BetweenItems(self, shape, array_plan.start(shape), None, then)
                start = self.text(style.brackets[2], items)
            else:
                is_typed = style.item is None and kind in style.types
                as_json.setdefault(style.types.get(kind if is_typed else "", ""), []).append(shape)
                is_json_first |= not ways
                continue
            ways.append(self.text(head.replace("{type}", style.types.get(kind, "")), start))
        yield from () if is_json_first else ways
        if "integer" in style.types and ALL_NUMBERS in as_json.get("number", ()):
            as_json[style.types["integer"]] = [Numbers(integral=True)]
        gap = "\t" if style.spaces_json and not is_whole else ""
        for name, shapes in as_json.items():
            rest = Schema(tuple(shapes))
            rest.written = rest.shapes
            after = self.text(gap, then)
            start = Value([], rest, after, self._punctuation, 1)
            if style.is_python:
                others = [way for each in shapes for way in self._in_python(each, after)]
                start = _Lazy(partial(iter, [start, *others]))
            yield self.text(head.replace("{type}", name) + gap, start)
        yield from ways if is_json_first else ()

    def _in_python(self, shape: Shape, then: ParserState) -> Iterator[ParserState]:
        """The spellings of a value that Python has, and JSON has not."""
        if isinstance(shape, Constants):
            texts = [single_quoted(each) for each in shape.values if isinstance(each, str)]
            texts += [PYTHON_WORDS[each.decode()] for each in shape.values if type(each) is bytes]
            words = word_lexers([each.encode() for each in texts])
            yield from [Before(words, False, then)] if texts else []
        elif isinstance(shape, Strings):
            lexer = text_lexer(shape.term, SINGLE_QUOTED, shape.least, shape.most)
            yield Fixed(((b"'", Before((lexer,), False, then)),))
        elif isinstance(shape, (Arrays, Objects)):
            whole = Schema((shape,))
            whole.written = whole.shapes
            for narrowing, layout in self._python_containers:
                if is_inhabited(narrowed := narrowing.of(whole)):
                    yield layout.value(narrowed, "", "", then)

    def _object(self, shape: Objects, then: ParserState) -> ParserState:
        members = MemberList(plan_of(shape), self, then)
        return self.text(self.style.brackets[0], BetweenMembers(members, members.plan.start, None))

    def _strings(self, shape: Strings | Constants, padding: str, then: ParserState) -> ParserState:
        """Each way to pad, with the strings that a parser would then give back unchanged."""
        if shape == Strings(without_texts((self.style.string_end,))):  # valid however it is padded
            padding = ""
        ways: list[ParserState] = []
        for before, after in product({padding: None, "": None}, repeat=2):
            first, last = ("" if each else padding for each in (before, after))
            if isinstance(shape, Constants):
                texts = [
                    (before + text + after).encode()
                    for text in map(str, shape.values)
                    if not (first and text.startswith(first)) and not (last and text.endswith(last))
                ]
                ways += [Before(word_lexers(texts), b"" in texts, then)] if texts else []
            elif liveness.fits(term := _without(shape.term, first, last), shape.least, shape.most):
                lexer = text_lexer(term, UTF8, shape.least, shape.most)
                end = Fixed(((after.encode(), then),)) if after else then
                string = Before((lexer,), term.nullable and shape.least == 0, end)
                ways.append(Fixed(((before.encode(), string),)) if before else string)
        return Union(ways)


def _without(term: Term, first: str, last: str) -> Term:
    """Less the texts that start with `first`, or end with `last`."""
    barred = [terms.sequence(terms.literal(first), ANY_TEXT)] if first else []
    barred += [terms.sequence(ANY_TEXT, terms.literal(last))] if last else []
    return terms.both(term, *map(terms.negation, barred))


def _by_type(schema: Schema) -> Iterator[tuple[str, Shape]]:
    for shape in written_shapes(schema):
        if not isinstance(shape, Constants):
            yield _TYPES.get(type(shape), "number"), shape
            continue
        groups: dict[str, list[Scalar]] = {}
        for value in shape.values:
            kind = _TYPES.get(type(value)) or ("null" if value == b"null" else "boolean")
            groups.setdefault(kind, []).append(value)
        yield from ((kind, Constants(values)) for kind, values in groups.items())


class _Lazy(HasDistance):
    """Before any of some ways to write a value, which may hold the same value again."""

    __slots__ = ("_find", "_ways")

    def __init__(self, find: Callable[[], Iterator[ParserState]]) -> None:
        self.edges = None
        self._find = find
        self._ways: list[ParserState] = []

    def find_edges(self) -> Edges:
        self._ways = self._ways or list(self._find())
        return Union(self._ways).expand()

    def distance_edges(self) -> DistanceEdges:
        self._ways = self._ways or list(self._find())
        return ((0, self._ways[0]),)


class _BetweenItems(HasDistance):
    """`seen` has the unique items so far, and is None before the first item."""

    __slots__ = ("layout", "progress", "seen", "shape", "then")

    def __init__(
        self,
        layout: Layout,
        shape: Arrays,
        progress: array_plan.Progress,
        seen: frozenset[Scalar] | None,
        then: ParserState,
    ) -> None:
        self.edges = None
        self.layout = layout
        self.shape = shape
        self.progress = progress
        self.seen = seen
        self.then = then

    @property
    def can_end(self) -> bool:  # type: ignore[override]
        return array_plan.can_close(self.shape, self.progress) and self._closing().can_end

    def find_edges(self) -> Edges:
        return Union(list(self._ways())).expand()

    def distance_edges(self) -> DistanceEdges:
        return ((0, next(self._ways())),)

    def _closing(self) -> ParserState:
        return self.layout.text("\t" + self.layout.style.brackets[3], self.then)

    def _ways(self) -> Iterator[ParserState]:
        layout, shape, style = self.layout, self.shape, self.layout.style
        assert style.item is not None
        if array_plan.can_close(shape, self.progress):
            yield self._closing()
        lead = f"\t{style.separator}\t" if style.separator and self.seen is not None else "\t"
        for schema, progress in array_plan.next_items(shape, self.progress, is_inhabited):
            for item, seen in self._unseen(schema):
                is_steady = (progress, seen) == (self.progress, self.seen)
                after = (
                    self if is_steady else _BetweenItems(layout, shape, progress, seen, self.then)
                )
                yield layout.text(lead, layout.value(item, *style.item, after))

    def _unseen(self, schema: Schema) -> Iterator[tuple[Schema, frozenset[Scalar]]]:
        seen = self.seen or frozenset()
        if self.shape.unique and has_listed_items(self.shape):
            for shape in written_shapes(schema):
                for value in shape.values if isinstance(shape, Constants) else ():
                    if value not in seen:
                        yield Schema((Constants([value]),)), seen | {value}
        elif not self.shape.unique or self.seen is None:
            yield schema, seen

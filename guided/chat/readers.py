"""A reader pairs a constraint with the way in which its text becomes a result."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Protocol, TypeVar

from guided.chat.followers import Follower, Following, follower
from guided.chat.partial_json import PartialJson
from guided.composition import Marker
from guided.composition.rest import Rest, accepts, may_begin
from guided.constraint import Constraint, Either, Sequence
from guided.errors import ConstraintError, InvalidOutputError, brief
from guided.schema.constraint import JsonSchema
from guided.schema.load.source import is_type

Result_co = TypeVar("Result_co", covariant=True)
Texts = tuple[str, ...]


class Gives(Protocol[Result_co]):
    """A constraint whose result is more than its text."""

    def parse(self, text: str) -> Result_co: ...


class Reader:
    """Gives the text as it is. Without a constraint, the output is free."""

    def __init__(self, constraint: Constraint | None) -> None:
        self.constraint = self.described = constraint

    def read(self, text: str) -> Any:
        """`text` is whole, and satisfies the constraint."""
        return text

    def follow(self) -> Follower:
        """Gives what is certain of the result while the text is still being written."""
        text = ""

        def add(piece: str) -> str:
            nonlocal text
            text += piece
            return text

        return add

    def own_text(self, text: str) -> str:
        """The part of a text, whole or not, that is not there only for the model's sake."""
        return text

    def is_over(self, text: str) -> bool:
        """Whether the result is whole, though no end token has come."""
        return False

    def in_any_order(self) -> Reader:
        """For a text whose keys were put in order by no mask of guided's."""
        return self


class JsonReader(Reader):
    """Gives an instance of a type, or for a plain schema the data."""

    constraint: JsonSchema

    @cached_property
    def adapter(self) -> Any:
        return adapter_of(self.constraint.schema)

    def read(self, text: str) -> Any:
        return (
            validated(self.adapter, text) if is_type(self.constraint.schema) else json.loads(text)
        )

    def follow(self) -> Follower:
        return PartialJson().add

    def in_any_order(self) -> Reader:
        if self.constraint.property_order != "required":
            return self
        names = ("whitespace", "undeclared_keys", "lenient", "documents")
        options = {name: getattr(self.constraint, name) for name in names}
        return JsonReader(JsonSchema(self.constraint.schema, property_order="any", **options))


class Narrowed(Reader):
    """Reads as `reader` does, under a constraint that allows less."""

    def __init__(
        self, reader: Reader, constraint: Constraint, described: Constraint | None
    ) -> None:
        super().__init__(constraint)
        self._reader, self.described = reader, described

    def read(self, text: str) -> Any:
        return self._reader.read(text)

    def follow(self) -> Follower:
        return self._reader.follow()


class Framed(Reader):
    """An answer after one of `leads` and before one of `endings`, which are markers or empty.

    Where a text can be divided in several ways, the earlier of each is taken.
    """

    def __init__(self, answer: Reader, leads: Texts, endings: Texts = ("",)) -> None:
        assert answer.constraint is not None
        super().__init__(Sequence(*_one_of(leads), answer.constraint, *_one_of(endings)))
        self._answer, self._own, self.described = answer, answer.constraint, answer.described
        self._leads, self._endings = leads, endings

    def read(self, text: str) -> Any:
        return self._answer.read(self._divide(text)[0])

    def _divide(self, text: str) -> tuple[str, str]:
        """The answer, and its ending."""
        rests = [text.removeprefix(each) for each in self._leads if text.startswith(each)]
        ways = [(r.removesuffix(e), e) for r in rests for e in self._endings if r.endswith(e)]
        whole = (way for way in ways if len(ways) == 1 or accepts(self._own, way[0]))
        # A token that a constraint asks for by name is no text that it accepts.
        return next(whole, ways[0] if ways else ("", ""))

    @follower
    def follow(self) -> Following:
        text = ""
        while not text or any(each.startswith(text) for each in self._leads):
            text += yield None
        rests = [text.removeprefix(each) for each in self._leads if text.startswith(each)]
        # With one more character, a whole ending counts as the start of one.
        answer, endings = self._answer.follow(), [f"{each} " for each in self._endings]
        # The answer may itself begin with what could be a lead, and its ending may have come too.
        starts = {each: without_start_of(endings, each) or each for each in rests[:-1]}
        text = next((each for each in starts if may_begin(self._own, starts[each])), rests[-1])
        while True:
            sure = without_start_of(endings, text)
            text = text[len(sure) :] + (yield answer(sure))

    def own_text(self, text: str) -> str:
        return self._answer.own_text(self._divide(text)[0])

    def is_over(self, text: str) -> bool:
        answer, ending = self._divide(text)
        is_closed = bool(ending) and not may_begin(self._own, answer + ending)
        return (is_closed and accepts(self._own, answer)) or self._answer.is_over(answer)


def _one_of(texts: Texts) -> list[Constraint]:
    return [Either(*[Marker(each) if each else "" for each in texts])] if any(texts) else []


def framed(answer: Reader, leads: Texts, endings: Texts = ()) -> Reader:
    """Its `endings` may be left out."""
    is_bare = answer.constraint is None or not any([*leads, *endings])
    return answer if is_bare else Framed(answer, tuple(dict.fromkeys(leads)), (*endings, ""))


class Continuing(Reader):
    """For JSON of which the prompt already has the `given` part, and `forced` must come next."""

    def __init__(self, whole: Reader, given: str, forced: str) -> None:
        assert whole.constraint is not None
        super().__init__(Sequence(forced, Rest(whole.constraint, given + forced)))
        self._whole, self._given, self.described = whole, given, whole.described

    def read(self, text: str) -> Any:
        return self._whole.read(self._given + text)

    def follow(self) -> Follower:
        add = self._whole.follow()
        add(self._given)
        return add


def reader_of(wanted: object) -> Reader:
    """For a constraint, a type that Pydantic describes, a schema as a dict, or None."""
    if is_type(wanted) or isinstance(wanted, dict):
        return JsonReader(JsonSchema(wanted))
    if isinstance(wanted, JsonSchema) and is_type(wanted.schema):
        return JsonReader(wanted)
    if wanted is None or isinstance(wanted, Constraint):
        return Reader(wanted)
    hint = ": to let the model call it, pass guided.Tools([...])" * inspect.isroutine(wanted)
    raise ConstraintError(
        "expected a constraint, such as guided.Regex(...), a type or a schema as a dict, "
        f"not {brief(wanted)}{hint}"
    )


def may_be_document(constraint: Constraint) -> bool:
    return any(may_begin(constraint, each) for each in "{[")


def adapter_of(type_: Any) -> Any:
    import pydantic

    return type_ if isinstance(type_, pydantic.TypeAdapter) else pydantic.TypeAdapter(type_)


def validated(adapter: Any, text: str) -> Any:
    from guided.schema.pydantic_types.instances import instance_of

    try:
        return instance_of(adapter, text)
    except InvalidOutputError as loss:
        loss.text = text
        raise
    except Exception as cause:  # A validator is the caller's code, and may raise anything.
        words = cause if isinstance(cause, ValueError) else repr(cause)
        error = InvalidOutputError(f"the output fits the schema, but Pydantic refused it: {words}")
        error.text = text
        raise error from cause


def without_start_of(markers: Iterable[str], text: str) -> str:
    """Less any end that may turn out to be the start of a marker."""
    sizes = (n for each in markers for n in range(1, len(each)) if text.endswith(each[:n]))
    return text[: len(text) - max(sizes, default=0)]

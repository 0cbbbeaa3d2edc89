"""Reads a call's examples, and writes each result as the model is to write its own."""

from __future__ import annotations

import contextlib
import enum
import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from numbers import Integral
from typing import Any, NamedTuple

from guided.chat import chats
from guided.chat.call_syntax import write_calls
from guided.chat.chats import Chat, Message
from guided.chat.descriptions import view_of
from guided.chat.formats import FORMATS
from guided.chat.json_writing import SPACINGS, write_json
from guided.chat.memo import Memo
from guided.chat.readers import JsonReader, Reader
from guided.chat.reasoning import Reasoned
from guided.chat.replies import Call, Reply
from guided.chat.tools import Tools
from guided.composition.rest import accepts, may_begin
from guided.constraint import Constraint
from guided.errors import GuidedError, brief
from guided.regex.substring import Substring
from guided.schema.constraint import JsonSchema
from guided.schema.load.source import is_type
from guided.util.snapshots import canonical

_MOST_KEY_BYTES = 1 << 20
_SHOWN = 40  # characters on each side of a fault


class Example(NamedTuple):
    place: str
    chat: Chat  # the input
    result: Any
    # Once the result is written:
    text: str = ""
    calls: Sequence[tuple[str, dict[str, Any]]] = ()
    reasoning: str = ""


Examples = Sequence[Example]


class Written(NamedTuple):
    examples: Examples  # that satisfy a constraint
    faults: dict[int, str]  # of the others


class GivenExamples:
    def __init__(self, pairs: object, memo: Memo) -> None:
        self.given, self._memo = _read(pairs), memo
        # A chat is the caller's own object, and may change after a later call has matched it.
        is_text = all(isinstance(each.chat, _Asked) for each in self.given)
        self._key = canonical(self.given, _MOST_KEY_BYTES) if is_text else None

    def labelled(self, texts: Mapping[Any, str]) -> Examples:
        """`texts` has the text of each label."""
        return tuple(_with_label(each, texts) for each in self.given)

    def written(self, reader: Reader, is_reasoned: bool, format_: str) -> Written:
        """`format_` is that of calls."""

        def write() -> Written:
            examples, faults = [], {}
            for number, each in enumerate(self.given):
                try:
                    examples.append(_written(each, reader, is_reasoned, format_))
                except Exception as cause:  # A validator may raise anything.
                    faults[number] = (
                        f"the result of {each.place} does not satisfy the constraint: {cause}"
                    )
            return Written(tuple(each._replace(result=None) for each in examples), faults)

        if not (self.given and self._key):
            return write()
        return self._memo.get((self._key, reader, is_reasoned, format_), write)


class _Asked(list[Message]):
    """The chat that is made of a string."""


def _read(given: Any) -> list[Example]:
    if isinstance(given, (str, bytes, Mapping)) or not isinstance(given, Iterable):
        hint = ": pass its items()" * isinstance(given, Mapping)
        raise GuidedError(
            f"examples must be pairs of an input and its result, not {brief(given)}{hint}"
        )
    examples = []
    for number, pair in enumerate(given):
        place = f"examples[{number}]"
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise GuidedError(
                f"{place} must be a pair of an input and its result, not {brief(pair)}"
            )
        prompt, result = pair
        if not (isinstance(prompt, str) or chats.is_chat(prompt)):
            raise GuidedError(
                f"the input of {place} must be a string or a list of chat messages, "
                f"not {brief(prompt)}"
            )
        if not isinstance(prompt, str) and prompt[-1].get("role") not in ("user", "tool"):
            raise GuidedError(
                f"the input of {place} must end with a message from the user or a tool"
            )
        chat = _Asked([{"role": "user", "content": prompt}]) if isinstance(prompt, str) else prompt
        examples.append(Example(place, chat, result))
    return examples


def _with_label(example: Example, texts: Mapping[Any, str]) -> Example:
    given = example.result
    for label, text in texts.items():
        if isinstance(given, str | Integral | enum.Enum | None) and given in (label, text):
            return example._replace(text=text)
    raise GuidedError(
        f"{example.place} has the label {brief(given)}, which is not one of "
        f"{brief(list(texts.values()))}"
    )


def _written(example: Example, reader: Reader, is_reasoned: bool, format_: str) -> Example:
    result = example.result
    if is_reasoned and isinstance(result, Reasoned):
        example, result = example._replace(reasoning=str(result.reasoning)), result.answer
    if isinstance(reader.constraint, Tools):
        return _with_reply(example, result, reader.constraint, format_)
    return example._replace(text=_text(result, reader, example.chat))


def _with_reply(example: Example, result: object, tools: Tools, format_: str) -> Example:
    if isinstance(result, Reply):
        example = example._replace(reasoning=example.reasoning or result.reasoning)
        words = result.text
        result = result.calls or (words if result.answer is None else result.answer)
    else:
        words = ""
    given = result if isinstance(result, (list, tuple)) and result else [result]
    calls = [call for each in given if (call := _as_call(each, tools))]
    if len(calls) < len(given):
        if answering := tools.answering(format_):
            text = _text(result, tools.answer_reader, example.chat)
            return example._replace(text=answering.write(text))
        if tools.choice not in ("auto", "none"):
            raise GuidedError(f"it must be a guided.Call or a list of them, not {brief(result)}")
        text = _text(result, Reader(None), example.chat)
        _check(text, tools.reader("plain", None).constraint)
        return example._replace(text=text)
    arguments = [(name, _arguments(name, each, tools)) for name, each in calls]
    text = write_calls(arguments, FORMATS["plain"])
    _check(f"{words}\n{text}".lstrip(), tools.reader("plain", None).constraint)
    return example._replace(text=words, calls=arguments)


def _as_call(given: object, tools: Tools) -> tuple[str, object] | None:
    if isinstance(given, Call):
        return given.name, given.arguments if given.parsed is None else given.parsed
    return next(((each.name, given) for each in tools.tools if type(given) is each.schema), None)


def _arguments(name: str, given: object, tools: Tools) -> dict[str, Any]:
    if (tool := next((each for each in tools.tools if each.name == name), None)) is None:
        raise GuidedError(f"there is no tool named {brief(name)}")
    data: dict[str, Any] = json.loads(_text(given, tools.arguments_reader(tool), ()))
    return data


def _text(result: object, reader: Reader, chat: Chat) -> str:
    constraint = reader.constraint
    if isinstance(constraint, JsonSchema):
        return _json(result, reader, constraint)
    text = result.value if isinstance(result, enum.Enum) else result
    if isinstance(text, bool) or not isinstance(text, (str, int, float, Decimal)):
        hint = ": for data, pass its type as the constraint, and for a call, use guided.Call"
        raise GuidedError(f"it must be text, not {brief(result)}{hint * (constraint is None)}")
    # An example quotes its own input, which is not the text that the constraint was made from.
    if not (isinstance(constraint, Substring) and str(text) in "\n".join(chats.texts_of(chat))):
        _check(str(text), constraint)
    return str(text)


def _json(result: object, reader: Reader, schema: JsonSchema) -> str:
    """The first way to write it that is valid. The fault that is raised is that of the first."""
    faults = []
    for text in _spellings(result, reader, schema):
        try:
            reader.read(text)  # Pydantic has the clearer words, and runs the validators.
            _check(text, schema)
            return text
        except (GuidedError, ValueError) as fault:
            faults.append(fault)
    raise faults[0].__cause__ or faults[0]  # Pydantic's own words, which speak of no output


def _spellings(result: Any, reader: Reader, schema: JsonSchema) -> Iterator[str]:
    """A string may be the value, or the JSON text. What `generate` would give comes first."""
    values = [result]
    if isinstance(result, str):
        with contextlib.suppress(ValueError):
            parsed = json.loads(result, parse_float=Decimal)
            is_text = not isinstance(reader, JsonReader) or not may_begin(schema, '"')
            values.insert(0 if is_text else 1, parsed)
    for value in values:
        if isinstance(reader, JsonReader) and is_type(schema.schema):
            from guided.schema.pydantic_types.inputs import input_of

            value = input_of(reader.adapter, value)
        for views in [view_of(schema)], []:
            yield from (write_json(value, views, space) for space in SPACINGS)
    if len(values) > 1:
        yield result


def _check(text: str, constraint: Constraint | None) -> None:
    if constraint is None or accepts(constraint, text):
        return
    if not text or may_begin(constraint, text):
        raise GuidedError(f"{brief(text)} ends too soon")
    sizes = range(1, len(text) + 1)
    at = bisect_left(sizes, True, key=lambda size: not may_begin(constraint, text[:size]))
    before, after = text[max(at - _SHOWN, 0) : at], text[at : at + _SHOWN]
    raise GuidedError(
        f"{before!r} cannot go on with {after!r}" if at else f"no output begins with {after!r}"
    )

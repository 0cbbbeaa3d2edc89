"""The `Tools` constraint."""

from __future__ import annotations

import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

from guided import limits
from guided.chat.answers import Answering, OneOf
from guided.chat.call_syntax import Calls, write_calls
from guided.chat.calls import ReplyReader, ThinkingReply
from guided.chat.definitions import Tool, read_tool
from guided.chat.documents import measure
from guided.chat.formats import FORMATS
from guided.chat.keys import key_lines
from guided.chat.readers import JsonReader, Reader, reader_of
from guided.chat.reasoning import Block, Reasoning
from guided.chat.replies import Reply
from guided.chat.schema_views import View
from guided.composition.rest import accepts
from guided.constraint import Composite
from guided.errors import ConstraintError, LimitError, brief
from guided.fsm.language import END, ParserState
from guided.schema.constraint import JsonSchema
from guided.schema.load.source import load_document
from guided.schema.read.keywords import KeyOptions, PropertyOrder
from guided.util.work import COMPILE, metered

_MODES = ("auto", "required", "none")


class Tools(Composite):
    """A reply that may call `tools`: functions, Pydantic models, or definitions with a schema.

    `choice` is "auto", "required", "none", or the name of the tool to call once. With `answer`, a
    type, a schema or a constraint, a reply that has no calls is that answer. `format` names the way
    in which calls are written. `generate` finds it in the model's chat template, and elsewhere it
    is "plain". guided never runs a tool.
    """

    @metered(COMPILE)
    def __init__(
        self,
        tools: Iterable[object],
        choice: str = "auto",
        *,
        answer: object = None,
        parallel: bool = True,
        format: str | None = None,
        undeclared_keys: bool = False,
        property_order: PropertyOrder = "required",
    ) -> None:
        if isinstance(tools, (str, Mapping)) or not isinstance(tools, Iterable):
            raise ConstraintError(f"Tools takes a list of tools, not {brief(tools)}")
        self._given: list[object] = []
        self.tools: list[Tool] = []
        size = 0
        for number, given in enumerate(tools):
            self._given.append(given)
            self.tools.append(tool := _read(given, number))
            size += measure(tool.parameters) + len(tool.name) + len(tool.description)
            limits.check_source_size(size, "the list of tools")
        names = [tool.name for tool in self.tools]
        if not names:
            raise ConstraintError("Tools needs a tool")
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise ConstraintError(f"two tools are named {twice[0]!r}")
        if choice not in (*_MODES, *names):
            raise ConstraintError(
                f'choice must be "auto", "required", "none" or one of {brief(names)}, '
                f"not {brief(choice)}"
            )
        if format not in (None, *FORMATS):
            raise ConstraintError(
                f"format must be one of {', '.join(FORMATS)}, not {brief(format)}"
            )
        if isinstance(answer, (Tools, Reasoning)):
            raise ConstraintError(
                f"answer cannot be {type(answer).__name__}: pass all the tools in one list, and "
                "for thinking use Reasoning(Tools(tools, answer=...))"
            )
        self.answer = answer
        try:
            self.answer_reader = answer if isinstance(answer, Reader) else reader_of(answer)
        except ConstraintError as error:
            raise ConstraintError(f"the answer: {error}").wrapping(error) from error
        self.choice, self.parallel, self.format = choice, bool(parallel), format
        self._names = names if choice in _MODES else [choice]
        self._options = asdict(KeyOptions(undeclared_keys, property_order))
        self._answerings: dict[str, Answering] = {}
        self._readers: dict[tuple[str, Block | None], Reader] = {}
        self._reader = self.reader(format or "plain", None)
        assert self._reader.constraint is not None
        super().__init__([self._reader.constraint])

    @property
    def definitions(self) -> list[dict[str, object]]:
        """The tools as OpenAI's API and chat templates take them."""
        return [tool.definition for tool in self.tools]

    def parse(self, text: str) -> Reply:
        """Read an output of the plain constraint. Each call gets a new, random id."""
        if not accepts(self, text):
            raise ConstraintError(f"the text is not a whole output: {brief(text)}")
        reply: Reply = self._reader.read(text)
        return reply.with_new_ids(secrets.token_hex())

    @metered(COMPILE)
    def reader(self, format_: str, block: Block | None) -> Reader:
        """`block` is the template's, and the caller's to put before the reply."""
        if (format_, block) not in self._readers:
            form = FORMATS[format_]
            calls = Calls(self.tools, form, self._options)
            only = calls.constraint(self._names, self.parallel and self.choice in _MODES)
            markers = form.block or block
            if answering := self.answering(format_):
                calling = [ReplyReader(calls, "required", only, markers)] * (self.choice != "none")
                reader: Reader = OneOf([*calling, *answering.readers(markers)])
            else:
                reader = ReplyReader(calls, self.choice, only, markers)
            if form.block and block is None:
                reader = ThinkingReply(form.block, reader, is_open=False, is_optional=True)
            self._readers[format_, block] = reader
        return self._readers[format_, block]

    def answering(self, format_: str) -> Answering | None:
        """None if no reply can have a typed answer."""
        if self.answer is None or self.choice not in ("auto", "none"):
            return None
        if format_ not in self._answerings:
            self._answerings[format_] = Answering(self.answer_reader, self._names, FORMATS[format_])
        return self._answerings[format_]

    def arguments_reader(self, tool: Tool) -> Reader:
        """For the arguments of one tool, as JSON."""
        return JsonReader(JsonSchema(tool.schema, **self._options))

    def with_parts(self, tools: Iterable[Tool], answer: Reader) -> Tools:
        options = {"parallel": self.parallel, "format": self.format, **self._options}
        return Tools(tools, self.choice, answer=answer.constraint and answer, **options)

    @cached_property
    def in_any_order(self) -> Tools:
        """The same, for calls that were written under no mask of guided's."""
        options = {**self._options, "property_order": "any"}
        answer = self.answer_reader.constraint and self.answer_reader.in_any_order()
        return Tools(self.tools, self.choice, answer=answer, parallel=self.parallel, **options)

    def listing(self) -> str:
        lines = ["You have these tools:"]
        for tool in self.tools:
            if self.choice in (*_MODES, tool.name):
                lines.append(f"- {tool.name}: {' '.join(tool.description.split())}".rstrip(": "))
                lines += key_lines(_view_of(tool), "  ")
        return "\n".join(lines)

    def description(self, format_: str) -> str:
        """For a model whose template does not show it the tools."""
        example = write_calls([("<name>", {"<key>": "<value>"})], FORMATS[format_])
        is_free = self.choice == "auto" and self.answer is None
        otherwise = "\nIf no tool is needed, just answer." if is_free else ""
        return f"{self.listing()}\n\nTo call one, reply only with: {example}{otherwise}"

    def start(self, then: ParserState = END) -> ParserState:
        return self.parts[0].start(then)

    def __repr__(self) -> str:
        answer = "" if self.answer is None else f", answer={brief(self.answer)}"
        return f"Tools({brief([tool.name for tool in self.tools])}, choice={self.choice!r}{answer})"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        options = {"parallel": self.parallel, "format": self.format, **self._options}
        return partial(type(self), answer=self.answer, **options), (self._given, self.choice)


def _view_of(tool: Tool) -> View:
    """The schema that is enforced knows each spelling, and the one that is shown has the words."""
    document: Any = load_document(tool.schema)
    members = tool.parameters.get("properties", {}).items()
    words = {k: {"description": v.get("description")} for k, v in members if isinstance(v, dict)}
    return View.of({**document, "allOf": [*(document.get("allOf") or ()), {"properties": words}]})


def _read(given: object, number: int) -> Tool:
    try:
        return given if isinstance(given, Tool) else read_tool(given)
    except (ConstraintError, LimitError) as error:
        kind = LimitError if isinstance(error, LimitError) else ConstraintError
        raise kind(f"tools[{number}]: {error}").wrapping(error) from error

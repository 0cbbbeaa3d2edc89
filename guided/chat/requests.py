"""Turns a prompt and what is wanted of it into what the model is given, and a reader."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from guided.chat import chats
from guided.chat.calls import ThinkingReply
from guided.chat.chats import Chat
from guided.chat.example_turns import GO_ON, THINK_FIRST, between, in_two_passes
from guided.chat.examples import Examples, GivenExamples, Written
from guided.chat.iso_dates import with_iso_dates
from guided.chat.media import has_media
from guided.chat.memo import Memo, Once
from guided.chat.parts import mentions
from guided.chat.pending import Pending
from guided.chat.prompt_writer import PromptWriter
from guided.chat.prompts import Encoded, Prompt, Target
from guided.chat.readers import (
    Continuing,
    Framed,
    Narrowed,
    Reader,
    framed,
    may_be_document,
    reader_of,
)
from guided.chat.reasoning import (
    AfterReasoning,
    AfterThinking,
    Block,
    OnlyReasoning,
    Reasoning,
    Thinking,
)
from guided.chat.short_values import ANSWER_IS, ShortValue, short_value
from guided.chat.templates import State
from guided.chat.time_zones import Zone, has_optional_zone, with_zones, zone_in
from guided.chat.tools import Tools
from guided.composition import FreeText
from guided.constraint import Choice
from guided.errors import ConstraintError, GuidedError, NoteWarning, brief
from guided.regex.constraint import Regex
from guided.schema.constraint import JsonSchema, OneLine
from guided.schema.load.source import is_type

_LINE, _PARAGRAPH = r"[^\n]+", r"[^\n]+(\n[^\n]+)*"
# From the punctuation before the last member. The model writes that again, in its own tokens.
_LAST_MEMBER = re.compile(r"\W*[,{\[][^,{\[]*$")


@dataclass(frozen=True)
class Request:
    number: int
    prompt: Encoded
    reader: Reader
    extra_tokens: int = 0  # beyond the default limit, for a cap on thinking
    # For a model that has no markers to think between: from its reasoning, the request to answer.
    sequel: Callable[[str], Request] | None = None
    label_lead: str = ""  # what the model writes before any answer


@dataclass(frozen=True, eq=False)
class LabelQuestion:
    """What is written around a prompt, to ask for a label."""

    examples: Examples = ()
    words: str = ""  # before the prompt
    are_needed: bool = False  # as they hold the labels' meanings
    after: str = ""  # the user's last message
    lead: str = ""  # of the answer


class Requests:
    """Makes those of one call. `describe` is None for the default. `options` are the template's."""

    _keeps_thinking = False  # in the result, where a template's option asks for it

    def __init__(
        self,
        target: Target,
        describe: bool | None = None,
        raw: bool = False,
        options: Mapping[str, Any] | None = None,
        system: str | None = None,
        examples: Iterable[tuple[Any, Any]] = (),
        memo: Memo | None = None,
    ) -> None:
        self._memo, self._in_call = memo or Memo(), Once()
        self._writer = PromptWriter(target, describe, raw, options or {}, system or "", self._memo)
        self.examples = GivenExamples(examples, self._memo)
        for each in self.examples.given:
            self._writer.encoder.check(each.chat, f"the input of {each.place}")
        self._template, self._once = self._writer.template, self._writer.once
        self._keeps_first_space = target.keeps_first_space
        self.has_template = self._template.exists

    def reader(self, wanted: object) -> Reader:
        if isinstance(wanted, Reasoning):
            return wanted.answer_reader
        return self._in_call(self._shared_reader, wanted)

    def _shared_reader(self, wanted: object) -> Reader:
        """An earlier call's, with all that is known of it. A type or a dict may have changed."""
        reader = reader_of(wanted)
        if isinstance(each := reader.constraint, JsonSchema) and each.documents is None:
            type_ = each.schema if is_type(each.schema) else None
            with contextlib.suppress(TypeError):  # Not every type has a hash.
                return self._memo.get((type(reader), type_, each), lambda: reader)
        elif isinstance(each, (Choice, Regex)):
            return self._memo.get(each, lambda: reader)
        elif not isinstance(each, JsonSchema):
            return self._once(Reader, each)
        return reader

    def check_examples(self, constraints: Iterable[object]) -> None:
        """A prompt is shown those that satisfy its constraint. Each must satisfy some one."""
        faults = []
        for wanted in constraints if self.examples.given else ():
            with contextlib.suppress(GuidedError):  # A faulty constraint fails its own prompt.
                faults.append(self._in_call(self._written, wanted).faults)
        for number, fault in faults[0].items() if faults else ():
            if all(number in each for each in faults):
                raise GuidedError(fault)

    def _written(self, wanted: object) -> Written:
        reader = self.reader(wanted)
        tools = reader.constraint
        format_ = self._writer.tool_use.format_of(tools) if isinstance(tools, Tools) else ""
        return self.examples.written(reader, isinstance(wanted, Reasoning), format_)

    def warn_of_notes(self, constraints: Iterable[object], stacklevel: int) -> None:
        notes = [
            str(note)
            for each in constraints
            if (constraint := self.reader(each).constraint) is not None
            for note in constraint.notes
            if note.is_ignored
        ]
        if notes := list(dict.fromkeys(notes)):
            more = f" (and {len(notes) - 3} more, in .notes)" if notes[3:] else ""
            message = f"a part of the constraint is not enforced: {'; '.join(notes[:3])}{more}"
            warnings.warn(NoteWarning(message), stacklevel=stacklevel + 1)

    def make(self, number: int, place: str, prompt: Prompt, wanted: object) -> Request:
        writer, reader = self._writer, self.reader(wanted)
        writer.encoder.check(prompt, place)
        examples = self._in_call(self._written, wanted).examples
        pending = writer.begin(prompt, place)._replace(examples=examples)
        if writer.describes(pending) and self._once(has_optional_zone, reader):
            reader = self._once(with_zones, reader, self._zone_in(pending))
        if pending.chat and writer.describes(pending) and any(kinds := writer.kinds_of(reader)):
            prompt = with_iso_dates(chats.as_chat(prompt), kinds)
            pending = writer.begin(prompt, place)._replace(examples=examples)
        if self._is_data(wanted) and writer.describes(pending) and writer.is_unanswered(pending):
            reader = self._once(_on_one_line, reader)
        if isinstance(wanted, Reasoning):
            return self._spaced(self._reasoned(number, pending, wanted, reader), pending)
        if not isinstance(prompt, str) and isinstance(reader.constraint, JsonSchema):
            chat, reader = self._continued(prompt, reader, place)
            if chat is not prompt:
                pending = writer.begin(chat, place)._replace(examples=examples)
        return self._spaced(Request(number, *self._direct(pending, reader)), pending)

    def _is_data(self, wanted: object) -> bool:
        """Whether its white space is nothing to the caller."""
        return is_type(wanted) or isinstance(wanted, dict)

    def _spaced(self, request: Request, pending: Pending) -> Request:
        if not (self._keeps_first_space and pending.chat):
            return request
        sequel = request.sequel
        return replace(
            request,
            reader=self._once(framed, request.reader, (" ", "")),
            sequel=sequel and (lambda text: self._spaced(sequel(text), pending)),
        )

    def _zone_in(self, pending: Pending) -> Zone:
        texts = [*chats.texts_of(pending.chat)] if pending.chat else [str(pending.prompt)]
        results = [each for each in pending.chat if each["role"] == "tool"]
        texts.append(str([results, pending.options.get("documents")]))
        is_unknown = has_media(pending.chat) or self._once(_teach_a_zone, pending.examples)
        return max(zone_in([self._writer.preamble.system, *texts]), Zone(is_unknown))

    def label_ids(self, request: Request, label: str) -> list[int]:
        control = self._writer.control
        return control.encode(request.label_lead + control.cut(label), f"the label {label!r}")

    def text_ids(self, text: str, place: str) -> list[int]:
        control = self._writer.control
        return control.encode(control.cut(text), place)

    def pending(self, place: str, prompt: Prompt) -> Pending:
        self._writer.encoder.check(prompt, place)
        return self._writer.begin(prompt, place)

    def is_open(self, pending: Pending) -> bool:
        """Whether it is text that guided frames, with no answer begun."""
        if not pending.chat:
            return not pending.is_final
        return self._writer.is_unanswered(pending) and not has_media(pending.chat)

    def for_labels(self, number: int, pending: Pending, question: LabelQuestion) -> Request:
        """A label is scored where an answer begins."""
        writer = self._writer
        if question.after:
            chat = chats.with_words(pending.chat, pending.place, after=question.after)
            pending = pending._replace(prompt=chat)
        pending = pending._replace(examples=question.examples)
        pending = writer.with_labels(pending, question.words, question.are_needed)
        encoded, lead = writer.encode_for_answer(pending, question.lead)
        return Request(number, encoded, Reader(None), label_lead=lead)

    def _direct(self, pending: Pending, reader: Reader) -> tuple[Encoded, Reader]:
        writer, template, constraint = self._writer, self._template, reader.constraint
        if isinstance(constraint, Tools):
            return self._calling(writer.instructed(pending, reader), constraint)
        if constraint is None and pending.examples and not pending.chat:
            has_lines = any("\n" in each.text for each in pending.examples)
            reader = Narrowed(reader, Regex(_PARAGRAPH if has_lines else _LINE), None)
            return self._at_once(writer.instructed(pending, reader), reader, None)
        if constraint is None or self._once(mentions, constraint, template.block):
            # It covers the model's whole turn, thinking and all.
            return writer.encode(writer.instructed(pending, reader)), reader
        if template.block and writer.is_set_to_think(pending):
            whole = writer.instructed(pending, reader)
            if (state := writer.state(whole)) != "closed":
                reader = self._once(
                    _after_thinking, reader, template.block, state, self._keeps_thinking
                )
                return writer.encode(whole), self._with_endings(reader)
        is_begun = writer.describes(pending) and writer.is_unanswered(pending)
        is_begun &= writer.encoder.can_frame
        value = self._once(short_value, constraint) if is_begun else None
        pending = writer.instructed(pending.with_options(template.thinking(False)), reader, value)
        return self._at_once(pending, reader, value)

    def _at_once(
        self, pending: Pending, reader: Reader, value: ShortValue | None
    ) -> tuple[Encoded, Reader]:
        """The prompt takes what the template writes before an answer, and the mask what is left."""
        template, (lead, endings) = self._template, self._writer.frame(pending)
        # A caller's string gets nothing added, and a model that does not think may not know a lead.
        is_optional = not pending.chat or (template.block is not None and not template.thinks)
        if value is not None:
            lead = ("" if is_optional else lead) + value.lead
            reader = reader if value.narrowed is None else self._once(Reader, value.narrowed)
            reader = self._once(framed, reader, ("",), value.endings)
        elif pending.examples and not pending.chat:  # There a line break ends an answer.
            return self._writer.encode(pending), self._once(framed, reader, ("",), ("\n\n", "\n"))
        elif is_optional:
            return self._writer.encode(pending), self._once(framed, reader, (lead, ""), endings)
        encoded, rest = self._writer.encode_with_lead(pending, lead)
        return encoded, self._once(framed, reader, (rest, rest.removesuffix(" ")), endings)

    def _calling(self, pending: Pending, tools: Tools) -> tuple[Encoded, Reader]:
        writer, block = self._writer, self._template.block
        reader = self._reply_reader(pending, tools)
        if block and (state := writer.state(pending)) != "closed":
            reader = self._once(_thinking_reply, reader, block, state)
        return writer.encode(pending), self._with_endings(reader)

    def _reply_reader(self, pending: Pending, tools: Tools) -> Reader:
        # A string may hold earlier calls too, whose ids the new ones must not repeat.
        chat = pending.chat or [{"role": "assistant", "content": pending.prompt}]
        return self._writer.tool_use.reader(tools, chat, bool(pending.chat))

    def _reasoned(
        self, number: int, pending: Pending, wanted: Reasoning[Any], answer: Reader
    ) -> Request:
        writer, template, cap = self._writer, self._template, wanted.max_tokens
        tools = answer.constraint if isinstance(answer.constraint, Tools) else None
        if (block := template.block) is not None:
            whole = pending.with_options(template.thinking(True))
            if tools is None and pending.examples and not self._once(_is_document, answer):
                examples = self._once(between, pending.examples, f"{ANSWER_IS} ", ".")
                whole = whole._replace(examples=examples)
            whole = writer.instructed(whole, answer)
            state = writer.state(whole)
            if state == "open" or (state == "unbegun" and template.thinks):
                if tools is not None:
                    answer = self._reply_reader(whole, tools)
                else:
                    answer = self._once(_announced, answer, block)
                reader = self._with_endings(self._once(_thinking, answer, block, state, cap))
                return Request(number, writer.encode(whole), reader, cap or 0)

        # Such a model shows that it has done only by ending its turn, so it is run twice.
        if pending.chat:
            chat = chats.with_words(pending.chat, pending.place, after=THINK_FIRST)
            pending = pending._replace(prompt=chat)
        first, second = self._once(in_two_passes, pending.examples, bool(pending.chat), bool(tools))
        sequel = partial(self._answer_after, number, pending._replace(examples=second), answer)
        pending = writer.preamble.with_examples(pending._replace(examples=first))
        if tools is not None:  # without a way to call them yet
            pending = writer.with_words(pending, tools.listing())
        reader = self._with_endings(self._once(_only_reasoning, wanted))
        return Request(number, writer.encode(writer.ended(pending, None)), reader, cap or 0, sequel)

    def _answer_after(self, number: int, pending: Pending, answer: Reader, text: str) -> Request:
        writer = self._writer
        is_new_turn = isinstance(answer.constraint, Tools) or not writer.encoder.can_frame
        for marker in (self._template.block or ())[:2]:  # A template would drop what they hold.
            text = text.replace(marker, "")
        said = writer.control.cut(text.rstrip()) + ("" if is_new_turn else f"\n\n{ANSWER_IS}:")
        if isinstance(prompt := pending.prompt, str):
            prompt += said + "\n\n" * is_new_turn
        else:
            begun = chats.prefill_of(prompt, pending.options)
            turn = {"role": "assistant", "content": (begun or "") + said}
            prompt = [*prompt[: len(prompt) - (begun is not None)], turn]
            prompt = [*prompt, {"role": "user", "content": GO_ON}] if is_new_turn else prompt
        pending = pending._replace(prompt=prompt)
        if is_new_turn:
            encoded, reader = self._direct(pending, answer)
        else:
            pending = pending.with_options(self._template.thinking(False))
            encoded = writer.encode(writer.instructed(pending, answer))
            reader = self._with_endings(self._once(_in_sentence, answer, ""))
        return Request(number, encoded, AfterReasoning(text.strip(), reader))

    def _with_endings(self, reader: Reader) -> Reader:
        return self._once(framed, reader, ("",), self._template.frame.endings)

    def _continued(self, chat: Chat, reader: Reader, place: str) -> tuple[Chat, Reader]:
        """A prefilled turn that opens the JSON is a part of the output."""
        prefill = (chats.prefill_of(chat, self._writer.options) or "").lstrip()
        if not prefill.startswith(("{", "[")) or not (last := _LAST_MEMBER.search(prefill)):
            return chat, reader
        given = prefill[: last.start()]
        try:
            reader = self._once(Continuing, reader, given, last[0])
        except ConstraintError:
            raise GuidedError(
                f"{place} has a prefilled turn that no valid output begins with: {brief(prefill)}"
            ) from None
        return [*chat[:-1], {"role": "assistant", "content": given}], reader


def _on_one_line(reader: Reader) -> Reader:
    """The caller never sees the text, and an indent costs a token a line and makes it no better."""
    assert isinstance(reader.constraint, JsonSchema)
    if not may_be_document(reader.constraint):
        return reader
    return Narrowed(reader, OneLine(reader.constraint), reader.described)


def _in_sentence(answer: Reader, lead: str) -> Reader:
    """With the full stop banned, a number would get more digits."""
    return Framed(answer, (f"{lead} ", lead), ("", "."))


def _teach_a_zone(examples: Examples) -> bool:
    """Whether a result has a time zone of which its input says nothing."""
    return any(
        zone_in([each.text, str(each.calls)]) is Zone.STATED and not zone_in([str(each.chat)])
        for each in examples
    )


def _is_document(answer: Reader) -> bool:
    assert answer.constraint is not None
    return may_be_document(answer.constraint)


def _announced(answer: Reader, block: Block) -> Reader:
    """After its thinking a model writes a sentence, unless the answer may be a document."""
    if _is_document(answer):
        return framed(answer, (block.answer,))
    return _in_sentence(answer, block.answer + ANSWER_IS)


def _thinking(answer: Reader, block: Block, state: State, cap: int | None) -> Reader:
    return Thinking(block, answer, is_open=state == "open", max_tokens=cap)


def _after_thinking(answer: Reader, block: Block, state: State, is_kept: bool) -> Reader:
    answer = framed(answer, (block.answer,))
    kind = Thinking if is_kept else AfterThinking
    return kind(block, answer, is_open=state == "open", is_optional=True)


def _thinking_reply(reply: Reader, block: Block, state: State) -> Reader:
    return ThinkingReply(block, reply, is_open=state == "open", is_optional=True)


def _only_reasoning(wanted: Reasoning[Any]) -> Reader:
    return OnlyReasoning(FreeText(max_tokens=wanted.max_tokens))

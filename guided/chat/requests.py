"""Turns a prompt and what is wanted of it into what the model is given, and a reader."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from guided.chat import chats
from guided.chat.calls import ThinkingReply
from guided.chat.chats import Chat
from guided.chat.descriptions import describe, describe_as_member
from guided.chat.formats import FORMATS
from guided.chat.parts import mentions, tools_within
from guided.chat.prompts import Encoded, Encoder, Prompt, Target
from guided.chat.readers import Continuing, Framed, Reader, framed, reader_of
from guided.chat.reasoning import (
    AfterReasoning,
    AfterThinking,
    Block,
    OnlyReasoning,
    Reasoning,
    Thinking,
)
from guided.chat.short_values import Member, may_be_document, member_for
from guided.chat.templates import Frame, State
from guided.chat.tool_use import ToolUse
from guided.chat.tools import Tools
from guided.composition import FreeText
from guided.constraint import Constraint
from guided.errors import ConstraintError, GuidedError, NoteWarning, brief
from guided.schema.constraint import JsonSchema

_THINK = "Think step by step."
# In a new turn, or after a line break, small models begin a sentence that the mask then cuts short.
_ANSWER = "The answer is"
_GO_ON = "Now do it."
# From the punctuation before the last member. The model writes that again, in its own tokens.
_LAST_MEMBER = re.compile(r"\W*[,{\[][^,{\[]*$")
# A longer pattern, grammar or list of options would crowd the prompt out, and teach nothing.
_MOST_CHARACTERS = 8_000

Made = TypeVar("Made")


@dataclass(frozen=True)
class Request:
    number: int
    prompt: Encoded
    reader: Reader
    extra_tokens: int = 0  # beyond the default limit, for a cap on thinking
    # For a model that has no markers to think between: from its reasoning, the request to answer.
    sequel: Callable[[str], Request] | None = None
    label_lead: str = ""  # what the model writes before any answer


class _Draft(NamedTuple):
    """A prompt on its way to the model."""

    place: str
    prompt: Prompt
    options: Mapping[str, Any]  # the template's
    is_final: bool = False  # a string that gets no words added
    is_described: bool = False

    @property
    def chat(self) -> Chat:
        return () if isinstance(self.prompt, str) else self.prompt

    @property
    def begins_turn(self) -> bool:
        return bool(self.chat and self.options["add_generation_prompt"])

    def with_options(self, defaults: Mapping[str, Any]) -> _Draft:
        return self._replace(options={**defaults, **self.options}) if self.chat else self


class Requests:
    """Makes those of one call. `describe` is None for the default. `options` are the template's."""

    def __init__(
        self,
        target: Target,
        describe: bool | None = None,
        raw: bool = False,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        for name, value in ("describe", False if describe is None else describe), ("raw", raw):
            if not isinstance(value, bool):
                raise GuidedError(f"{name} must be True or False, not {value!r:.60}")
        self._describe, self._is_raw = describe, raw
        self._encoder = Encoder(target, options or {})
        self._template, self._control = self._encoder.template, self._encoder.control
        self._options = {
            name: self._control.cut(value) if name in ("documents", "tools") else value
            for name, value in (options or {}).items()
        }
        self._tool_use = ToolUse(self._template)
        self._known: dict[tuple[object, ...], Any] = {}

    def _once(self, make: Callable[..., Made], owner: object, *more: object) -> Made:
        """Prompts that share a constraint share its words, its reader, and so its index."""
        if (key := (make, id(owner), *more)) not in self._known:
            self._known[key] = make(owner, *more), owner
        made: Made = self._known[key][0]
        return made

    def reader(self, wanted: object) -> Reader:
        if isinstance(wanted, Reasoning):
            return wanted.answer_reader
        return self._once(reader_of, wanted)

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
        self._encoder.check(prompt, place)
        reader = self.reader(wanted)
        if isinstance(wanted, Reasoning):
            return self._reasoned(number, self._draft(prompt, place), wanted)
        if not isinstance(prompt, str) and isinstance(reader.constraint, JsonSchema):
            prompt, reader = self._continued(prompt, reader, place)
        return self._direct(number, self._draft(prompt, place), reader)

    def for_labels(
        self, number: int, place: str, prompt: Prompt, words: str, are_needed: bool
    ) -> Request:
        """A label is scored where an answer begins. Its meaning is in `words` that `are_needed`."""
        self._encoder.check(prompt, place)
        draft = self._draft(prompt, place)
        is_asked = self._describe or (are_needed and self._describe is None and not self._is_raw)
        if is_asked or self._describes(draft):
            draft = self._with_description(draft, words)
        draft = self._ended(draft.with_options(self._template.thinking(False)), None)
        lead, block = self._frame(draft).lead, self._template.block
        if block and not lead and self._state(draft) == "open":
            lead = f"{block.closing}\n\n{block.answer}"
        encoded, lead = self._encode_with_lead(draft, lead)
        return Request(number, encoded, Reader(None), label_lead=lead)

    def _draft(self, prompt: Prompt, place: str) -> _Draft:
        template = self._template
        if isinstance(prompt, str):
            is_final = self._is_raw or template.has_rendered(prompt)
            if is_final or not template.exists:
                if self._options:
                    raise GuidedError(
                        f"{place} is sent as it is, so no template gets "
                        f"{', '.join(self._options)}: pass a chat"
                    )
                return _Draft(place, prompt, {}, is_final)
            prompt = [{"role": "user", "content": prompt}]
        thinking = self._control.find("".join(template.block[:2]) if template.block else "")
        # Harmony's markers for thinking also make turns.
        spared = () if template.block and template.block.sign else thinking
        return _Draft(place, self._control.cut_chat(prompt, spared), self._options)

    def _direct(self, number: int, draft: _Draft, reader: Reader) -> Request:
        template, constraint = self._template, reader.constraint
        if isinstance(constraint, Tools):
            return self._calling(number, draft, constraint)
        if constraint is None or self._once(mentions, constraint, template.block):
            # It covers the model's whole turn, thinking and all.
            return Request(number, self._encode(self._instructed(draft, reader)), reader)
        is_thinking = bool(draft.options.get("enable_thinking")) and template.thinks
        member = None
        if self._describes(draft) and self._is_unanswered(draft) and not is_thinking:
            member = self._once(member_for, constraint)
        draft = self._instructed(draft.with_options(template.thinking(False)), reader, member)
        frame, state = self._frame(draft), self._state(draft)
        may_think = (is_thinking and state == "unbegun") or state == "open"
        if template.block and may_think and (is_thinking or not draft.begins_turn):
            reader = self._once(_after_thinking, reader, template.block, state)
            return Request(number, self._encode(draft), self._with_endings(reader))
        # Only the caller's own string, or a model that may never have seen it, can skip the lead.
        is_optional = not draft.chat or (bool(template.block) and not template.thinks)
        skippable, lead = (frame.lead, "") if is_optional else ("", frame.lead)
        if member is not None:
            skippable, lead = "", lead + member.lead
        encoded, rest = self._encode_with_lead(draft, lead)
        leads = (skippable, "") if skippable else (rest, rest.removesuffix(" "))
        if member is not None:
            reader = self._once(framed, reader, ("",), member.endings)
        return Request(number, encoded, self._once(framed, reader, leads, frame.endings))

    def _calling(self, number: int, draft: _Draft, tools: Tools) -> Request:
        draft, block = self._instructed(draft, self.reader(tools)), self._template.block
        reader = self._tool_use.reader(tools, draft.chat)
        if block and (state := self._state(draft)) != "closed":
            reader = self._once(_thinking_reply, reader, block, state)
        elif (lead := self._template.frame.lead).isspace() and draft.begins_turn:
            reader = self._once(framed, reader, (lead, ""), ())
        return Request(number, self._encode(draft), self._with_endings(reader))

    def _reasoned(self, number: int, draft: _Draft, wanted: Reasoning[Any]) -> Request:
        template, answer, cap = self._template, wanted.answer_reader, wanted.max_tokens
        tools = answer.constraint if isinstance(answer.constraint, Tools) else None
        if (block := template.block) is not None:
            whole = self._instructed(draft.with_options(template.thinking(True)), answer)
            state = self._state(whole)
            if state == "open" or (state == "unbegun" and template.thinks):
                if tools is not None:
                    answer = self._tool_use.reader(tools, whole.chat)
                else:
                    answer = self._once(_announced, answer, block)
                reader = self._with_endings(self._once(_thinking, answer, block, state, cap))
                return Request(number, self._encode(whole), reader, cap or 0)

        # Such a model shows that it has done only by ending its turn, so it is run twice.
        if draft.chat:
            draft = draft._replace(prompt=chats.with_words(draft.chat, draft.place, after=_THINK))
        sequel = partial(self._answer_after, number, draft, answer)
        if tools is not None:  # without a way to call them yet
            draft = self._with_words(draft, tools.listing())
        reader = self._with_endings(self._once(_only_reasoning, wanted))
        return Request(number, self._encode(self._ended(draft, None)), reader, cap or 0, sequel)

    def _answer_after(self, number: int, draft: _Draft, answer: Reader, text: str) -> Request:
        for ending in self._template.frame.endings:
            text = text.removesuffix(ending)
        for marker in (self._template.block or ())[:2]:  # A template would drop what they hold.
            text = text.replace(marker, "")
        has_tools = isinstance(answer.constraint, Tools)
        said = self._control.cut(text.rstrip()) + ("" if has_tools else f"\n\n{_ANSWER}:")
        if isinstance(prompt := draft.prompt, str):
            prompt += said + "\n\n" * has_tools
        else:
            begun = chats.prefill_of(prompt, draft.options)
            turn = {"role": "assistant", "content": (begun or "") + said}
            prompt = [*prompt[: len(prompt) - (begun is not None)], turn]
            prompt = [*prompt, {"role": "user", "content": _GO_ON}] if has_tools else prompt
        draft = draft._replace(prompt=prompt)
        if has_tools:
            request = self._direct(number, draft, answer)
        else:
            reader = self._with_endings(self._once(_in_sentence, answer, ""))
            request = Request(number, self._encode(self._instructed(draft, answer)), reader)
        return replace(request, reader=AfterReasoning(text.strip(), request.reader))

    def _describes(self, draft: _Draft) -> bool:
        return bool(draft.chat) if self._describe is None else self._describe

    def _is_unanswered(self, draft: _Draft) -> bool:
        is_asking = draft.options.get("add_generation_prompt", True)
        return bool(draft.chat and is_asking and not chats.prefill_of(draft.chat, draft.options))

    def _instructed(self, draft: _Draft, reader: Reader, member: Member | None = None) -> _Draft:
        """With the tools and the description in it, and ready for the template."""
        constraint = reader.described
        tools = constraint if isinstance(constraint, Tools) else None
        if constraint is not None and tools is None and self._describes(draft):
            words = self._once(self._words, constraint, member is not None)
            draft = self._with_description(draft, words)
        for each in self._once(tools_within, constraint) if constraint is not None else ():
            draft = self._with_tools(draft, each, is_whole=each is tools)
        return self._ended(draft, tools)

    def _words(self, constraint: Constraint, is_member: bool) -> str:
        try:
            words = (describe_as_member if is_member else describe)(constraint)
        except ConstraintError:
            if self._describe:
                raise
            return ""
        is_wanted = self._describe or isinstance(constraint, JsonSchema)
        return words if is_wanted or len(words) <= _MOST_CHARACTERS else ""

    def _with_description(self, draft: _Draft, words: str) -> _Draft:
        if draft.is_final and self._template.has_rendered(str(draft.prompt)):
            raise GuidedError(
                f"{draft.place} is a rendered chat, which has no room for a description"
            )
        described = self._with_words(draft._replace(is_final=False), words)
        return described._replace(is_described=bool(words), is_final=draft.is_final)

    def _with_words(self, draft: _Draft, words: str, spared: Iterable[str] = ()) -> _Draft:
        if draft.is_final or not words:
            return draft
        words = self._control.cut(words, list(spared))
        if not draft.chat:
            return draft._replace(prompt=f"{words}\n\n{draft.prompt}")
        return draft._replace(prompt=chats.with_words(draft.chat, draft.place, before=words))

    def _with_tools(self, draft: _Draft, tools: Tools, is_whole: bool) -> _Draft:
        """As a part of a larger constraint, they keep the format that they were built with."""
        format_ = self._tool_use.format_of(tools) if is_whole else tools.format or "plain"
        if "tools" in draft.options:
            raise GuidedError("the template gets its tools from guided.Tools: leave out 'tools'")
        prefill = draft.chat and chats.prefill_of(draft.chat, draft.options)
        if is_whole and prefill and any(each in prefill for each in FORMATS[format_].openings):
            raise GuidedError(
                f"{draft.place} has a prefilled call: name its tool as the choice instead"
            )
        is_named = any(tool.name in draft.prompt for tool in tools.tools)
        if draft.is_final and not (is_named or self._is_raw):
            raise GuidedError(
                f"{draft.place} is a rendered chat that has none of the tools: "
                "pass a list of messages"
            )
        if is_whole and draft.chat and (definitions := self._tool_use.definitions(tools)):
            return draft._replace(
                options={**draft.options, "tools": self._control.cut(definitions)}
            )
        if tools.choice == "none":
            return draft
        # The example of a call has the format's own tokens, and the list before it has none.
        listing, words = tools.listing(), tools.description(format_)
        words = words.replace(listing, self._control.cut(listing))
        return self._with_words(draft, words, self._control.find(words))

    def _ended(self, draft: _Draft, tools: Tools | None) -> _Draft:
        """The template's arguments then say whether it begins a turn, or goes on with one."""
        if not draft.chat:
            return draft
        template, (place, _, options, *_), chat = self._template, draft, draft.chat
        prefill = chats.prefill_of(chat, options)
        if tools is not None or "tools" not in options:
            chat = self._tool_use.with_calls_written(chat, self._tool_use.format_of(tools), place)
        block = template.block if self._encoder.can_append(chat) else None
        is_thought = bool(block and prefill and block.leaves_open(prefill))
        chat = chat[:-1] if prefill == "" or is_thought else chat
        options = {"continue_final_message": bool(prefill) and not is_thought, **options}
        options = {"add_generation_prompt": not options["continue_final_message"], **options}
        if options.get("documents"):
            without = template.render(chat, place, {**options, "documents": None})
            if template.render(chat, place, options) == without:
                raise GuidedError("this chat template leaves out documents: put them in a message")
        if block and prefill and is_thought:
            # A template would take it for an answer, and write an empty thought before it.
            text = template.render(chat, place, {**options, **template.thinking(True)})
            if text.rstrip().endswith(block.opening):
                text = text.rstrip().removesuffix(block.opening)
            return draft._replace(prompt=text + prefill, options={})
        return draft._replace(prompt=chat, options=options)

    def _state(self, draft: _Draft) -> State:
        template = self._template
        if template.block is None:
            return "unbegun"
        if isinstance(draft.prompt, str):
            is_chat = template.has_rendered(text := draft.prompt)
            is_marked = text.rstrip().endswith(template.block[:2])
            return template.state(text) if is_chat or is_marked else "unbegun"
        if prefill := chats.prefill_of(draft.chat, draft.options):
            return "open" if template.block.leaves_open(prefill) else "closed"
        return template.state(template.render(draft.chat, draft.place, draft.options))

    def _frame(self, draft: _Draft) -> Frame:
        if isinstance(draft.prompt, str):
            is_rendered = self._template.has_rendered(draft.prompt)
            return self._template.frame_after(draft.prompt) if is_rendered else Frame()
        frame = self._template.frame
        return frame if draft.begins_turn else frame._replace(lead="")

    def _with_endings(self, reader: Reader) -> Reader:
        return self._once(framed, reader, ("",), self._template.frame.endings)

    def _encode_with_lead(self, draft: _Draft, lead: str) -> tuple[Encoded, str]:
        """And what is left of `lead` for the model to write. A last space belongs to its token."""
        can_append = bool(draft.chat) and self._encoder.can_append(draft.chat)
        given = lead.removesuffix(" ") if can_append else ""
        return self._encode(draft, given), lead.removeprefix(given)

    def _encode(self, draft: _Draft, lead: str = "") -> Encoded:
        try:
            return self._encoder.encode(draft.prompt, draft.place, draft.options, lead)
        except GuidedError as error:
            if error.is_too_long and draft.is_described:
                error.args = (f"{error}, and that counts the description of the constraint",)
            raise

    def _continued(self, chat: Chat, reader: Reader, place: str) -> tuple[Chat, Reader]:
        """A prefilled turn that opens the JSON is a part of the output."""
        prefill = (chats.prefill_of(chat, self._options) or "").lstrip()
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


def _in_sentence(answer: Reader, lead: str) -> Reader:
    """With the full stop banned, a number would get more digits."""
    return Framed(answer, (f"{lead} ", lead), ("", "."))


def _announced(answer: Reader, block: Block) -> Reader:
    """After its thinking a model writes a sentence, unless the answer may be a document."""
    assert answer.constraint is not None
    if may_be_document(answer.constraint):
        return framed(answer, (block.answer,))
    return _in_sentence(answer, block.answer + _ANSWER)


def _thinking(answer: Reader, block: Block, state: State, cap: int | None) -> Reader:
    return Thinking(block, answer, is_open=state == "open", max_tokens=cap)


def _after_thinking(answer: Reader, block: Block, state: State) -> Reader:
    answer = framed(answer, (block.answer,))
    return AfterThinking(block, answer, is_open=state == "open", is_optional=True)


def _thinking_reply(reply: Reader, block: Block, state: State) -> Reader:
    return ThinkingReply(block, reply, is_open=state == "open", is_optional=True)


def _only_reasoning(wanted: Reasoning[Any]) -> Reader:
    return OnlyReasoning(FreeText(max_tokens=wanted.max_tokens))

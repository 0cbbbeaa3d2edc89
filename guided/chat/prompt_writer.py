"""Writes into a prompt what the model has to be told, and fits it to the chat template."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from guided.chat import chats
from guided.chat.chats import Chat
from guided.chat.descriptions import describe, describe_wrapped
from guided.chat.example_turns import between
from guided.chat.formats import FORMATS
from guided.chat.iso_dates import Kinds, kinds_in
from guided.chat.memo import Memo, Once
from guided.chat.parts import tools_within
from guided.chat.pending import Pending
from guided.chat.preamble import Preamble
from guided.chat.prompts import Encoded, Encoder, Prompt, Target
from guided.chat.readers import Reader, may_be_document
from guided.chat.short_values import ShortValue
from guided.chat.templates import Frame, State
from guided.chat.tools import Tools
from guided.composition.rest import accepts
from guided.constraint import Constraint
from guided.errors import ConstraintError, GuidedError
from guided.grammar.constraint import Grammar
from guided.schema.constraint import JsonSchema
from guided.util.snapshots import canonical

# A longer pattern or list of options would crowd the prompt out, and teach nothing.
_MOST_CHARACTERS = 8_000
# Shown a page of rules, small models wrote worse SQL than with none.
_MOST_GRAMMAR_CHARACTERS = 1_000
_MOST_KEY_BYTES = 1 << 18
_THINKING_OPTIONS = ("enable_thinking", "thinking", "reasoning_effort")


def _if_no_tool(letter: re.Match[str]) -> str:
    return f"If no tool is needed, {letter[0].lower()}"


def _fitted(target: Target, options: Mapping[str, Any], memo: Memo) -> Encoder:
    """What it has learnt of the template holds until the caller sets another."""
    make = partial(target.encoder_for, options)
    sources = [
        getattr(each, "chat_template", None) for each in (target.tokenizer, target.processor)
    ]
    key = canonical((sources, options), _MOST_KEY_BYTES)
    return memo.get(key, make) if key else make()


class PromptWriter:
    """For the prompts of one call. `options` are the template's."""

    def __init__(
        self,
        target: Target,
        describe: bool | None,
        raw: bool,
        options: Mapping[str, Any],
        system: str,
        memo: Memo,
    ) -> None:
        for name, value in ("describe", False if describe is None else describe), ("raw", raw):
            if not isinstance(value, bool):
                raise GuidedError(f"{name} must be True or False, not {value!r:.60}")
        self._describe, self._is_raw = describe, raw
        self.encoder = _fitted(target, options, memo)
        self.tool_use = self.encoder.tool_use
        self.template, self.control = self.encoder.template, self.encoder.control
        self.options = {
            name: value if name == "chat_template" else self.control.cut(value)
            for name, value in options.items()
        }
        self.once = Once(memo, (self.encoder, describe))
        self.preamble = Preamble(self.encoder, system, self.once)

    def begin(self, prompt: Prompt, place: str) -> Pending:
        """From a prompt that `encoder` has checked."""
        template = self.template
        if isinstance(prompt, str):
            is_final = self._is_raw or template.has_rendered(prompt)
            if is_final or not template.exists:
                if self.options:
                    raise GuidedError(
                        f"{place} is sent as it is, so no template gets "
                        f"{', '.join(self.options)}: pass a chat"
                    )
                return Pending(place, prompt, {}, is_final)
        return Pending(place, self.encoder.cut(chats.as_chat(prompt)), self.options)

    def describes(self, pending: Pending) -> bool:
        return bool(pending.chat) if self._describe is None else self._describe

    def is_unanswered(self, pending: Pending) -> bool:
        is_asking = pending.options.get("add_generation_prompt", True)
        return bool(
            pending.chat and is_asking and not chats.prefill_of(pending.chat, pending.options)
        )

    def is_set_to_think(self, pending: Pending) -> bool:
        """By the caller, and not just by the template's default."""
        block, options = self.template.block, pending.options
        if not pending.chat:
            return self.state(pending) == "open"
        if prefill := chats.prefill_of(pending.chat, options):
            return block is not None and block.leaves_open(prefill)
        is_asked = any(options.get(name) not in (None, False, "none") for name in _THINKING_OPTIONS)
        return is_asked and self.template.thinks

    def with_labels(self, pending: Pending, words: str, are_needed: bool) -> Pending:
        """Words that `are_needed` are left out only if the caller says so."""
        turns, pending = self._described_turns(pending, None), self.preamble.with_examples(pending)
        is_asked = self._describe or (are_needed and self._describe is None and not self._is_raw)
        if words and (is_asked or self.describes(pending)):
            return self._with_description(pending, words, turns)
        return pending

    def instructed(
        self, pending: Pending, reader: Reader, value: ShortValue | None = None
    ) -> Pending:
        """With the tools and the description in it, and ready for the template."""
        if (constraint := reader.described) is None:
            return self.ended(self.preamble.with_examples(pending), None)
        if isinstance(constraint, Tools):
            pending = self.preamble.with_examples(pending, constraint)
            return self.ended(self._with_tools(pending, constraint, is_whole=True), constraint)
        if pending.chat and "tools" not in pending.options:
            # First, since a result that becomes a user's message is where the description belongs.
            format_ = self.tool_use.format_of(None)
            chat = self.tool_use.with_calls_written(pending.chat, format_, pending.place, "")
            pending = pending._replace(prompt=chat)
        turns = self._described_turns(pending, None if value else constraint)
        if value is not None and pending.examples:
            framed = self.once(between, pending.examples, value.lead, value.closing)
            pending = pending._replace(examples=framed)
        pending = self.preamble.with_examples(pending, constraint)
        if self.describes(pending):
            words = self.once(self._words, constraint, value and value.words)
            pending = self._with_description(pending, words, turns)
        for tools in self.once(tools_within, constraint):
            pending = self._with_tools(pending, tools, is_whole=False)
        return self.ended(pending, None)

    def _described_turns(self, pending: Pending, constraint: Constraint | None) -> list[int]:
        """Among the user's. It is where the latest run of answers that satisfy `constraint` began.

        So a chat that grows under one constraint keeps its prefix. Examples are such a run too.
        """
        chat, run = list(pending.chat), 0
        chat = chat[: -1 if chat and chat[-1]["role"] == "assistant" else None]
        while constraint and [each["role"] for each in chat[-3:]] == ["user", "assistant", "user"]:
            if not self.once(accepts, constraint, "".join(chats.texts_of(chat[-2:-1])).strip()):
                break
            del chat[-2:]
            run += 1
        is_unbroken = all(each["role"] != "assistant" for each in chat)
        return [0] * bool(pending.examples) + [-1 - run] * (not (pending.examples and is_unbroken))

    def _words(self, constraint: Constraint, words: str | None) -> str:
        try:
            words = words or describe(constraint)
        except ConstraintError:
            if self._describe:
                raise
            return ""
        # A schema's keys are never left out, as no answer can be right without them.
        is_wanted = self._describe or (
            isinstance(constraint, JsonSchema) and may_be_document(constraint)
        )
        most = _MOST_GRAMMAR_CHARACTERS if isinstance(constraint, Grammar) else _MOST_CHARACTERS
        return words if is_wanted or len(words) <= most else ""

    def kinds_of(self, reader: Reader) -> Kinds:
        """Whether the model is told to write dates, and times."""
        return self.once(self._kinds, reader.described)

    def _kinds(self, constraint: Constraint | None) -> Kinds:
        if constraint is None:
            return kinds_in("")
        words = [self.once(self._words, constraint, None)]
        for tools in self.once(tools_within, constraint):
            answer = tools.answer_reader.described
            words += [tools.listing(), self._words(answer, None) if answer else ""]
        return kinds_in("\n".join(words))

    def _told_answer(self, pending: Pending, tools: Tools, format_: str) -> str:
        is_told = self.describes(pending) and tools.answering(format_)
        return self.once(self._answer_words, tools, format_) if is_told else ""

    def _answer_words(self, tools: Tools, format_: str) -> str:
        answering, answer = tools.answering(format_), tools.answer_reader.described
        assert answering is not None and answer is not None
        words = self._words(answer, None)
        return describe_wrapped(answer, words) if answering.is_wrapped else words

    def _with_description(self, pending: Pending, words: str, turns: list[int]) -> Pending:
        self.preamble.check_room(pending, "a description", ", or describe=False")
        described = pending._replace(is_final=False)
        for turn in turns:
            described = self.with_words(described, words, turn=turn)
        return described._replace(is_described=bool(words), is_final=pending.is_final)

    def with_words(
        self, pending: Pending, words: str, spared: Iterable[str] = (), turn: int = 0
    ) -> Pending:
        """Before one of the user's messages."""
        if pending.is_final or not words:
            return pending
        words = self.control.cut(words, list(spared))
        if not pending.chat:
            return pending._replace(prompt=f"{words}\n\n{pending.prompt}")
        return pending._replace(
            prompt=chats.with_words(pending.chat, pending.place, words, "", turn)
        )

    def _with_tools(self, pending: Pending, tools: Tools, is_whole: bool) -> Pending:
        """As a part of a larger constraint, they keep the format that they were built with."""
        format_ = self.tool_use.format_of(tools) if is_whole else tools.format or "plain"
        if "tools" in pending.options:
            raise GuidedError("the template gets its tools from guided.Tools: leave out 'tools'")
        prefill = pending.chat and chats.prefill_of(pending.chat, pending.options)
        if is_whole and prefill and any(each in prefill for each in FORMATS[format_].openings):
            raise GuidedError(
                f"{pending.place} has a prefilled call: name its tool as the choice instead"
            )
        is_named = any(tool.name in pending.prompt for tool in tools.tools)
        if pending.is_final and not (is_named or self._is_raw):
            raise GuidedError(
                f"{pending.place} is a rendered chat that has none of the tools: "
                "pass a list of messages"
            )
        definitions = is_whole and pending.chat and self.once(self._definitions, tools)
        # Told both here and after a result, a model that was not trained on tools calls again.
        is_told_later = is_whole and any(each["role"] == "tool" for each in pending.chat)
        words = self._told_answer(pending, tools, format_)
        if words and (definitions or not is_told_later):
            # A schema's own words come before the instruction.
            words = re.sub(r"(?m)^(?=Answer |Begin ).", _if_no_tool, words, count=1)
            pending = self.with_words(pending, words)
        if definitions:
            return pending._replace(options={**pending.options, "tools": definitions})
        if tools.choice == "none":
            return pending
        words = self.once(self._tool_words, tools, format_)
        return self.with_words(pending, words, self.control.find(words))

    def _definitions(self, tools: Tools) -> object:
        return self.control.cut(self.tool_use.definitions(tools))

    def _tool_words(self, tools: Tools, format_: str) -> str:
        """The example of a call has the format's own tokens, and the list before it has none."""
        listing = tools.listing()
        return tools.description(format_).replace(listing, self.control.cut(listing))

    def ended(self, pending: Pending, tools: Tools | None) -> Pending:
        """The template's arguments then say whether it begins a turn, or goes on with one."""
        if not (pending := self.preamble.with_system(pending)).chat:
            return pending
        template, (place, _, options, *_), chat = self.template, pending, pending.chat
        prefill = chats.prefill_of(chat, options)
        if tools is not None or "tools" not in options:
            chat = self._with_history(pending, tools)
        block = template.block if self.encoder.can_append(chat) else None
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
            return pending._replace(prompt=text + prefill, options={})
        return pending._replace(prompt=chat, options=options)

    def _with_history(self, pending: Pending, tools: Tools | None) -> Chat:
        """A typed answer is asked for again after results.

        Otherwise a small model would begin a sentence, of which the mask makes the same call again.
        """
        format_, place = self.tool_use.format_of(tools), pending.place
        if tools is None or tools.answer is None:
            return self.tool_use.with_calls_written(pending.chat, format_, place)
        words = self.control.cut(self._told_answer(pending, tools, format_))
        return self.tool_use.with_calls_written(pending.chat, format_, place, "", words)

    def state(self, pending: Pending) -> State:
        template = self.template
        if template.block is None:
            return "unbegun"
        if isinstance(pending.prompt, str):
            is_chat = template.has_rendered(text := pending.prompt)
            is_marked = text.rstrip().endswith(template.block[:2])
            return template.state(text) if is_chat or is_marked else "unbegun"
        if prefill := chats.prefill_of(pending.chat, pending.options):
            return "open" if template.block.leaves_open(prefill) else "closed"
        return template.state(template.render(pending.chat, pending.place, pending.options))

    def frame(self, pending: Pending) -> Frame:
        if isinstance(pending.prompt, str):
            is_rendered = self.template.has_rendered(pending.prompt)
            return self.template.frame_after(pending.prompt) if is_rendered else Frame()
        frame = self.template.frame
        return frame if pending.begins_turn else frame._replace(lead="")

    def encode_for_answer(self, pending: Pending, more: str = "") -> tuple[Encoded, str]:
        """As `encode_with_lead`, with no thinking, up to where the answer goes on after `more`."""
        pending = self.ended(pending.with_options(self.template.thinking(False)), None)
        lead, block = self.frame(pending).lead, self.template.block
        if block and not lead and self.state(pending) == "open":
            lead = f"{block.closing}\n\n{block.answer}"
        return self.encode_with_lead(pending, lead + more)

    def encode_with_lead(self, pending: Pending, lead: str) -> tuple[Encoded, str]:
        """And what is left of `lead` for the model to write. A last space belongs to its token."""
        can_append = bool(pending.chat) and self.encoder.can_append(pending.chat)
        given = lead.removesuffix(" ") if can_append else ""
        return self.encode(pending, given), lead.removeprefix(given)

    def encode(self, pending: Pending, lead: str = "") -> Encoded:
        try:
            return self.encoder.encode(pending.prompt, pending.place, pending.options, lead)
        except GuidedError as error:
            if error.is_too_long and pending.is_described:
                error.args = (f"{error}, and that counts the description of the constraint",)
            raise

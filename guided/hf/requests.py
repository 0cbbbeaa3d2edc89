"""Turns a prompt and what is wanted of it into what the model is given, and a reader."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from guided import Choice, FreeText, JsonSchema, Reasoning, Tools
from guided.chat import chats
from guided.chat.calls import ThinkingReply
from guided.chat.chats import Chat
from guided.chat.descriptions import describe
from guided.chat.formats import FORMATS
from guided.chat.readers import Continuing, Reader, reader_of
from guided.chat.reasoning import (
    AfterReasoning,
    Announced,
    Block,
    InSentence,
    OnlyReasoning,
    Thinking,
)
from guided.chat.templates import Template
from guided.chat.tool_use import ToolUse
from guided.composition.rest import may_begin
from guided.errors import ConstraintError, GuidedError, brief
from guided.hf.prompts import Encoded, Prompt, check_prompt, encode, split_processor
from guided.vocabulary.vocabulary import cached_contents

_THINK = "Think step by step."
# In a new turn, or after a line break, small models begin a sentence that the mask then cuts short.
_ANSWER = "The answer is:"
_GO_ON = "Now do it."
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


def _announced(block: Block, answer: Reader) -> Reader:
    """After its thinking a model writes a sentence, unless the answer may be a document."""
    assert answer.constraint is not None
    if not any(may_begin(answer.constraint, each) for each in "{["):
        return Announced((block.answer or "\n") + _ANSWER.removesuffix(":"), InSentence(answer))
    return Announced(block.answer, answer) if block.answer else answer


class Requests:
    """Makes those of one call."""

    def __init__(self, given: Any, describes: bool, options: Mapping[str, Any]) -> None:
        self._given, self._describes, self._options = given, describes, options
        processor, self._tokenizer = split_processor(given)
        self._template = Template(
            processor if chats.has_chat_format(processor) else self._tokenizer, options
        )
        self._tool_use = ToolUse(self._template)
        self._known: dict[tuple[object, ...], Any] = {}

    def _once(self, make: Callable[[], Any], owner: object, *key: object) -> Any:
        """Prompts that share a constraint share its reader, and so its index."""
        if (id(owner), *key) not in self._known:
            self._known[(id(owner), *key)] = make(), owner
        return self._known[(id(owner), *key)][0]

    def reader(self, wanted: object) -> Reader:
        if isinstance(wanted, Reasoning):
            return wanted.answer_reader
        reader: Reader = self._once(partial(reader_of, wanted), wanted)
        return reader

    def make(self, number: int, place: str, prompt: Prompt, wanted: object) -> Request:
        check_prompt(prompt, place)
        reasoning = wanted if isinstance(wanted, Reasoning) else None
        reader = self.reader(wanted)
        is_worded = reasoning or isinstance(reader.constraint, Tools) or self._describes
        if isinstance(prompt, str) and is_worded and self._is_question(prompt):
            prompt = [{"role": "user", "content": prompt}]
        if isinstance(prompt, str) and self._options:
            raise GuidedError(
                f"{place} is a string, so no template gets {', '.join(self._options)}: pass a chat"
            )
        if reasoning is None:
            return self._direct(number, place, prompt, reader)
        return self._reasoned(number, place, prompt, reasoning)

    def for_labels(self, number: int, place: str, prompt: Prompt, labels: Choice) -> Request:
        """A label is scored where the answer begins, so the model is asked not to think."""
        check_prompt(prompt, place)
        if isinstance(prompt, str) and self._describes and self._is_question(prompt):
            prompt = [{"role": "user", "content": prompt}]
        options, block = self._options, self._template.block
        if isinstance(prompt, str):
            return self.make(number, place, prompt, labels)
        if block is not None and not chats.uses_mistral_common(self._tokenizer):
            options = {"enable_thinking": False, **options}
        prompt, options = self._instructed(prompt, self.reader(labels), place, options)
        lead = "" if options["continue_final_message"] else self._template.answer_lead
        if block is not None and self._state(prompt, place, options, block) == "open":
            lead = f"{block.closing}\n\n"
        encoded = encode(self._given, prompt, place, options)
        return Request(
            number, encoded, self.reader(labels), label_lead=lead + (block.answer if block else "")
        )

    def _is_rendered(self, text: str) -> bool:
        names = self._once(lambda: list(cached_contents(self._tokenizer).special_tokens), self)
        return any(name in text for name in names)

    def _is_question(self, text: str) -> bool:
        return chats.has_chat_format(self._template.formatter) and not self._is_rendered(text)

    def _direct(self, number: int, place: str, prompt: Prompt, reader: Reader) -> Request:
        if not isinstance(prompt, str) and isinstance(reader.constraint, JsonSchema):
            prompt, reader = self._continued(prompt, reader, place)
        prompt, options = self._instructed(prompt, reader, place, self._options)
        if isinstance(tools := reader.constraint, Tools):
            reader = self._tool_use.reader(tools, () if isinstance(prompt, str) else prompt)
            block = self._template.block
            if block and (state := self._state(prompt, place, options, block)) != "closed":
                make = partial(
                    ThinkingReply, block, reader, is_open=state == "open", is_optional=True
                )
                reader = self._once(make, reader, state)
        return Request(number, encode(self._given, prompt, place, options), reader)

    def _reasoned(self, number: int, place: str, prompt: Prompt, wanted: Reasoning[Any]) -> Request:
        answer, block, cap = wanted.answer_reader, self._template.block, wanted.max_tokens
        if block is not None:
            given = {"enable_thinking": True, **self._options}
            is_fixed = isinstance(prompt, str) or chats.uses_mistral_common(self._tokenizer)
            whole, options = self._instructed(
                prompt, answer, place, self._options if is_fixed else given
            )
            if (state := self._state(whole, place, options, block)) != "closed":
                if isinstance(tools := answer.constraint, Tools):
                    answer = self._tool_use.reader(tools, () if isinstance(whole, str) else whole)
                else:
                    answer = self._once(partial(_announced, block, answer), answer, block)
                make = partial(Thinking, block, answer, is_open=state == "open", max_tokens=cap)
                reader = self._once(make, wanted, state)
                return Request(number, encode(self._given, whole, place, options), reader, cap or 0)

        # Such a model shows that it has done only by ending its turn, so it is run twice.
        first = prompt if isinstance(prompt, str) else chats.with_words(prompt, place, after=_THINK)
        sequel = partial(self._answer_after, number, place, first, answer)
        reader = self._once(lambda: OnlyReasoning(FreeText(max_tokens=cap)), wanted)
        if isinstance(tools := answer.constraint, Tools):  # without a way to call them yet
            first = self._with_words(first, place, tools.listing())
        whole, options = self._with_ending(first, place, self._options, None)
        return Request(number, encode(self._given, whole, place, options), reader, cap or 0, sequel)

    def _answer_after(
        self, number: int, place: str, prompt: Prompt, answer: Reader, text: str
    ) -> Request:
        has_tools = isinstance(answer.constraint, Tools)
        said = text.rstrip() + ("" if has_tools else f"\n\n{_ANSWER}")
        if isinstance(prompt, str):
            prompt += said + "\n\n" * has_tools
        else:
            begun = chats.prefill_of(prompt, self._options)
            turn = {"role": "assistant", "content": (begun or "") + said}
            prompt = [*prompt[: len(prompt) - (begun is not None)], turn]
            prompt = [*prompt, {"role": "user", "content": _GO_ON}] if has_tools else prompt
        if has_tools:
            request = self._direct(number, place, prompt, answer)
        else:
            prompt, options = self._instructed(prompt, answer, place, self._options)
            reader = self._once(partial(InSentence, answer), answer, ".")
            request = Request(number, encode(self._given, prompt, place, options), reader)
        return replace(request, reader=AfterReasoning(text.strip(), request.reader))

    def _instructed(
        self, prompt: Prompt, reader: Reader, place: str, options: Mapping[str, Any]
    ) -> tuple[Prompt, Mapping[str, Any]]:
        """With the tools or the description in it, and the template's arguments for it."""
        tools = reader.constraint if isinstance(reader.constraint, Tools) else None
        words = ""
        if tools is not None:
            self._check_for_tools(prompt, tools, place, options)
            if definitions := self._tool_use.definitions(tools):
                options = {**options, "tools": definitions}
            elif tools.choice != "none" and not (
                isinstance(prompt, str) and self._is_rendered(prompt)
            ):
                words = tools.description(self._tool_use.format_of(tools))
        elif self._describes and (described := reader.described) is not None:
            words = self._once(partial(describe, described), described, "words")
            if isinstance(prompt, str) and self._is_rendered(prompt):
                raise GuidedError(
                    f"{place} is a rendered chat, which has no room for a description"
                )
        return self._with_ending(self._with_words(prompt, place, words), place, options, tools)

    def _with_words(self, prompt: Prompt, place: str, words: str) -> Prompt:
        if not isinstance(prompt, str):
            return chats.with_words(prompt, place, before=words) if words else prompt
        return f"{words}\n\n{prompt}" if words and not self._is_rendered(prompt) else prompt

    def _check_for_tools(
        self, prompt: Prompt, tools: Tools, place: str, options: Mapping[str, Any]
    ) -> None:
        if "tools" in options:
            raise GuidedError("the template gets its tools from guided.Tools: leave out 'tools'")
        if not isinstance(prompt, str):
            prefill = chats.prefill_of(prompt, options) or ""
            if any(each in prefill for each in FORMATS[self._tool_use.format_of(tools)].openings):
                raise GuidedError(
                    f"{place} has a prefilled call: name its tool as the choice instead"
                )
        elif self._is_rendered(prompt) and not any(tool.name in prompt for tool in tools.tools):
            raise GuidedError(
                f"{place} has a special token, as a rendered chat does, but none of the tools: "
                "pass a list of messages"
            )

    def _with_ending(
        self, prompt: Prompt, place: str, options: Mapping[str, Any], tools: Tools | None
    ) -> tuple[Prompt, Mapping[str, Any]]:
        """The template's arguments then say whether it begins a turn, or goes on with one."""
        if isinstance(prompt, str):
            return prompt, options
        template, prefill = self._template, chats.prefill_of(prompt, options)
        if tools is not None or "tools" not in options:
            prompt = self._tool_use.with_calls_written(
                prompt, self._tool_use.format_of(tools), place
            )
        is_thought = bool(prefill) and template.is_open_thought(prompt, prefill or "")
        prompt = prompt[:-1] if prefill == "" or is_thought else prompt
        options = {"continue_final_message": bool(prefill) and not is_thought, **options}
        options = {"add_generation_prompt": not options["continue_final_message"], **options}
        if options.get("documents"):
            without = template.render(prompt, place, {**options, "documents": None})
            if template.render(prompt, place, options) == without:
                raise GuidedError("this chat template leaves out documents: put them in a message")
        if prefill and is_thought and template.block:
            # A template would take it for an answer, and write an empty thought before it.
            text, opening = template.render(prompt, place, options), template.block.opening
            is_opened = text.rstrip().endswith(opening)
            return (text.rstrip().removesuffix(opening) if is_opened else text) + prefill, options
        return prompt, options

    def _state(self, prompt: Prompt, place: str, options: Mapping[str, Any], block: Block) -> str:
        """Whether the prompt leaves the thinking "open", "closed" or "unbegun"."""
        if isinstance(prompt, str):
            text, prefill = prompt, ""
        else:
            text, prefill = (
                self._template.render(prompt, place, options),
                chats.prefill_of(prompt, options) or "",
            )
        _, opening, thought = text.rpartition(block.opening)
        # In a chat, only the template or a prefilled turn can open it, and never the user's text.
        may_be_open = (
            isinstance(prompt, str)
            or block.opening in prefill
            or thought.strip() == prefill.strip()
        )
        if (
            opening
            and may_be_open
            and block.closing not in thought
            and not self._is_rendered(thought)
        ):
            return "open"
        # Harmony's closing also begins every turn.
        is_closed = text.rstrip().endswith(block.closing) and not block.sign
        return "closed" if prefill or is_closed else "unbegun"

    def _continued(self, chat: Chat, reader: Reader, place: str) -> tuple[Chat, Reader]:
        """A prefilled turn that opens the JSON is a part of the output."""
        prefill = (chats.prefill_of(chat, self._options) or "").lstrip()
        if not prefill.startswith(("{", "[")) or not (last := _LAST_MEMBER.search(prefill)):
            return chat, reader
        given = prefill[: last.start()]
        try:
            reader = self._once(partial(Continuing, reader, given, last[0]), reader, prefill)
        except ConstraintError:
            raise GuidedError(
                f"{place} has a prefilled turn that no valid output begins with: {brief(prefill)}"
            ) from None
        return [*chat[:-1], {"role": "assistant", "content": given}], reader

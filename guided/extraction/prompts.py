"""The prompt for one piece of a text, up to where the model's JSON begins."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from guided.chat import chats
from guided.chat.control_tokens import CUT
from guided.chat.examples import Example, GivenExamples
from guided.chat.memo import Memo
from guided.chat.prompt_writer import PromptWriter
from guided.chat.prompts import Encoded, Target
from guided.chat.readers import Reader
from guided.errors import GuidedError
from guided.extraction.demonstrations import INSTRUCTION, demonstrations_for
from guided.extraction.questions import Questions

_SHARE_OF_CONTEXT = 0.5


class Prompts:
    """For the texts of one call. `options` are the template's."""

    def __init__(
        self,
        target: Target,
        questions: Questions,
        system: str | None,
        examples: Iterable[Example],
        options: Mapping[str, Any],
        memo: Memo,
    ) -> None:
        self._target, self._words = target, questions.words
        system = "\n\n".join(filter(None, [INSTRUCTION, system]))
        self._writer = PromptWriter(target, False, False, options, system, memo)
        # An encoder's prompt cannot hold the start of an answer.
        self.can_begin = self._writer.encoder.can_frame and not target.has_encoder
        shown = [_in_wrapper(each, questions) for each in examples]
        for each in shown:
            self._writer.encoder.check(each.chat, f"the input of {each.place}")
        if shown:
            chat = chats.with_words(shown[0].chat, shown[0].place, self._words, turn=0)
            self._examples, self._words = (shown[0]._replace(chat=chat), *shown[1:]), ""
        else:
            self._examples = self._with_room(demonstrations_for(questions.place))

    def _with_room(self, shown: tuple[Example, ...]) -> tuple[Example, ...]:
        """guided's own examples give way where they would crowd the text out."""
        texts = [text for each in shown for text in (*chats.texts_of(each.chat), each.text)]
        size = self.count("\n".join([*texts, self._words]), "the description of the schema")
        return shown if size < _SHARE_OF_CONTEXT * (self._target.longest_prompt or math.inf) else ()

    def count(self, text: str, place: str) -> int:
        """Its tokens."""
        return self._writer.encoder.count(text, place)

    def size(self, prompt: Encoded) -> int:
        """In tokens, even if it has no ids."""
        if prompt.token_ids is not None:
            return prompt.length
        return self.count("\n".join(chats.texts_of(prompt.chat)), prompt.place)

    def encode(self, text: str, place: str) -> Encoded:
        writer = self._writer
        writer.encoder.check(text, place)
        text = "\n\n".join(filter(None, [self._words, text]))
        # A text is never a prompt of its own, even if it looks like a rendered chat.
        chat = [{"role": "user", "content": text}]
        pending = writer.begin(chat if writer.template.exists else writer.control.cut(text), place)
        pending = writer.preamble.with_examples(pending._replace(examples=self._examples))
        if not (pending.chat or self._examples):
            pending = pending._replace(prompt=f"{pending.prompt}\n")
        encoded, rest = writer.encode_for_answer(pending)
        return self._extended(encoded, rest.removesuffix(" "))

    def begun(self, prompt: Encoded, json_text: str) -> Encoded:
        """With the start of the model's answer."""
        return self._extended(prompt, self._writer.control.cut(json_text))

    def _extended(self, prompt: Encoded, text: str) -> Encoded:
        if prompt.token_ids is None or not text:
            return prompt.begun(text)
        token_ids = prompt.token_ids + self._writer.control.encode(CUT + text, prompt.place)
        if (most := self._target.longest_prompt) is not None and len(token_ids) > most:
            raise GuidedError(
                f"{prompt.place} and the values so far fill the model's context of {most + 1:,} "
                "tokens: pass a lower piece_tokens"
            )
        return prompt._replace(token_ids=token_ids)


def written_examples(examples: GivenExamples, reader: Reader) -> Iterable[Example]:
    written = examples.written(reader, False, "")
    for fault in written.faults.values():
        raise GuidedError(fault)
    return written.examples


def _in_wrapper(example: Example, questions: Questions) -> Example:
    if questions.wrapper is None:
        return example
    return example._replace(text=f"{questions.opening} {example.text}}}")

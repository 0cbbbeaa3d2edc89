"""Finds out how a chat template writes thinking and answers, by rendering small chats."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from guided.chat import chats
from guided.chat.chats import Chat
from guided.chat.reasoning import BLOCKS, THINK, Block
from guided.composition.text import find_names
from guided.errors import GuidedError

_QUESTION, _ANSWER = "guided0question", "guided0answer"
_ASKED: Chat = [{"role": "user", "content": _QUESTION}]
_ANSWERED: Chat = [*_ASKED, {"role": "assistant", "content": _ANSWER}]

State = Literal["unbegun", "open", "closed"]


class Frame(NamedTuple):
    """What a template writes around an answer that has no thinking before it."""

    lead: str = ""  # after the prompt
    endings: tuple[str, ...] = ()  # of which one may come before the end token


class Template:
    """`formatter` is a tokenizer or a processor, which need not have a template.

    `ends` are the names of the tokens at which the model is stopped.
    """

    def __init__(
        self, formatter: Any, options: Mapping[str, Any], ends: Collection[str] = ()
    ) -> None:
        self.formatter, self._ends = formatter, ends
        self._options = {key: options[key] for key in options.keys() - {*chats.ENDINGS, "tools"}}
        self.is_text = not chats.uses_mistral_common(formatter)
        self.exists = chats.has_chat_format(formatter) or "chat_template" in options
        source = options.get("chat_template") or getattr(formatter, "chat_template", None) or ""
        self.source = str(source if self.is_text else formatter.all_special_tokens)

    def render(self, chat: Chat, place: str, options: Mapping[str, Any]) -> str:
        if not self.is_text:
            token_ids = chats.encode_by_mistral_common(self.formatter, chat, place, options)
            return str(self.formatter.decode(token_ids)).replace("\u2581", " ")
        fitted = chats.fit_to_template(self.formatter, chat, place, options)
        return str(chats.apply_template(self.formatter, fitted, place, tokenize=False, **options))

    def probe(self, chat: Chat, **options: Any) -> str:
        """A small chat as the template writes it, or nothing if it refuses."""
        with contextlib.suppress(GuidedError):
            if not self.is_text:
                return self.render(chat, "", options)
            options = {**self._options, "add_generation_prompt": True, **options}
            return str(chats.apply_template(self.formatter, chat, "", tokenize=False, **options))
        return ""

    def _written(self, chat: Chat, **options: Any) -> str:
        """As `probe`, for a chat that has only text, in whichever form the template takes that."""
        with contextlib.suppress(GuidedError):
            is_asking = chat[-1]["role"] == "user"
            options = {**self._options, "add_generation_prompt": is_asking, **options}
            return self.render(chat, "", options)
        return ""

    @cached_property
    def block(self) -> Block | None:
        """The template's markers for thinking. A vocabulary may have some that it never learnt."""
        return next((each for each in BLOCKS if _has_block(self.source, each)), None)

    @cached_property
    def thinks(self) -> bool:
        """Many templates name `</think>` only to take it out of earlier turns."""
        if self.block is not THINK:
            return self.block is not None
        on, off = (self._written(_ASKED, enable_thinking=each) for each in (True, False))
        return on != off or THINK.opening in on or THINK.closing in on

    @cached_property
    def has_system_role(self) -> bool:
        return _ANSWER in self._written([{"role": "system", "content": _ANSWER}, *_ASKED])

    def thinking(self, is_on: bool) -> dict[str, Any]:
        """The option that asks for it, or against it."""
        return {"enable_thinking": is_on} if self.is_text and self.thinks else {}

    @cached_property
    def frame(self) -> Frame:
        """With thinking switched off, unless the caller has switched it on."""
        return self._frame(self.thinking(False) | self._options)

    def _frame(self, options: Mapping[str, Any]) -> Frame:
        if not (self.exists and self.is_text):
            return Frame()
        # From the question on, since a date in a system message may change.
        asked, answered = (
            self._written(each, **options).partition(_QUESTION)[2] for each in (_ASKED, _ANSWERED)
        )
        before, answer, after = answered.partition(_ANSWER)
        lead = before.removeprefix(asked) if answer and before.startswith(asked) else ""
        if self.block and self.state(asked + lead) == "open":
            # The template opens the thinking, and leaves it out of earlier turns.
            gap = "\n" * asked.endswith("\n")
            lead = gap + self.block.closing + 2 * gap + self.block.answer
        return Frame(lead, self._endings(after))

    def _endings(self, after: str) -> tuple[str, ...]:
        """Up to the first end token. If there is none, each marker may be the last."""
        if stops := [after.index(each) for each in self._ends if each in after]:
            return tuple(filter(None, [after[: min(stops)]]))
        return tuple(after[: each.end()] for each in reversed(find_names(after)))

    def frame_after(self, text: str) -> Frame:
        """For a chat that the caller has rendered, with thinking on or off."""
        for options in self._options, self.thinking(False), self.thinking(True):
            asked = self._written(_ASKED, **options).partition(_QUESTION)[2]
            if asked and text.endswith(asked):
                return self._frame(options)
        return Frame("", self.frame.endings)

    def state(self, text: str) -> State:
        """Of the thinking, at the end of a prompt."""
        if (block := self.block) is None:
            return "unbegun"
        _, opening, thought = text.rpartition(block.opening)
        if opening and block.closing not in thought and self._turn_opening not in thought:
            return "open"
        # Harmony's closing also begins every turn.
        return "closed" if text.rstrip().endswith(block.closing) and not block.sign else "unbegun"

    @cached_property
    def _turn_opening(self) -> str:
        """What comes last before the model's turn, besides any thinking."""
        asked, bare = (
            self._written(_ASKED, add_generation_prompt=each).partition(_QUESTION)[2]
            for each in (True, False)
        )
        opening = asked.removeprefix(bare).strip() or asked
        for marker in self.block[:2] if self.block else ():
            opening = opening.partition(marker)[0]
        return opening.strip() or "\0"

    def has_rendered(self, text: str) -> bool:
        """Whether a text begins and ends as this template writes a chat."""
        if not self.exists or not self._beginning.match(text):
            return False
        ends = self._turn_ends
        if ends and not any(each in text for each in ends) and not find_names(self._turn_opening):
            return False  # "User: ... Assistant: ..." is how people write a transcript too.
        _, opening, turn = text.rpartition(self._turn_opening)
        names = [each[0] for each in find_names(turn) if each[0] in ends]
        # The model's turn may have been begun for it, and may go on after a tool's result.
        is_begun = bool(opening) and (not names or "tool" in names[-1].lower())
        return is_begun or text.rstrip().endswith(ends)

    @cached_property
    def _turn_ends(self) -> tuple[str, ...]:
        after = self._written(_ANSWERED).partition(_ANSWER)[2]
        asked = self._written(_ASKED, add_generation_prompt=False).partition(_QUESTION)[2]
        results = [each[0] for each in find_names(self.source) if "tool" in each[0].lower()]
        return (*(each[0] for each in find_names(after + asked)), *self._ends, *results)

    @cached_property
    def _beginning(self) -> re.Pattern[str]:
        """The first marker, and any role that is joined to it. A tokenizer may add the BOS."""
        tokenizer = getattr(self.formatter, "tokenizer", None) if self.is_text else None
        start = getattr(tokenizer or self.formatter, "bos_token", None) or ""
        instructed = ([{"role": r, "content": _QUESTION}, *_ASKED] for r in ("system", "developer"))
        heads = []
        for text in filter(None, map(self._written, (_ASKED, *instructed))):
            head = text.partition(_QUESTION)[0]
            for each in {head, head.removeprefix(start)} - {""}:
                marker = next(iter(find_names(each)), None)
                stop = marker.end() if marker else len(each)
                heads.append(re.escape(each[:stop]) + r"\w" * each[stop : stop + 1].isalpha())
        return re.compile("|".join(heads) or "(?!)")


def _has_block(source: str, block: Block) -> bool:
    return (
        block.sign in source if block.sign else block.closing in source or block.opening in source
    )

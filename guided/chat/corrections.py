"""Extends a prompt with what the model wrote, and with words about it.

The new tokens go after the old ones, which are not encoded again. A template may rewrite earlier
turns, and a text has several tokenisations, so a fresh rendering may lose its prefix.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import takewhile
from typing import Any

from guided.chat import chats
from guided.chat.chats import Chat
from guided.chat.control_tokens import CUT
from guided.chat.prompts import Encoded, Target
from guided.errors import GuidedError

# It stands for the model's text in a small chat, to show which tokens follow such a text.
MARK = "guided0mark"
_NOT_FOR_A_NEW_TURN = (*chats.ENDINGS, "tools", "documents")
_LONGEST_CUE = 32  # in tokens


class Corrections:
    """For the prompts of one call. `options` are the template's."""

    def __init__(self, target: Target, options: Mapping[str, Any], is_raw: bool) -> None:
        self._vocabulary, self._longest = target.vocabulary, target.longest_prompt
        self._encoder = target._replace(longest_prompt=None).encoder_for(options)
        self._template, self._is_raw = self._encoder.template, is_raw
        self._cut = self._encoder.control.cut
        self._options = {k: v for k, v in options.items() if k not in _NOT_FOR_A_NEW_TURN}

    def corrected(
        self, prompt: Encoded, text: str, token_ids: list[int] | None, words: str, first: Encoded
    ) -> Encoded:
        """After `prompt` the model wrote `text`. It hears `words`, and starts as after `first`."""
        if prompt.token_ids is None or first.token_ids is None:
            return self._with_messages(prompt, text, words, first)
        written = self._plain(text) if token_ids is None else token_ids
        if self._is_chat(first.token_ids):
            joint = self._turn(words, first.token_ids)
            # The model may have written some of what the template puts after an answer.
            sizes = range(1, min(len(joint), len(written)) + 1)
            joint = joint[max((n for n in sizes if written[-n:] == joint[:n]), default=0) :]
        else:
            joint = [*self._plain(f"\n\n{words}\n"), *self._cue(first.token_ids), *self._added]
        return self._extended(prompt, written + joint)

    def continued(self, prompt: Encoded, reasoning: str, second: Encoded) -> Encoded:
        """From the first of two passes to the second. `second` has `MARK` for its reasoning."""
        if prompt.token_ids is None or second.token_ids is None:
            at = max(n for n, each in enumerate(second.chat) if each["role"] == "assistant")
            said = "".join(chats.texts_of([second.chat[at]])).replace(MARK, self._cut(reasoning))
            turns = [_message("assistant", said), *second.chat[at + 1 :]]
            return second._replace(chat=[*_without_prefill(prompt)[0], *turns])
        rest = self._after_mark(second.token_ids)
        return self._extended(prompt, self._plain(reasoning.rstrip()) + rest)

    def _extended(self, prompt: Encoded, more: list[int]) -> Encoded:
        assert prompt.token_ids is not None
        token_ids = self._without_added(prompt.token_ids) + more
        if self._longest is not None and len(token_ids) > self._longest:
            raise GuidedError(
                f"its prompt would have {len(token_ids):,} tokens, and the model's context takes "
                f"at most {self._longest:,}"
            )
        return prompt._replace(token_ids=token_ids)

    def _with_messages(self, prompt: Encoded, text: str, words: str, first: Encoded) -> Encoded:
        """A chat with media has no tokens yet."""
        (chat, begun), prefill = _without_prefill(prompt), _without_prefill(first)[1]
        for ending in self._template.frame.endings:  # The template writes it again.
            text = text.removesuffix(ending)
        turns = self._encoder.cut([_message("assistant", begun + text), _message("user", words)])
        chat = [*chat, *turns, *(first.chat[-1:] if prefill else ())]
        return self._encoder.encode(chat, prompt.place, first.options)

    def _is_chat(self, prompt: list[int]) -> bool:
        """A raw prompt may be a chat that the caller has rendered."""
        if not self._template.exists:
            return False
        return not self._is_raw or _last(prompt, self._opening) is not None

    def _turn(self, words: str, first: list[int]) -> list[int]:
        """The end of the model's turn, the user's turn, and the start that `first` gives one."""
        chat = [_message("user", "?"), _message("assistant", MARK), _message("user", words)]
        start, off = _last(first, self._opening), self._asked[False]
        # GLM's template switches thinking off with a word at the end of the user's turn.
        switch = off[: _last(off, self._opening) or 0]
        is_thinking = bool(switch) and first[:start][-len(switch) :] != switch
        turn = self._after_mark(self._encode(self._cut(chat), is_thinking))
        stop = _last(turn, self._opening)
        if stop is None or start is None:
            return turn
        # In some templates the model's turn goes on through its calls and their results.
        known = self._text(turn) + self._template.frame.lead + "".join(self._template.block or ())
        markers = (each for each in first[start + len(self._opening) :] if self._is_special(each))
        is_begun = all(
            self._text([each]) in known and each not in self._vocabulary.eos_token_ids
            for each in markers
        )
        return turn[:stop] + first[start:] if is_begun else turn

    @cached_property
    def _asked(self) -> dict[bool, list[int]]:
        """What comes between a user's words and the model's, with thinking and without."""
        chat = [_message("user", MARK)]
        return {each: self._after_mark(self._encode(chat, each)) for each in (True, False)}

    @cached_property
    def _opening(self) -> list[int]:
        """The part of that which is always there."""
        on, off = self._asked.values()
        start, _, size = SequenceMatcher(None, on, off, autojunk=False).find_longest_match()
        shared = on[start : start + size]
        # White space may be in one token with the text beside it.
        solid = [n for n, token in enumerate(shared) if self._text([token]).strip()]
        return shared[solid[0] : solid[-1] + 1] if solid else []

    def _cue(self, first: list[int]) -> list[int]:
        """Without a template, a prompt's last line, such as `A:`, is what asks for an answer."""
        end = self._without_added(first)[-_LONGEST_CUE - 1 :]
        cue = [*takewhile(lambda token: "\n" not in self._text([token]), reversed(end))][::-1]
        return [] if len(cue) > _LONGEST_CUE else [t for t in cue if not self._is_special(t)]

    @cached_property
    def _added(self) -> list[int]:
        """What the tokenizer puts after every text, as T5's does."""
        return self._after_mark(self._encode(MARK))

    def _without_added(self, token_ids: list[int]) -> list[int]:
        stop = len(token_ids) - len(self._added)
        return token_ids[:stop] if token_ids[stop:] == self._added else token_ids

    def _plain(self, text: str) -> list[int]:
        """For the middle of a prompt, where SentencePiece puts no space before it."""
        return self._encoder.control.encode(CUT + self._cut(text), "a retry")

    def _encode(self, prompt: str | Chat, is_thinking: bool = False) -> list[int]:
        options = self._template.thinking(is_thinking) | self._options
        encoded = self._encoder.encode(prompt, "a retry", options | {"add_generation_prompt": True})
        assert encoded.token_ids is not None
        return encoded.token_ids

    def _after_mark(self, token_ids: list[int]) -> list[int]:
        text = ""
        for length, token in enumerate(token_ids, 1):
            if MARK in (text := text[-len(MARK) :] + self._text([token])):
                return token_ids[length:]
        raise GuidedError("the chat template leaves out the model's earlier turns")

    def _text(self, token_ids: Sequence[int]) -> str:
        vocabulary = self._vocabulary
        return "".join(
            self._names.get(each, "") if self._is_special(each) else vocabulary.decode([each])
            for each in token_ids
        )

    @cached_property
    def _names(self) -> dict[int, str]:
        return {token: name for name, token in self._vocabulary.special_tokens.items()}

    def _is_special(self, token: int) -> bool:
        return token >= self._vocabulary.size or self._vocabulary.tokens[token] is None


def _message(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}


def _without_prefill(prompt: Encoded) -> tuple[Chat, str]:
    prefill = chats.prefill_of(prompt.chat, prompt.options)
    return (prompt.chat[:-1], prefill) if prefill else (prompt.chat, "")


def _last(token_ids: list[int], part: list[int]) -> int | None:
    starts = range(len(token_ids) - len(part), -1, -1) if part else ()
    return next((n for n in starts if token_ids[n : n + len(part)] == part), None)

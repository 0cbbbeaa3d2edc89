"""Lays out examples, whose results are written, as earlier turns or as plain text."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from guided.chat import chats
from guided.chat.call_syntax import write_calls
from guided.chat.chats import Message
from guided.chat.examples import Example, Examples
from guided.chat.formats import FORMATS
from guided.chat.media import has_media
from guided.chat.replies import Call, Reply, call_id
from guided.chat.short_values import ANSWER_IS
from guided.errors import GuidedError

# For a model that has no markers to think between, and so is run twice.
THINK_FIRST = "Think step by step."
GO_ON = "Now do it."


def between(examples: Examples, lead: str, closing: str) -> Examples:
    return [each._replace(text=lead + each.text + closing) for each in examples]


def in_two_passes(examples: Examples, is_chat: bool, has_tools: bool) -> tuple[Examples, Examples]:
    """The first pass is shown only reasoning, or the model would answer there too."""
    first, second = [], []
    for each in examples:
        reasoning, each = each.reasoning, each._replace(reasoning="")
        if reasoning and is_chat:
            each = each._replace(chat=chats.with_words(each.chat, each.place, after=THINK_FIRST))
        if reasoning:
            first.append(each._replace(text=reasoning, calls=()))
        if not has_tools:
            each = each._replace(text=f"{reasoning}\n\n{ANSWER_IS}: {each.text}".lstrip())
        elif reasoning and is_chat:
            said = {"role": "assistant", "content": reasoning}
            each = each._replace(chat=[*each.chat, said, {"role": "user", "content": GO_ON}])
        elif reasoning:
            each = each._replace(text=f"{reasoning}\n\n{each.text}".rstrip())
        second.append(each)
    return first, second


def answering(example: Example) -> Message:
    calls = [
        Call(name, arguments, call_id(f"{example.place}{number}"))
        for number, (name, arguments) in enumerate(example.calls)
    ]
    return Reply(example.text, example.reasoning, calls, [each.arguments for each in calls])


def asking(text: str, answer: str) -> str:
    """Without a template, an answer has a line of its own, unless white space sets it apart."""
    return text + "\n" * (not (text[-1:].isspace() or answer[:1].isspace()))


def transcript(
    examples: Examples,
    format_: str,
    cut: Callable[[Any, Collection[str]], Any],
    spared: Collection[str],
) -> str:
    """For a prompt that gets no template. `cut` keeps text from being read as control tokens."""
    paragraphs = []
    for each in examples:
        if len(each.chat) > 1 or has_media(each.chat):
            raise GuidedError(
                f"the input of {each.place} is a chat, but the prompt gets no chat template: "
                "pass text"
            )
        calls = cut(each.calls, ())
        written = write_calls(calls, FORMATS[format_]) if calls else ""
        answer = "\n".join(filter(None, [cut(each.text, spared), written]))
        question = cut("\n".join(chats.texts_of(each.chat)), ())
        paragraphs.append(f"{asking(question, answer)}{answer}\n\n")
    return "".join(paragraphs)

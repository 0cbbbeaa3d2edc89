"""Fits the writing of prompts to a server, which keeps its template and tokenizer to itself.

A chat stays a list of messages, and the tokens of a text are its bytes.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from guided.chat import chats
from guided.chat.calls import ThinkingReply
from guided.chat.chats import Chat
from guided.chat.control_tokens import ControlTokens
from guided.chat.media import has_media
from guided.chat.message_checks import check_chat
from guided.chat.prompts import Encoded, Encoder, Prompt, Target, check_unicode
from guided.chat.readers import Reader
from guided.chat.reasoning import THINK
from guided.chat.templates import Frame, Template
from guided.chat.tool_use import History, ToolUse
from guided.chat.tools import Tools
from guided.composition.text import find_names
from guided.errors import GuidedError
from guided.remote.replies import reading
from guided.remote.server import Server
from guided.vocabulary import Vocabulary

END = 256
_BYTES_A_TOKEN = 4  # about
_PARTS = ("text", "image_url", "input_audio", "audio_url", "video_url", "file")


class SeenTokens(Vocabulary):
    """The bytes, an end, and then each token that the server has given logprobs for."""

    def __init__(self) -> None:
        super().__init__([*(bytes([each]) for each in range(END)), None], END)
        self.tokens = self._texts = list(self.tokens)  # type: ignore[assignment]
        self._ids = {text or b"": token for token, text in enumerate(self.tokens)}

    def id_of(self, text: bytes) -> int:
        if text not in self._ids:
            self._texts.append(text)
            self._ids[text], self.size = self.size, self.size + 1
        return self._ids[text]


class Tokenizer:
    has_chat_template, bos_token_id = True, None

    def __init__(self, server: Server) -> None:
        self.server = server

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        return list(text.encode())


class ServedEncoder(Encoder):
    def __init__(self, target: Target, options: Mapping[str, Any]) -> None:
        self._target, self._server = target, target.tokenizer.server
        if "chat_template" in options:
            raise GuidedError("a server has a chat template of its own: leave out chat_template")
        self.template = _Template(target.tokenizer, options)
        self.control = ControlTokens(target.tokenizer, {}, "")
        self.tool_use = _ToolUse(self.template, self._server)
        # A turn that is begun for the model leaves it no place to think.
        self.can_frame = self._server.is_known and not options.get("enable_thinking")

    def can_append(self, chat: Chat) -> bool:
        return self.can_frame

    def count(self, text: str, place: str) -> int:
        return len(text.encode()) // _BYTES_A_TOKEN

    def encode(
        self, prompt: Prompt, place: str, options: Mapping[str, Any], lead: str = ""
    ) -> Encoded:
        if isinstance(prompt, str):
            return Encoded(self.control.encode(prompt, place), place)
        said = "".join(chats.texts_of([each for each in prompt if each["role"] != "assistant"]))
        if names := {each[0] for each in find_names(said)} - {*THINK}:
            with reading(self._server):
                names &= self._server.markers
        if names:
            raise GuidedError(
                f"{place} has {min(names)} in its text, which the server would take for a part of "
                "its template: remove it, or for a chat that is already rendered, pass raw=True"
            )
        return Encoded(None, place, prompt, options).begun(lead)

    def check(self, prompt: Prompt, place: str) -> None:
        if isinstance(prompt, str):
            return check_unicode(prompt, place)
        check_chat(prompt, place)
        check_unicode("".join(chats.texts_of(prompt)), place)
        parts = (part for each in prompt if has_media([each]) for part in chats.parts_of(each))
        if kind := next((p.get("type", "?") for p in parts if p.get("type") not in _PARTS), None):
            raise GuidedError(
                f"{place} has a part of the type {kind!r}, and a server takes {', '.join(_PARTS)}"
            )


class _Template(Template):
    """The server deals with thinking and with what stands around an answer."""

    block, frame, thinks = None, Frame(), False

    def render(self, chat: Chat, place: str, options: Mapping[str, Any]) -> str:
        return ""

    def has_rendered(self, text: str) -> bool:
        return False

    @cached_property
    def has_system_role(self) -> bool:
        return bool(self.formatter.server.has_system_role)

    def thinking(self, is_on: bool) -> dict[str, Any]:
        return {"enable_thinking": is_on} if self.formatter.server.takes_options else {}


class _ToolUse(ToolUse):
    """A server that does not deal with tools gets them in words, and their calls as a grammar."""

    def __init__(self, template: Template, server: Server) -> None:
        super().__init__(template)
        self._server = server

    def format_of(self, tools: Tools | None) -> str:
        return (tools and tools.format) or "plain"

    def definitions(self, tools: Tools) -> Any:
        """The tools themselves, since the request needs their `choice` too."""
        return tools if tools.format is None and self._server.serves_tools else None

    def reply_reader(self, tools: Tools, is_chat: bool) -> Reader:
        if not (is_chat and self.definitions(tools)):
            return super().reply_reader(tools, is_chat)
        reader = tools.in_any_order.reader("plain", THINK)
        return ThinkingReply(THINK, reader, is_open=False, is_optional=True)

    @cached_property
    def history(self) -> History:
        return History(("plain",), True, True) if self._server.serves_tools else History()

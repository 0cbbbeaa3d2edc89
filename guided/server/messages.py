"""A client's messages, as a chat. Nothing that they name is opened."""

from __future__ import annotations

import base64
import io
import re
from typing import Any

from guided.chat.chats import Chat
from guided.chat.prompts import Target
from guided.errors import brief, first_line
from guided.packages import require
from guided.server.bodies import MOST_PARTS, ChatBody, Message
from guided.server.errors import Refusal

MOST_PIXELS = 32_000_000  # of a request's images together
_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,")
# Others, such as EPS, have Pillow run a program.
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")


def chat_of(body: ChatBody, target: Target) -> Chat:
    lists = [each for m in body.messages for each in (m.content, m.tool_calls)]
    if sum(len(each) for each in lists if isinstance(each, list)) > MOST_PARTS:
        raise Refusal(f"messages can have at most {MOST_PARTS:,} parts and calls", "messages")
    reader = _Reader(target)
    return [reader.message(each, f"messages.{n}") for n, each in enumerate(body.messages)]


class _Reader:
    def __init__(self, target: Target) -> None:
        self._target, self._pixels = target, 0
        template = getattr(target.tokenizer, "chat_template", "")
        self._knows_developer = "developer" in str(template)

    def message(self, given: Message, place: str) -> dict[str, Any]:
        message = {key: value for key, value in given if value is not None}
        if "function_call" in message:
            raise Refusal(f"{place} has a function_call: use tool_calls", place)
        if given.role == "developer" and not self._knows_developer:
            message["role"] = "system"
        if given.reasoning:  # the name that templates look for
            message.setdefault("reasoning_content", given.reasoning)
        if not given.content and not given.tool_calls and given.role in ("assistant", "tool"):
            # LangChain sends a tool's empty list as it is, and a model may have said nothing.
            message["content"] = message.pop("refusal", "")
        elif isinstance(given.content, list):
            parts = enumerate(given.content)
            message["content"] = [self._part(each, f"{place}.content.{n}") for n, each in parts]
        return message

    def _part(self, part: dict[str, Any], place: str) -> dict[str, Any]:
        """Made afresh, since a processor would load what any other key names."""
        match part:
            case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
                return {"type": "text", "text": text}
            case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
                return {"type": "image", "image": self._image(url, place)}
        raise Refusal(f"{place} must be a text or an image_url, not {brief(part)}", place)

    def _image(self, url: str, place: str) -> object:
        if not (start := _DATA_URL.match(url)):
            raise Refusal(f"{place}: this server opens no URL or file, so send a data: URL", place)
        if self._target.processor is None:
            raise Refusal(f"{place} is an image, and this model reads only text", place)
        require("an image", "transformers", "PIL")
        from PIL import Image, ImageOps

        try:
            image = Image.open(io.BytesIO(base64.b64decode(url[start.end() :])), formats=_FORMATS)
            self._pixels += image.width * image.height
            if self._pixels <= MOST_PIXELS:
                return ImageOps.exif_transpose(image).convert("RGB")
        except Exception as error:  # Each format has errors of its own.
            cause = f"{place} is not a PNG, JPEG, WebP or GIF image: {first_line(error)}"
            raise Refusal(cause, place) from None
        raise Refusal(f"the images have over {MOST_PIXELS:,} pixels", place)

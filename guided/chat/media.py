"""Sees that none of a chat's images, audio or video would be lost on the way to the model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from guided.chat.chats import Chat, Message, is_media, media_kind, parts_of
from guided.errors import GuidedError

# For each type of part that a processor loads: the keys that may hold its data, and the members of
# a processor that can take it.
_LOADED = {
    "image": (("image", "url", "path", "base64"), ("image_processor",)),
    "image_url": (("image_url",), ("image_processor",)),
    "video": (("video", "url", "path"), ("video_processor",)),
    "audio": (("audio", "url", "path"), ("feature_extractor", "audio_processor")),
}


def has_media(chat: Chat) -> bool:
    return any(True for message in chat for _ in _media_in(message))


def check_media(processor: Any | None, chat: Chat, place: str) -> None:
    """`processor` is None for a bare tokenizer."""
    for number, message in enumerate(chat):
        where = f"message {number} of {place}"
        for part, kind in _media_in(message):
            _check_part(processor, part, kind, where)


def _media_in(message: Message) -> Iterator[tuple[Mapping[str, Any], str]]:
    """A tool's result may be data, with any keys."""
    for part in parts_of(message):
        kind = media_kind(part)
        if kind and (message.get("role") != "tool" or is_media(part)):
            yield part, kind


def _check_part(processor: Any | None, part: Mapping[str, Any], kind: str, where: str) -> None:
    subject = f"{where} has a part with {kind!r}"
    if processor is None:
        raise GuidedError(
            f"{subject}, which a tokenizer would drop: pass the model's processor, "
            "from AutoProcessor, in its place"
        )
    if kind not in _LOADED or part.get("type") != kind:
        raise GuidedError(
            f"{subject}, which a processor would drop: its 'type' must be one of "
            + ", ".join(map(repr, _LOADED))
        )
    sources, members = _LOADED[kind]
    if all(getattr(processor, member, None) is None for member in members):
        raise GuidedError(f"{subject}, which {type(processor).__name__} does not take")
    if all(part.get(key) is None for key in sources):
        raise GuidedError(f"{subject} but no data: give it {' or '.join(map(repr, sources))}")

"""Finds the images, audio and video of a chat, and refuses those that would not reach the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from guided.errors import GuidedError
from guided.hf.chats import Chat, parts_of

# For each type of part that a processor loads: the keys that may hold its data, and the members of
# a processor that can take it.
_LOADED = {
    "image": (("image", "url", "path", "base64"), ("image_processor",)),
    "image_url": (("image_url",), ("image_processor",)),
    "video": (("video", "url", "path"), ("video_processor",)),
    "audio": (("audio", "url", "path"), ("feature_extractor", "audio_processor")),
}
_MEDIA = ("image", "video", "audio", "file")


def check_media(processor: Any | None, chat: Chat, place: str) -> bool:
    """Whether the chat has media. `processor` is None for a bare tokenizer."""
    has_media = False
    for number, message in enumerate(chat):
        where = f"message {number} of {place}"
        for key, value in message.items():
            is_empty = value is None or (isinstance(value, list) and not value)
            if _names_media(key) and not is_empty:
                raise GuidedError(
                    f"{where} has the key {key!r}, which chat templates ignore: "
                    "put media among the parts of its 'content'"
                )
        content = message.get("content")
        for part in content if isinstance(content, (list, tuple)) else [content]:
            if not isinstance(part, (str, Mapping)) and part is not None:
                raise GuidedError(
                    f"{where} holds an object of type {type(part).__name__}: a part must be a "
                    "dict, such as {'type': 'image', 'image': ...}"
                )
        for part in parts_of(message):
            if kind := _find_kind(part):
                _check_part(processor, part, kind, where)
                has_media = True
    return has_media


def _find_kind(part: Mapping[str, Any]) -> str | None:
    """What a part calls its media, by its type or else by a key. None if it has none."""
    keys = (key for key, value in part.items() if value is not None)
    return next((name for name in (part.get("type"), *keys) if _names_media(name)), None)


def _names_media(name: object) -> bool:
    return isinstance(name, str) and any(
        word.removesuffix("s") in _MEDIA for word in name.split("_")
    )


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

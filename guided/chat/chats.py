"""Puts a chat through its template, and sees that none of its text is lost on the way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from guided.errors import GuidedError

Message = Mapping[str, Any]
Chat = Sequence[Message]

ENDINGS = ("add_generation_prompt", "continue_final_message")
_SYSTEM = ("system", "developer")
_MEDIA = ("image", "video", "audio", "file")


def is_chat(prompt: object) -> bool:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def as_chat(prompt: str | Chat) -> Chat:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt


def uses_mistral_common(tokenizer: Any) -> bool:
    """That backend has a chat format in code, and no template."""
    return hasattr(getattr(tokenizer, "tokenizer", None), "encode_chat_completion")


def has_chat_format(tokenizer: Any) -> bool:
    # mlx-lm has some formats as code, with no template.
    names = "chat_template", "has_chat_template"
    return uses_mistral_common(tokenizer) or any(getattr(tokenizer, name, None) for name in names)


def parts_of(message: Message) -> list[Mapping[str, Any]]:
    """A message's content as a list of parts, however it was written."""
    content = message.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    listed = content if isinstance(content, (list, tuple)) else [content]
    parts = ({"type": "text", "text": part} if isinstance(part, str) else part for part in listed)
    return [part for part in parts if isinstance(part, Mapping)]


def with_parts(message: Message) -> Message:
    """Templates drop a part that is a bare string, or that is not in a list."""
    is_plain = isinstance(message.get("content"), str | None) or message["role"] == "tool"
    return message if is_plain else _as_parts(message)


def texts_of(chat: Chat) -> Iterator[str]:
    return (part["text"] for message in chat for part in parts_of(message) if is_text(part))


def prefill_of(chat: Chat, options: Mapping[str, Any]) -> str | None:
    """The text of a last message that the model is to go on with."""
    is_refused = options.get("add_generation_prompt") or options.get(ENDINGS[1]) is False
    if is_refused or chat[-1].get("role") != "assistant" or chat[-1].get("tool_calls"):
        return None
    return "".join(texts_of(chat[-1:]))


def instructions_in(chat: Chat) -> int:
    """How many system messages it begins with."""
    return next((n for n, each in enumerate(chat) if each["role"] not in _SYSTEM), len(chat))


def with_words(chat: Chat, place: str, before: str = "", after: str = "", turn: int = -1) -> Chat:
    """With a paragraph added to one of the user's messages, by default the last."""
    roles = [each.get("role") for each in chat]
    numbers = [number for number, role in enumerate(roles) if role == "user"] or [
        number for number, role in enumerate(roles) if role not in ("assistant", "tool")
    ]
    if not numbers:
        raise GuidedError(f"{place} has no message from the user to add instructions to")
    number = numbers[turn]
    return [*chat[:number], with_paragraph(chat[number], before, after), *chat[number + 1 :]]


def with_paragraph(message: Message, before: str = "", after: str = "") -> Message:
    parts = parts_of(message)
    if not any(map(is_text, parts)):
        parts.append({"type": "text", "text": ""})
    texts = [number for number, part in enumerate(parts) if is_text(part)]
    at = texts[0] if before else texts[-1]
    parts[at] = {**parts[at], "text": "\n\n".join(filter(None, [before, parts[at]["text"], after]))}
    content = parts[0]["text"] if isinstance(message.get("content"), str) else parts
    return {**message, "content": content}


def encode_by_mistral_common(
    tokenizer: Any, chat: Chat, place: str, options: Mapping[str, Any]
) -> list[int]:
    # Its chats always end where the answer begins.
    options = {key: each for key, each in options.items() if key != "add_generation_prompt"}
    encoded = apply_template(tokenizer, chat, place, tokenize=True, return_dict=True, **options)
    return list(encoded["input_ids"])


def apply_template(
    formatter: Any, chats: Chat | Sequence[Chat], place: str, /, **options: Any
) -> Any:
    try:
        return formatter.apply_chat_template(chats, **options)
    except Exception as error:  # A template is the model author's code, and may raise anything.
        raise GuidedError(f"the chat template refused {place}: {error}") from error


def fit_to_template(formatter: Any, chat: Chat, place: str, options: Mapping[str, Any]) -> Chat:
    """Give the chat in a form of which the template writes every text.

    Some templates take only strings, and others only lists of parts. Given the wrong one, or a role
    that they do not know, many write nothing and raise nothing.
    """
    lost = None
    for form in (list(chat), list(map(_as_string, chat)), list(map(_as_parts, chat))):
        try:
            lost = _find_lost_message(formatter, form, options)
        except Exception:  # If no form will do, the real run gives the template's own words.
            continue
        if lost is None:
            return form
    if lost is None:
        return chat
    raise GuidedError(
        f"the chat template leaves out message {lost} of {place}, whose role is "
        f"{chat[lost].get('role')!r}: put its text in another message"
    )


def _find_lost_message(formatter: Any, chat: Chat, options: Mapping[str, Any]) -> int | None:
    """Render the chat with a label in place of each text, and look for the labels."""
    labels: dict[str, int] = {}

    def label(number: int) -> str:
        labels[text := f"guided{len(labels)}label"] = number
        return text

    labelled = []
    for number, message in enumerate(chat):
        content = message.get("content")
        if isinstance(content, str) and content:
            content = label(number)
        elif isinstance(content, (list, tuple)):
            content = [
                {**part, "text": label(number)} if is_text(part) and part["text"] else part
                for part in content
            ]
        labelled.append({**message, "content": content} if "content" in message else message)
    rendered = formatter.apply_chat_template(labelled, tokenize=False, **options)
    for text, number in labels.items():
        # Templates drop some of the model's own earlier words on purpose, such as its reasoning.
        is_missing = text not in rendered and chat[number].get("role") != "assistant"
        if is_missing or f"'text': '{text}'" in rendered:  # The second is a list's `repr`.
            return number
    return None


def is_text(part: object) -> bool:
    return isinstance(part, Mapping) and isinstance(part.get("text"), str)


def _as_string(message: Message) -> Message:
    parts = parts_of(message)
    if not parts or not all(map(is_text, parts)):
        return message
    return {**message, "content": "\n".join(part["text"] for part in parts)}


def _as_parts(message: Message) -> Message:
    parts = parts_of(message)
    return {**message, "content": parts} if parts else message


def media_kind(part: Mapping[str, Any]) -> str | None:
    """What a part calls its media, by its type or else by a key. None if it has none."""
    keys = (key for key, value in part.items() if value is not None)
    return next((name for name in (part.get("type"), *keys) if names_media(name)), None)


def names_media(name: object) -> bool:
    return isinstance(name, str) and any(
        word.removesuffix("s") in _MEDIA for word in name.split("_")
    )


def is_media(part: object) -> bool:
    """By its type alone, since a tool's data may have any keys, and may list files."""
    kind = part.get("type") if isinstance(part, Mapping) else None
    return names_media(kind) and "file" not in str(kind)

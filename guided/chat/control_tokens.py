"""Keeps users' text apart from the tokens that give a chat its structure.

A tokenizer takes the name of a control token for that token, wherever it stands. So such a name in
a user's text gets a *cut* within it, which goes through the template as any text does. The prompt
is then encoded in pieces, from cut to cut, and no piece holds the whole name.
"""

from __future__ import annotations

import contextlib
import json
import re
import secrets
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from guided.chat import chats
from guided.chat.chats import Chat
from guided.composition.text import find_names
from guided.errors import GuidedError

# Digits come through any filter of a template unchanged, and no input can know these.
CUT = str(10**23 + secrets.randbelow(10**23))
_FIRST_WORD = re.compile(r"(?<=.)[^\W_]")


@lru_cache(maxsize=32)
def _finder(names: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)")


def _cut(name: str) -> str:
    """Where a word begins, which is where most tokenizers would divide it anyway."""
    if len(name) < 2:
        raise GuidedError(
            f"the text has {name!r}, which this tokenizer has only as a control token"
        )
    at = word.start() if (word := _FIRST_WORD.search(name)) else 1
    return name[:at] + CUT + name[at:]


class ControlTokens:
    """The special tokens, and the markers of a template that have a token of their own."""

    def __init__(self, tokenizer: Any, special: Mapping[str, int], template: str) -> None:
        self._tokenizer = tokenizer
        ids = {name: token for name, token in special.items() if name.strip()}
        # Qwen's `<tool_response>` and DeepSeek's turns are not special to their tokenizers.
        added = tokenizer.get_added_vocab() if template else {}
        self._ids = ids | {m[0]: added[m[0]] for m in find_names(template) if m[0] in added}
        self._controls = set(self._ids.values()) - {getattr(tokenizer, "unk_token_id", None)}
        self._names = _finder(tuple(self._ids))

    def find(self, text: str) -> list[str]:
        return self._names.findall(text)

    def cut(self, value: Any, spared: Collection[str] = ()) -> Any:
        """With a cut in each name, in a text or at any depth of some data."""
        if isinstance(value, str):
            return self._names.sub(lambda m: m[0] if m[0] in spared else _cut(m[0]), value)
        if isinstance(value, (list, tuple)):
            return [self.cut(each, spared) for each in value]
        if not isinstance(value, Mapping):
            return value
        return {self.cut(k): self.cut(self._decoded(k, v), spared) for k, v in value.items()}

    def _decoded(self, key: object, value: object) -> object:
        """In a call's arguments, JSON's escapes could hide a name until a template wrote it out."""
        if key == "arguments" and isinstance(value, str) and "\\" in value:
            with contextlib.suppress(ValueError):
                return json.dumps(json.loads(value), ensure_ascii=False)
        return value

    def cut_chat(self, chat: Chat, thinking: Collection[str]) -> Chat:
        """The model's own turns keep their markers of `thinking`."""
        messages = []
        for given in chat:
            message = self.cut({key: given[key] for key in given if key != "content"})
            spared = thinking if given["role"] == "assistant" else ()
            if isinstance(content := given.get("content"), (list, tuple)):
                content = [
                    each if chats.is_media(each) else self.cut(each, spared) for each in content
                ]
            elif not chats.is_media(content):
                content = self.cut(content, spared)
            # Templates join parts with nothing between, so a name could span two.
            for part, following in pairwise(content) if isinstance(content, list) else ():
                if (
                    chats.is_text(part)
                    and chats.is_text(following)
                    and self._may_run_on(part["text"].rstrip())
                ):
                    part["text"] += CUT
            messages.append({**message, "content": content} if "content" in given else message)
        return messages

    def _may_run_on(self, text: str) -> bool:
        return any(text.endswith(name[:n]) for name in self._ids for n in range(1, len(name)))

    def encode(self, text: str, place: str) -> list[int]:
        """With no token added at either end."""
        first, *pieces = text.split(CUT)
        token_ids = self._encode(first)
        for piece in pieces:
            token_ids += self._encode_within(piece, place)
        # A normaliser, or a vocabulary that holds a name as a word, could still let one through.
        if sum(token in self._controls for token in token_ids) > len(self.find(text)):
            raise refusal(place)
        return token_ids

    def _encode_within(self, piece: str, place: str) -> list[int]:
        """After an anchor, since SentencePiece puts a space before the start of a text."""
        for anchor in "0\n":
            before, both = self._encode(anchor), self._encode(anchor + piece)
            if both[: len(before)] == before:
                return both[len(before) :]
        raise refusal(place)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def refusal(place: str) -> GuidedError:
    return GuidedError(
        f"{place} has the name of a control token in its text, which this tokenizer or processor "
        "cannot encode as plain text: remove it"
    )

"""Works out what a decoder of the `tokenizers` library makes of each token.

A decoder is a chain of steps, each from a list of strings to a list of strings. Here every step is
applied to the whole vocabulary twice: as the first token of the output, and as a later one.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterator
from typing import Any

from guided.errors import VocabularyError
from guided.vocabulary.bytes import BYTE_TOKENS, decode_byte_level
from guided.vocabulary.contents import unreadable

_Step = dict[str, Any]
_Rewrite = Callable[[bytes], bytes]

_WORDPIECE_CLEANUP = [
    *[(b" " + mark, mark) for mark in (b".", b"?", b"!", b",")],
    (b" ' ", b"'"),
    (b" n't", b"n't"),
    (b" 'm", b"'m"),
    (b" do not", b" don't"),
    *[(b" " + ending, ending) for ending in (b"'s", b"'ve", b"'re")],
]


def describe(decoder: Any) -> bytes | None:
    """The settings of a decoder as JSON, or None for one written in Python."""
    try:
        return b"null" if decoder is None else bytes(decoder.__getstate__())
    except Exception:  # tokenizers raises a bare Exception
        return None


def decode_each(decoder: Any, spellings: list[str]) -> tuple[list[bytes], list[bytes] | None]:
    """The bytes of each spelling as a later token, and as the first if that makes a difference.

    `decoder` may also be its saved form.
    """
    texts = [spelling.encode() for spelling in spellings]
    if decoder is None:
        return [b" " + text for text in texts], texts
    description = json.dumps(decoder) if isinstance(decoder, dict) else describe(decoder)
    if description is None:
        raise unreadable("a tokenizer whose decoder is custom Python code")
    chain = _Chain(decoder, list(_flatten(json.loads(description))), texts)
    chain.run()
    return chain.later, chain.first


def _flatten(step: _Step) -> Iterator[_Step]:
    if step["type"] == "Sequence":
        for inner in step["decoders"]:
            yield from _flatten(inner)
    else:
        yield step


class _Chain:
    """The vocabulary on its way through the steps."""

    def __init__(self, decoder: Any, steps: list[_Step], texts: list[bytes]) -> None:
        self.later = texts
        self.first: list[bytes] | None = None
        self._decoder = decoder
        self._steps = steps
        self._is_fused = False  # the next step sees the whole output as one string
        self._splits_characters = False  # the next step sees characters made of several tokens

    def run(self) -> None:
        actions: dict[str, Callable[[_Step], None]] = {
            "ByteFallback": self._byte_fallback,
            "ByteLevel": self._byte_level,
            "Fuse": self._fuse,
            "Metaspace": self._metaspace,
            "Replace": self._replace,
            "Strip": self._strip,
            "WordPiece": self._wordpiece,
        }
        for step in self._steps:
            if step["type"] not in actions:
                raise self._refusal(step)
            actions[step["type"]](step)

    def _byte_fallback(self, step: _Step) -> None:
        self._require_separate_tokens(step)
        self._rewrite(lambda text: BYTE_TOKENS.get(text, text))
        self._splits_characters = True

    def _byte_level(self, step: _Step) -> None:
        self._require_separate_tokens(step)
        self._rewrite(lambda text: decode_byte_level(text.decode()))
        self._is_fused = self._splits_characters = True

    def _fuse(self, step: _Step) -> None:
        self._is_fused = True

    def _metaspace(self, step: _Step) -> None:
        mark = step["replacement"]
        if step.get("prepend_scheme") == "never" or step.get("add_prefix_space") is False:
            self._replace_string(step, mark, " ")
            return
        self._require_separate_tokens(step)
        # The first token loses every mark, not only a leading one.
        old = mark.encode()
        self._rewrite(lambda text: text.replace(old, b" "), lambda text: text.replace(old, b""))

    def _replace(self, step: _Step) -> None:
        if step["pattern"].get("String"):
            self._replace_string(step, step["pattern"]["String"], step["content"])
            return
        self._require_separate_tokens(step)
        if isinstance(self._decoder, dict):
            raise self._refusal(step)
        # The pattern is in Oniguruma's dialect, so the library runs this step itself.
        alone = self._decoder
        if len(self._steps) > 1:
            alone = copy.copy(alone)
            alone.__setstate__(json.dumps(step).encode())
        self._rewrite(lambda text: alone.decode([text.decode()]).encode())

    def _replace_string(self, step: _Step, pattern: str, content: str) -> None:
        old, new = pattern.encode(), content.encode()
        if len(old if self._splits_characters else pattern) > 1:  # a match could span tokens
            self._require_separate_tokens(step)
        self._rewrite(lambda text: text.replace(old, new))

    def _strip(self, step: _Step) -> None:
        mark, start, stop = step["content"].encode(), step["start"], step["stop"]

        def strip(text: bytes) -> bytes:
            for _ in range(start):
                text = text.removeprefix(mark)
            for _ in range(stop):
                text = text.removesuffix(mark)
            return text

        if not start and not stop:
            return
        if not self._is_fused:
            self._require_separate_tokens(step)
            self._rewrite(strip)
            return
        # Only the first token is stripped, unless an earlier step has left nothing of it.
        is_emptied = self.first is not None and any(
            later and not first for first, later in zip(self.first, self.later, strict=True)
        )
        if stop or start > 1 or is_emptied or (len(mark) > 1 and self._splits_characters):
            raise self._refusal(step)
        self.first = [strip(text) for text in self.first or self.later]

    def _wordpiece(self, step: _Step) -> None:
        self._require_separate_tokens(step)
        prefix = step["prefix"].encode()
        self._rewrite(
            lambda text: text[len(prefix) :] if text.startswith(prefix) else b" " + text,
            lambda text: text,
        )
        if step["cleanup"]:
            self._rewrite(_clean_up)

    def _rewrite(self, later: _Rewrite, first: _Rewrite | None = None) -> None:
        if first is not None or self.first is not None:
            self.first = list(map(first or later, self.first or self.later))
        self.later = list(map(later, self.later))

    def _require_separate_tokens(self, step: _Step) -> None:
        if self._is_fused or self._splits_characters:
            raise self._refusal(step)

    def _refusal(self, step: _Step) -> VocabularyError:
        names = " + ".join(each["type"] for each in self._steps)
        return unreadable(
            f"a tokenizer whose decoder is {names}: "
            f"what its {step['type']} step writes cannot be told one token at a time"
        )


def _clean_up(text: bytes) -> bytes:
    for old, new in _WORDPIECE_CLEANUP:
        text = text.replace(old, new)
    return text

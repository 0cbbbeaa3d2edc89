"""Finds the tokenizer inside whatever was handed over, and the reader for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from guided.vocabulary.contents import TokenizerContents, unreadable
from guided.vocabulary.readers import fast, gguf, mistral, saved, sentencepiece, slow, tiktoken

# Where processors and wrappers keep what they wrap.
_INNER_NAMES = ("tokenizer", "instruct_tokenizer", "_tokenizer", "sp_model", "model")
_MAX_LAYERS = 8


class Reader(Protocol):
    """What each module in `readers` offers."""

    def recognises(self, tokenizer: object, /) -> bool: ...

    def read(self, tokenizer: Any, /) -> TokenizerContents: ...

    def revision(self, tokenizer: Any, length: int, /) -> object:
        """A value, quick to get, that changes when a tokenizer of `length` ids does."""


_READERS: tuple[Reader, ...] = (gguf, fast, saved, mistral, tiktoken, sentencepiece, slow)


@dataclass(frozen=True)
class Source:
    """A tokenizer that can be read."""

    tokenizer: object
    reader: Reader
    wrappers: tuple[object, ...]
    """What it was found inside, outermost first."""

    def eos_token_ids(self) -> Any:
        """What the outermost layer with an opinion says ends a sequence; empty if none has one."""
        if self.reader is gguf:
            return gguf.eos_token_ids(self.tokenizer)
        for layer in (*self.wrappers, self.tokenizer):
            if isinstance(ends := getattr(layer, "eos_token_ids", None), set) and ends:  # mlx-lm's
                return sorted(ends)
            # tiktoken's `eot_token` raises KeyError if there is no such token.
            for name in ("eos_token_id", "eos_id", "eot_token"):
                try:
                    value = getattr(layer, name)
                except (AttributeError, KeyError):
                    continue
                value = value() if callable(value) else value
                if value is not None and value != -1:  # SentencePiece's way to say none
                    return value
        return ()


def find_source(given: object) -> Source:
    """Unwrap `given` as far as the first layer that can be read."""
    layers = [given]
    fallback = None
    while layers[-1] is not None and len(layers) <= _MAX_LAYERS:
        layer = layers[-1]
        if isinstance(layer, type):
            break
        reader = next((each for each in _READERS if each.recognises(layer)), None)
        if reader is slow:
            # Wrappers look like slow tokenizers, and are better read through what they hold.
            fallback = fallback or Source(layer, reader, tuple(layers[:-1]))
        elif reader is not None:
            # But a slow tokenizer may renumber, or add to, a bare model that it holds.
            if fallback is None or reader is mistral or hasattr(layer, "backend_tokenizer"):
                return Source(layer, reader, tuple(layers[:-1]))
            break
        inner = (getattr(layer, name, None) for name in _INNER_NAMES)
        layers.append(next((each for each in inner if each is not None), None))
    if fallback is not None:
        return fallback
    hint = " (load it first, as with AutoTokenizer.from_pretrained)" * isinstance(given, str)
    raise unreadable(
        f"a tokenizer of type {type(given).__name__}{hint}: expected a Hugging Face tokenizer or "
        "processor, a Llama, or a tokenizer from tokenizers, tiktoken, "
        "sentencepiece or mistral-common"
    )


def read_tokenizer(tokenizer: object) -> TokenizerContents:
    """Read the text of every token afresh."""
    source = find_source(tokenizer)
    return source.reader.read(source.tokenizer)

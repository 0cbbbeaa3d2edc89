"""Remembers what was read from each tokenizer, and built from it, for as long as it lives."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from guided.vocabulary.contents import TokenizerContents
from guided.vocabulary.tokenizers import Source

_Built = TypeVar("_Built")

VARIANTS_PER_TOKENIZER = 8


@dataclass
class _Entry(Generic[_Built]):
    # One lock per tokenizer, so that reading a new one holds up nobody who uses another.
    lock: threading.Lock = field(default_factory=threading.Lock)
    contents: TokenizerContents | None = None
    revision: object = None
    variants: dict[Hashable, _Built] = field(default_factory=dict)  # least recently used first

    def read(self, source: Source) -> TokenizerContents:
        """Afresh only if the tokenizer has changed. The caller holds the lock."""
        tokenizer, reader, contents = source.tokenizer, source.reader, self.contents
        if contents is None or self.revision != reader.revision(tokenizer, len(contents.tokens)):
            contents = reader.read(tokenizer)
            self.revision = reader.revision(tokenizer, len(contents.tokens))
            self.contents, self.variants = contents, {}
        return contents


class _Lifeline:
    """Stored on a tokenizer that takes no weak references, to be collected along with it."""


class TokenizerMemo(Generic[_Built]):
    """Keyed by identity, as tokenizers may be unhashable, or slow to compare."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry[_Built]] = {}
        self._lock = threading.Lock()

    def get(
        self,
        source: Source,
        variant: Callable[[TokenizerContents], Hashable],
        build: Callable[[TokenizerContents], _Built],
    ) -> _Built:
        """What `build` gave for the same tokenizer and variant, or else what it gives now."""
        entry = self._entry(source.tokenizer)
        with entry.lock:
            contents = entry.read(source)
            key, variants = variant(contents), entry.variants
            built = variants[key] = variants.pop(key) if key in variants else build(contents)
            if len(variants) > VARIANTS_PER_TOKENIZER:
                del variants[next(iter(variants))]
            return built

    def contents(self, source: Source) -> TokenizerContents:
        entry = self._entry(source.tokenizer)
        with entry.lock:
            return entry.read(source)

    def _entry(self, tokenizer: object) -> _Entry[_Built]:
        with self._lock:
            owner = _weakly_referable(tokenizer)
            if owner is None:
                return _Entry()  # its death would go unnoticed, so nothing is kept
            key = id(owner)
            if key not in self._entries:
                self._entries[key] = _Entry()
                # Takes no lock: the collector may call it on a thread that holds one.
                weakref.finalize(owner, self._entries.pop, key, None)
            return self._entries[key]


def _weakly_referable(tokenizer: Any) -> object | None:
    if type(tokenizer).__weakrefoffset__:
        return tokenizer  # type: ignore[no-any-return]
    try:
        lifeline: object = vars(tokenizer).setdefault("_guided_lifeline", _Lifeline())
    except TypeError:
        return None
    return lifeline

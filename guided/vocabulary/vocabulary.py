"""The tokens that a model can write."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import SupportsIndex

from guided.errors import VocabularyError
from guided.fsm.state import TokenTable
from guided.vocabulary.contents import TokenizerContents
from guided.vocabulary.reuse import TokenizerMemo
from guided.vocabulary.tokenizers import find_source

_BUILT: TokenizerMemo[Vocabulary] = TokenizerMemo()


class Vocabulary:
    """The bytes of each token id, with None for an id that is never text.

    Build one per model and keep it: every constraint compiled on it shares its scans.

    `special_tokens` names the ids that a constraint may ask for whole. They are never text.

    `first_tokens` is for a decoder that treats the first token of a text in its own way, such as
    by stripping a leading space: the bytes of each id there, which may be empty.
    `strips_until_text` says that the token after such an empty one is treated as first again.
    """

    def __init__(
        self,
        tokens: Iterable[bytes | None],
        eos_token_ids: int | Iterable[int] = (),
        *,
        special_tokens: Mapping[str, int] | None = None,
        first_tokens: Iterable[bytes | None] | None = None,
        strips_until_text: bool = False,
    ) -> None:
        texts = _checked_tokens(tokens)
        self.size = len(texts)
        self.eos_token_ids = _checked_eos_token_ids(eos_token_ids, self.size)
        special = _checked_special_tokens(special_tokens, self.size)
        self.special_tokens = MappingProxyType(special)
        # An id with several names is written as the first.
        self._names = {token_id: name for name, token_id in reversed(special.items())}
        self.tokens = self._only_text(texts)
        self.first_tokens = None
        if first_tokens is not None:
            self.first_tokens = self._only_text(_checked_tokens(first_tokens))
        self.strips_until_text = strips_until_text
        self.memos: dict[type, object] = {}  # for what refers back to it, and must go with it
        self.table = TokenTable(
            self.tokens,
            self.eos_token_ids,
            self.first_tokens,
            strips_until_text,
            self.special_tokens,
        )

    def _only_text(self, texts: list[bytes | None]) -> tuple[bytes | None, ...]:
        if len(texts) != self.size:
            raise VocabularyError(f"first_tokens has {len(texts):,} entries, not {self.size:,}")
        for token_id in (*self.eos_token_ids, *self._names):
            texts[token_id] = None
        return tuple(texts)

    @classmethod
    def from_tokenizer(
        cls,
        tokenizer: object,
        size: int | None = None,
        eos_token_ids: int | Iterable[int] | None = None,
    ) -> Vocabulary:
        """The vocabulary of a tokenizer, built once and reused for as long as the tokenizer lives.

        `size` is the width of the model's logits, where that is not the tokenizer's length.
        """
        if size is not None and (
            isinstance(size, bool) or not isinstance(size, SupportsIndex) or size < 1
        ):
            raise VocabularyError(f"size must be a positive integer, not {size!r}")
        source = find_source(tokenizer)
        ends = _as_token_ids(source.eos_token_ids() if eos_token_ids is None else eos_token_ids)

        def width_of(contents: TokenizerContents) -> int:
            return len(contents.tokens) if size is None else operator.index(size)

        def build(contents: TokenizerContents) -> Vocabulary:
            width, length = width_of(contents), len(contents.tokens)
            padding = [None] * (width - length)
            # A model narrower than its tokenizer cannot write the ids beyond it, end ids included.
            reachable = [token_id for token_id in ends if not width <= token_id < length]
            first = contents.first_tokens
            return cls(
                contents.tokens[:width] + padding,
                reachable or ends,
                special_tokens={n: i for n, i in contents.special_tokens.items() if i < width},
                first_tokens=None if first is None else first[:width] + padding,
                strips_until_text=contents.strips_until_text,
            )

        return _BUILT.get(source, lambda contents: (id(cls), width_of(contents), ends), build)

    def decode(self, token_ids: Iterable[int]) -> str:
        """The text as a constraint reads it, up to an end token. A special token gives its name."""
        return self.bytes_of(token_ids).decode(errors="replace")

    def bytes_of(self, token_ids: Iterable[int], is_start: bool = True) -> bytes:
        pieces = []
        texts = (is_start and self.first_tokens) or self.tokens
        for token_id in token_ids:
            if not isinstance(token_id, SupportsIndex) or not 0 <= token_id < self.size:
                raise VocabularyError(f"{token_id!r} is not an id of these {self.size:,} tokens")
            token_id = operator.index(token_id)  # a tensor hashes by identity
            if token_id in self.eos_token_ids:
                break
            text = texts[token_id]
            pieces.append(text or self._names.get(token_id, "").encode(errors="replace"))
            if text != b"" or not self.strips_until_text:
                texts = self.tokens
        return b"".join(pieces)

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<Vocabulary of {self.size:,} tokens, ending with {list(self.eos_token_ids)}>"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        make = partial(
            type(self),
            special_tokens=dict(self.special_tokens),
            first_tokens=self.first_tokens,
            strips_until_text=self.strips_until_text,
        )
        return make, (self.tokens, self.eos_token_ids)


def _checked_tokens(tokens: Iterable[bytes | None]) -> list[bytes | None]:
    if not isinstance(tokens, Iterable):
        raise VocabularyError(
            f"tokens must be a list of bytes, not {type(tokens).__name__}; "
            "for a tokenizer, use Vocabulary.from_tokenizer"
        )
    texts = list(tokens)
    for token_id, text in enumerate(texts):
        if text is not None and not isinstance(text, bytes):
            raise VocabularyError(f"token {token_id} must be bytes or None, not {text!r}")
    return texts


def cached_contents(tokenizer: object) -> TokenizerContents:
    """What its vocabularies are built from, for a caller that needs no end tokens."""
    return _BUILT.contents(find_source(tokenizer))


def _checked_special_tokens(given: Mapping[str, int] | None, size: int) -> dict[str, int]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise VocabularyError(
            f"special_tokens must map names to token ids, not be a {type(given).__name__}"
        )
    for name, token_id in given.items():
        if not isinstance(name, str) or not name:
            raise VocabularyError(
                f"special_tokens must map names to token ids, and {name!r} is not a name"
            )
        if isinstance(token_id, bool) or not isinstance(token_id, SupportsIndex):
            raise VocabularyError(f"special_tokens[{name!r}] must be a token id, not {token_id!r}")
        if not 0 <= token_id < size:
            raise VocabularyError(
                f"special_tokens[{name!r}] is {token_id}, "
                f"which is outside a vocabulary of {size:,} tokens"
            )
    return {name: operator.index(token_id) for name, token_id in given.items()}


def _as_token_ids(given: int | Iterable[int]) -> tuple[int, ...]:
    try:
        try:
            token_ids = [operator.index(each) for each in given]  # type: ignore[union-attr]
        except TypeError:
            token_ids = [operator.index(given)]  # type: ignore[arg-type]
    except TypeError:
        raise VocabularyError(f"eos_token_ids must be token ids, not {given!r}") from None
    return tuple(dict.fromkeys(token_ids))


def _checked_eos_token_ids(given: int | Iterable[int], size: int) -> tuple[int, ...]:
    token_ids = _as_token_ids(given)
    if not token_ids:
        raise VocabularyError(
            "no token ends a sequence, so no output could end: pass eos_token_ids"
        )
    for token_id in token_ids:
        if not 0 <= token_id < size:
            raise VocabularyError(
                f"eos_token_ids holds {token_id}, which is outside a vocabulary of {size:,} tokens"
            )
    return token_ids

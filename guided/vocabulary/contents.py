"""What every reader makes of a tokenizer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from guided.errors import VocabularyError


@dataclass(frozen=True)
class TokenizerContents:
    """The text of each token, as `Vocabulary` takes it."""

    tokens: list[bytes | None]
    """The bytes of each id; None for special tokens and unused ids."""

    first_tokens: list[bytes | None] | None = None
    """The bytes of each id at the start of the output, if any differ."""

    strips_until_text: bool = False
    """Whether a first token that decodes to nothing leaves the next one first."""

    special_tokens: dict[str, int] = field(default_factory=dict)
    """The id of each special token, by name."""


def by_id(texts: Iterable[tuple[int, bytes | None]], length: int) -> list[bytes | None]:
    """Lay texts out by id. Ids may have gaps, which are never text."""
    tokens: list[bytes | None] = [None] * length
    for token_id, text in texts:
        tokens[token_id] = text
    return tokens


def unreadable(what: str) -> VocabularyError:
    """The error for a tokenizer that guided cannot read, with the way round it."""
    return VocabularyError(
        f"cannot read {what}. If you know the bytes of each token, "
        "pass them to Vocabulary(tokens, eos_token_ids)."
    )

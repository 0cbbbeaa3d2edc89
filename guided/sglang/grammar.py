"""One request's way through its constraint, as SGLang's scheduler drives it."""

from __future__ import annotations

import logging
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject

import guided
from guided.decoding.guarded import GuardedMatcher
from guided.decoding.pacing import Share
from guided.errors import GuidedError

logger = logging.getLogger("guided")
COMPILES = Share()


def describe(error: Exception) -> str:
    if isinstance(error, GuidedError):
        return f"guided: {error}"
    logger.error("guided failed on a request", exc_info=error)
    return f"guided: internal error: {type(error).__name__}"


class Masks:
    """A grammar has these for its batch, and the backend for rows that are only thinking."""

    @staticmethod
    def allocate_vocab_mask(vocab_size: int, batch_size: int, device: object) -> torch.Tensor:
        COMPILES.note_ordinary()
        return torch.from_numpy(guided.allocate_bitmask(batch_size, vocab_size))

    @staticmethod
    def reset_vocab_mask(vocab_mask: torch.Tensor) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: torch.Tensor, device: Any) -> torch.Tensor:
        return vocab_mask.to(device, non_blocking=True)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        guided.apply_bitmask(logits, vocab_mask)


class Grammar(Masks, BaseGrammarObject):  # type: ignore[misc]
    """Only `accept_token` raises, since that aborts one request, and all else the whole server."""

    def __init__(self, index: guided.Index, vocabulary: guided.Vocabulary, size: int) -> None:
        super().__init__()
        self.guard = GuardedMatcher(index, None, describe)
        self.index, self.vocabulary, self._size = index, vocabulary, size

    def accept_token(self, token: int) -> None:
        if self.is_terminated():
            return
        if not self.guard.extend([token]):
            raise ValueError(self.guard.failure or f"guided: the constraint forbids token {token}")
        self.current_token = token

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self.is_terminated() or len(self.guard.valid_prefix(tokens)) < len(tokens):
            return False
        for token in tokens:
            self.accept_token(token)
        return True

    def rollback(self, k: int) -> None:
        self.guard.rollback(k)

    def is_terminated(self) -> bool:
        return self.guard.failure is None and self.guard.matcher.is_finished

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        if not self.guard.fill(vocab_mask, idx):
            # Any token aborts the request. A draft tree would prune a lone one, and leave none.
            vocab_mask[idx] = -1

    def copy(self) -> Grammar:
        """For another request, and so at the start."""
        return Grammar(self.index, self.vocabulary, self._size)

    def memory_size_bytes(self) -> int:
        return self._size

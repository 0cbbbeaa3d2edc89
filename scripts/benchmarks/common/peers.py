"""Other engines as logits processors for `model.generate()`, each with its default options."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

import guided


class Cursor(NamedTuple):
    fill: Callable[[torch.Tensor, int], object]
    advance: Callable[[int], bool]


Engine = Callable[[dict[str, Any]], Cursor]


class PeerProcessor:
    """Masks a greedy batch with another engine's matchers, one for each row."""

    def __init__(self, cursors: Sequence[Cursor], eos_token_id: int) -> None:
        self._running = dict(enumerate(cursors))
        self._eos_token_id = eos_token_id
        self._has_started = False

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        bitmask = torch.from_numpy(guided.allocate_bitmask(*scores.shape))
        for row, cursor in list(self._running.items()):
            if self._has_started:
                token = int(input_ids[row, -1])
                if token == self._eos_token_id:
                    del self._running[row]
                    continue
                if not cursor.advance(token):
                    sys.exit(f"row {row}: the engine refused token {token}, which it had allowed")
            cursor.fill(bitmask, row)
        self._has_started = True
        guided.apply_bitmask(scores, bitmask)
        return scores


def load_xgrammar(tokenizer: Any, size: int) -> Engine:
    import xgrammar

    ends = [tokenizer.eos_token_id]
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=size, stop_token_ids=ends)
    compiler = xgrammar.GrammarCompiler(info, max_threads=1)

    def start(schema: dict[str, Any]) -> Cursor:
        matcher = xgrammar.GrammarMatcher(compiler.compile_json_schema(schema))
        return Cursor(matcher.fill_next_token_bitmask, matcher.accept_token)

    return start


def load_llguidance(tokenizer: Any, size: int) -> Engine:
    import llguidance.hf
    import llguidance.numpy

    tokens = llguidance.hf.from_tokenizer(tokenizer, n_vocab=size)

    def start(schema: dict[str, Any]) -> Cursor:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
        matcher = llguidance.LLMatcher(tokens, grammar)

        def fill(bitmask: torch.Tensor, row: int) -> None:
            llguidance.numpy.fill_next_token_bitmask(matcher, bitmask.numpy(), row)
            if matcher.is_error():
                sys.exit(f"row {row}: llguidance failed: {matcher.get_error()}")

        return Cursor(fill, matcher.consume_token)

    return start

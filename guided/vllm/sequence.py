"""One request on the logits-processor route."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import guided
from guided.errors import GenerationError
from guided.vllm.log import describe, logger
from guided.vllm.model import Model, matcher_within
from guided.vllm.sources import from_extra_args


class GuidedSequence:
    """Follows the tokens that vLLM has committed, however often it asks and in whichever row.

    A processor cannot fail a request, and an exception would stop the engine. So after an error
    the sequence writes the cause and then blanks, never end-of-sequence: vLLM reports `length`.
    """

    def __init__(self, model: Model, params: Any, prompt_length: int) -> None:
        self.length = 0  # of the output, as far as it has been read
        # These ban tokens before guided does, maybe all that the constraint allows.
        self.is_contested = bool(params.min_tokens or params.allowed_token_ids or params.bad_words)
        self._model = model
        self._params = params
        self._matcher: guided.Matcher | None = None
        self._notice: list[int] = []
        self._failed_at = 0
        try:
            source = from_extra_args(params.extra_args)
            assert source is not None
            index = model.compile(source, params)
            self._matcher = matcher_within(index, model.budget(params, prompt_length))
        except Exception as error:
            self._fail(error)

    def extend(self, tokens: Sequence[int]) -> None:
        self.length += len(tokens)
        if (matcher := self._matcher) is None:
            return
        try:
            for token in tokens:
                if not matcher.advance(token):
                    raise GenerationError(f"token {token} was sampled against the constraint")
        except Exception as error:
            self._fail(error)

    def truncate(self, length: int) -> None:
        """vLLM drops tokens when it fails to load their cache."""
        self.length, self._failed_at = length, min(self._failed_at, length)
        if (matcher := self._matcher) is not None:
            try:
                matcher.rollback(max(matcher.token_count - length, 0))
            except Exception as error:
                self._fail(error)

    def fill(self, bitmask: Any, row: int, drafts: Sequence[int] = ()) -> int:
        """Fill `row`, and one more after each draft token. Return how many rows were filled.

        Rows after a draft that is not allowed are never sampled from. After end-of-sequence, only
        that is allowed, so `ignore_eos` adds no text.
        """
        if (matcher := self._matcher) is not None:
            try:
                return _fill_ahead(matcher, bitmask, row, drafts)
            except Exception as error:
                self._fail(error)
        for offset in range(len(drafts) + 1):
            written = self.length + offset - self._failed_at
            token = self._notice[min(written, len(self._notice) - 1)]
            words = bitmask[row + offset].view("uint32")
            words[:] = 0
            words[token >> 5] = 1 << (token & 31)
        return len(drafts) + 1

    def _fail(self, error: Exception) -> None:
        message = describe(error)
        logger.error("%s (the request will end with finish_reason 'length')", message)
        self._matcher, self._failed_at = None, self.length
        texts, stops = self._model.vocabulary.tokens, self._params.all_stop_token_ids
        tokens = self._model.tokenizer.encode(f" [{message}] ", add_special_tokens=False)
        usable = [
            each for each in tokens if each < len(texts) and texts[each] and each not in stops
        ]
        self._notice = usable or [0]


def _fill_ahead(matcher: guided.Matcher, bitmask: Any, row: int, drafts: Sequence[int]) -> int:
    matcher.fill_bitmask(bitmask, row)
    taken = 0
    while taken < len(drafts) and matcher.advance(drafts[taken]):
        taken += 1
        matcher.fill_bitmask(bitmask, row + taken)
    if taken:
        matcher.rollback(taken)
    return taken + 1

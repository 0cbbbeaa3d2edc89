"""One request on the logits-processor route."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from guided.decoding.guarded import GuardedMatcher, fill_only
from guided.errors import GenerationError
from guided.vllm.log import report
from guided.vllm.model import Model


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
        self._failed_at = 0
        self._guard: GuardedMatcher | None = None  # None once the notice has begun
        try:
            index, budget = model.compile_extra_args(params), model.budget(params, prompt_length)
            self._guard = GuardedMatcher(index, budget, report)
        except Exception as error:
            self._begin_notice(report(error))

    def extend(self, tokens: Sequence[int]) -> None:
        self.length += (count := len(tokens))
        if (guard := self._guard) is not None and (taken := guard.extend(tokens)) < count:
            guard.fail(GenerationError(f"token {tokens[taken]} was sampled against the constraint"))

    def fill(self, bitmask: Any, row: int, drafts: Sequence[int] = ()) -> int:
        """Fill `row`, and one more after each draft token. Return how many rows were filled.

        Rows after a draft that is not allowed are never sampled from. After end-of-sequence, only
        that is allowed, so `ignore_eos` adds no text.
        """
        if (guard := self._guard) is not None:
            if filled := guard.fill_with_drafts(bitmask, row, drafts):
                return filled
            self._begin_notice(str(guard.failure))
        for offset in range(len(drafts) + 1):
            written = self.length + offset - self._failed_at
            fill_only(bitmask, row + offset, self._notice[min(written, len(self._notice) - 1)])
        return len(drafts) + 1

    def _begin_notice(self, cause: str) -> None:
        self._guard, self._failed_at = None, self.length
        texts, stops = self._model.vocabulary.tokens, self._params.all_stop_token_ids
        tokens = self._model.tokenizer.encode(f" [{cause}] ", add_special_tokens=False)
        usable = [
            each for each in tokens if each < len(texts) and texts[each] and each not in stops
        ]
        self._notice = usable or [0]

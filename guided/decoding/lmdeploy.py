"""What `LogitsHook` needs for LMDeploy alone, which pads the ids and tells a hook nothing.

It pads with BOS, which may also be an end token, or else with id 0, which may be text. With `_` for
padding, the prompt `PQ` and the output `ab` can come as `__PQa___b`.
"""

from __future__ import annotations

import sys
import traceback

import numpy as np

from guided.decoding.follower import Follower, Row, TokenIds
from guided.errors import GuidedError
from guided.vocabulary import Vocabulary


def is_loaded() -> bool:
    return "lmdeploy" in sys.modules


def find_callers() -> list[str]:
    """The modules of its engine that are on the stack. Nothing else shows that it speculates."""
    frames = traceback.walk_stack(sys._getframe()) if is_loaded() else ()
    names = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
    return [name for name in names if name.startswith("lmdeploy.pytorch.")]


def refuse_speculation(callers: list[str]) -> None:
    if any(".spec_decode." in name for name in callers):
        raise GuidedError(
            "LMDeploy's speculation shows the hook no drafts, so they would not be "
            "constrained: leave out speculative_config"
        )


def find_prompt_end(
    ids: TokenIds, prompt: TokenIds, vocabulary: Vocabulary, was_learnt: bool
) -> int | None:
    """None if the ids have another prompt. A prompt that was learnt may hold padding itself.

    The padding before a row makes it as long as the longest of its batch, which changes.
    """
    padding, old_padding = _leading_run(ids), _leading_run(prompt)
    shifts = [0, padding - old_padding, padding, *[-old_padding] * was_learnt]
    if _is_special(int(prompt[0]), vocabulary):
        shifts.insert(0, padding - old_padding)  # More of a token that is not text is padding.
    for shift in shifts:
        end = len(prompt) + shift
        if end > 0 and np.array_equal(ids[max(shift, 0) : end], prompt[max(-shift, 0) :]):
            return end
    return None


class PaddedFollower(Follower):
    """When a prefill joins a batch, rows are padded after their latest token, and go on there."""

    def __init__(self, size: int, vocabulary: Vocabulary) -> None:
        super().__init__(size)
        self._vocabulary = vocabulary
        self._padded_length = -1  # of the latest output, if it has padding that looks like text

    def follow(self, output: TokenIds, start: Row) -> Row:
        if len(output) <= self._padded_length:  # The ids were gathered anew, without the padding.
            self._rows.clear()
            self._padded_length = -1
        row = self.recall(output) or self._step_over_padding(output)
        row = row or start.branch(0, self._without_padding(output, start))
        self.remember(output, row)
        return row

    def _step_over_padding(self, output: TokenIds) -> Row | None:
        last = int(output[-1]) if len(output) else -1
        is_special = _is_special(last, self._vocabulary)
        for padding in range(_leading_run(output[::-1]) + 1 if is_special or last == 0 else 1):
            if row := self.step(output[: len(output) - padding]):
                if self._padded_length >= 0 or (padding and not is_special):
                    self._padded_length = len(output)
                return row
        return None

    def _without_padding(self, output: TokenIds, start: Row) -> list[int]:
        """With no memory of the last step, padding is an end, or a special token out of place."""
        assert start.matcher is not None
        matcher, tokens = start.matcher.fork(), list[int]()
        for token in output.tolist():
            may_pad = tokens and _is_special(token, self._vocabulary)
            is_end = token in self._vocabulary.eos_token_ids
            if not (may_pad and is_end) and (matcher.advance(token) or not may_pad):
                tokens.append(token)
        return tokens


def _is_special(token: int, vocabulary: Vocabulary) -> bool:
    return 0 <= token < vocabulary.size and not vocabulary.tokens[token]


def _leading_run(ids: TokenIds) -> int:
    """How many times the first id comes before any other does."""
    return (int((ids != ids[0]).argmax()) or len(ids)) if len(ids) else 0

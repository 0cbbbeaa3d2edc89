"""A plain `(token_ids, logits) -> logits` callable, for engines that take one per request."""

from __future__ import annotations

import copy
import logging
import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from guided.constraint import Constraint
from guided.decoding import lmdeploy
from guided.decoding.budgets import check_budget
from guided.decoding.follower import Follower, Row, TokenIds
from guided.decoding.indexes import Indexes
from guided.decoding.sampling import check_best
from guided.errors import ConstraintError, GenerationError, GuidedError
from guided.fsm.index import Index
from guided.fsm.matcher import Matcher
from guided.kernels import allocate_bitmask, apply_bitmask

Logits = TypeVar("Logits")

# Enough for the latest step of many samples. An output that is not remembered is replayed.
_REMEMBERED_OUTPUTS = 256
_OTHER_PROMPT = (
    "token_ids do not continue this hook's prompt. A hook serves one prompt: "
    "use clone() or reset() for the next, or check prompt_token_ids"
)


class LogitsHook:
    """Masks the logits of one sequence at a time, in torch or NumPy.

    The mask depends only on the ids that follow the prompt, so the samples of a request may share
    a hook, from any thread and in any order. Without `prompt_token_ids`, the ids of the first call
    are the prompt: none at all, if the engine passes only its output.

    `max_tokens` is a budget: each output is valid, and has ended, within that many tokens.

    An engine may swallow an exception and sample anyway. So before a call raises, it leaves only
    the end tokens in the logits that it was given, and `check()` raises the error again.
    """

    def __init__(
        self,
        constraint: Constraint,
        tokenizer: object,
        eos_token_ids: int | Sequence[int] | None = None,
        *,
        prompt_token_ids: Sequence[int] | None = None,
        max_tokens: int | None = None,
    ) -> None:
        if constraint is None:
            raise ConstraintError("no constraint was given")
        self._indexes = Indexes([constraint], tokenizer, eos_token_ids)
        indexes = self._indexes.fit(self._indexes.vocabulary.size)
        self._budget = check_budget(max_tokens, "max_tokens", indexes)
        self._given_prompt = None
        if prompt_token_ids is not None:
            self._given_prompt = _as_ids(prompt_token_ids, "prompt_token_ids")
        self.reset()

    def reset(self) -> None:
        """Forget the prompt that was learnt, so as to serve another request."""
        self._prompt = self._given_prompt
        self._longest_output = 0
        self._was_pressed = False
        self._was_called = False
        self._error: BaseException | None = None
        self._followers: dict[int, tuple[Follower, Row]] = {}  # with the start, by width
        self._lock = threading.Lock()

    @property
    def was_pressed(self) -> bool:
        """Whether the budget has changed a mask of this request."""
        return self._was_pressed

    def check(self) -> None:
        """After a request, raise the first error of the hook, or one if it was never called."""
        if self._error is not None:
            raise self._error
        if not self._was_called:
            raise GenerationError(
                "the engine never called the hook, so the output is not constrained: "
                "llama-cpp-python drops its logits processors when it is given logit_bias, "
                "which guided.llama_cpp.generate takes"
            )

    def clone(self) -> LogitsHook:
        """A hook for another request, which shares this one's compiled constraint."""
        twin = copy.copy(self)
        twin.reset()
        return twin

    # vLLM counts these parameters: a third would make it pass the prompt first.
    def __call__(self, token_ids: Any, logits: Logits) -> Logits:
        """Return a copy of `logits` in which the tokens that may not come next are -inf."""
        self._was_called = True
        callers = lmdeploy.find_callers()
        try:
            lmdeploy.refuse_speculation(callers)
            return self._mask(token_ids, logits)
        except BaseException as error:  # A ctypes callback swallows even KeyboardInterrupt.
            self._error = self._error or error
            with suppress(Exception):  # Logits that cannot be written must not hide the error.
                _leave_only(logits, self._indexes.vocabulary.eos_token_ids)
            if not (callers and isinstance(error, Exception)):
                raise
            # In LMDeploy, the exception would stop every request of the engine.
            logging.getLogger("guided").error("guided: ending an output early: %s", error)
            return logits

    def __deepcopy__(self, memo: dict[int, object]) -> LogitsHook:
        # LMDeploy may call only deep copies, a new one each step, so they must share the prompt.
        return self

    def __getstate__(self) -> tuple[object, ...]:
        learnt = self._prompt, self._longest_output, self._was_pressed
        return self._indexes, self._given_prompt, self._budget, *learnt

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._indexes, self._given_prompt, self._budget, *learnt = state
        self.reset()
        self._prompt, self._longest_output, self._was_pressed = learnt

    def _mask(self, token_ids: Any, logits: Logits) -> Logits:
        masked = _copy_logits(logits)
        (index,) = self._indexes.fit(masked.shape[-1])
        assert index is not None
        with self._lock:
            matcher = self._find_matcher(index, token_ids)
        if matcher.is_finished:  # An engine may sample once more before it sees the end.
            _leave_only(masked, [min(self._indexes.vocabulary.eos_token_ids)])
        else:
            matcher.fill_bitmask(bitmask := allocate_bitmask(1, index.size))
            if matcher.is_pressed:
                self._was_pressed = True
            apply_bitmask(masked, bitmask)
        check_best(masked.max().item())
        result: Logits = masked
        return result

    def _find_matcher(self, index: Index, token_ids: Any) -> Matcher:
        ids, vocabulary = _as_ids(token_ids, "token_ids"), self._indexes.vocabulary
        if self._prompt is None:
            self._prompt = ids
        was_learnt = self._given_prompt is None and len(self._prompt) > 0
        if len(self._prompt):
            end = lmdeploy.find_prompt_end(ids, self._prompt, vocabulary, was_learnt)
            if end is None:
                raise GuidedError(_OTHER_PROMPT)
            ids = ids[end:]
        if index.size not in self._followers:
            follower = Follower(_REMEMBERED_OUTPUTS)
            if lmdeploy.is_loaded() and hasattr(token_ids, "cpu"):
                follower = lmdeploy.PaddedFollower(_REMEMBERED_OUTPUTS, vocabulary)
            self._followers[index.size] = follower, Row(index.matcher(self._budget))
        follower, start = self._followers[index.size]
        row = follower.follow(ids, start)
        # A learnt prompt followed by a leap of tokens is a longer prompt, such as a later turn.
        if was_learnt and row.length > self._longest_output + 1:
            raise GuidedError(_OTHER_PROMPT)
        self._longest_output = max(self._longest_output, row.length)
        return row.checked_matcher("something overruled the mask, or the hook has the wrong prompt")


def _as_ids(given: Any, name: str) -> TokenIds:
    try:
        ids = np.asarray(given.cpu() if hasattr(given, "cpu") else given)
        if ids.ndim == 1 and (ids.size == 0 or ids.dtype.kind in "iu"):
            return ids.astype(np.int64)  # A copy: engines write to their buffers.
    except (TypeError, ValueError):
        pass
    raise GuidedError(f"{name} must be the token ids of one sequence, not {given!r:.60}")


def _copy_logits(logits: Any) -> Any:
    if not isinstance(logits, np.ndarray) and not hasattr(logits, "clone"):
        kind = type(logits).__name__
        raise GuidedError(f"logits must be a NumPy array or a torch tensor, not {kind}")
    shape = list(logits.shape)
    if not shape or shape[:-1] not in ([], [1]) or shape[-1] == 0:
        raise GuidedError(f"logits must have shape [tokens] or [1, tokens], not {shape}")
    return logits.copy() if isinstance(logits, np.ndarray) else logits.clone()


def _leave_only(logits: Any, tokens: Sequence[int]) -> None:
    """In place. Their own scores may be the fault, so those tokens get finite ones."""
    scores = logits.detach() if hasattr(logits, "detach") else logits
    scores[...] = -math.inf
    scores[..., [token for token in tokens if token < scores.shape[-1]]] = 0.0

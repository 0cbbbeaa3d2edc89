"""A plain `(token_ids, logits) -> logits` callable, for engines that take one per request."""

from __future__ import annotations

import copy
import logging
import math
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from guided.constraint import Constraint
from guided.decoding.budgets import check_budget
from guided.decoding.indexes import Indexes
from guided.errors import ConstraintError, GenerationError, GuidedError
from guided.fsm.index import Index
from guided.fsm.matcher import Matcher
from guided.kernels import allocate_bitmask, apply_bitmask

TokenIds: TypeAlias = NDArray[np.int64]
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
        self._padded_length = -1  # of the latest output, if it has padding that looks like text
        self._was_pressed = False
        self._was_called = False
        self._error: BaseException | None = None
        self._matchers: dict[tuple[int, bytes], Matcher] = {}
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
        callers = _lmdeploy_callers()
        try:
            if any(".spec_decode." in name for name in callers):
                raise GuidedError(
                    "LMDeploy's speculation shows the hook no drafts, so they would not be "
                    "constrained: leave out speculative_config"
                )
            return self._mask(token_ids, logits)
        except BaseException as error:  # A ctypes callback swallows even KeyboardInterrupt.
            self._error = self._error or error
            _leave_only_ends(logits, self._indexes.vocabulary.eos_token_ids)
            if not (callers and isinstance(error, Exception)):
                raise
            # There, the exception would stop every request of the engine.
            logging.getLogger("guided").error("guided: ending an output early: %s", error)
            return logits

    def _mask(self, token_ids: Any, logits: Logits) -> Logits:
        masked = _copy_logits(logits)
        width = masked.shape[-1]
        ids = _as_ids(token_ids, "token_ids")
        (index,) = self._indexes.fit(width)
        assert index is not None
        with self._lock:
            matcher = self._find_matcher(index, self._find_output(ids), hasattr(token_ids, "cpu"))

        bitmask = allocate_bitmask(1, index.size)
        matcher.fill_bitmask(bitmask)
        if not matcher.is_finished and matcher.is_pressed:
            self._was_pressed = True
        apply_bitmask(masked, bitmask)
        if matcher.is_finished:  # An engine may sample once more before it sees the end.
            masked[...] = -math.inf
            masked[..., min(self._indexes.vocabulary.eos_token_ids)] = 0.0
        _check_scores(masked.max().item())
        result: Logits = masked
        return result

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

    def _find_output(self, ids: TokenIds) -> TokenIds:
        if self._prompt is None:
            self._prompt = ids
        start = self._find_prompt_end(ids, self._prompt)
        if start is None:
            raise GuidedError(_OTHER_PROMPT)
        return ids[start:]

    def _find_prompt_end(self, ids: TokenIds, prompt: TokenIds) -> int | None:
        """LMDeploy pads on the left to the longest row of a batch, which changes as it runs."""
        if len(prompt) == 0:
            return 0
        padding, old_padding = _leading_run(ids), _leading_run(prompt)
        shifts = [0, padding - old_padding, padding]
        if self._given_prompt is None:
            shifts.append(-old_padding)
        tokens = self._indexes.vocabulary.tokens
        if not (0 <= prompt[0] < len(tokens) and tokens[prompt[0]]):
            shifts.insert(0, padding - old_padding)  # More of a token that is not text is padding.
        for shift in shifts:
            end = len(prompt) + shift
            if end > 0 and np.array_equal(ids[max(shift, 0) : end], prompt[max(-shift, 0) :]):
                return end
        return None

    def _find_matcher(self, index: Index, output: TokenIds, is_tensor: bool) -> Matcher:
        matcher, new = self._resume(index, output, is_tensor)
        # A learnt prompt followed by a leap of tokens is a longer prompt, such as a later turn.
        was_learnt = self._given_prompt is None and self._prompt is not None and len(self._prompt)
        length = matcher.token_count + len(new)
        if was_learnt and length > self._longest_output + 1:
            raise GuidedError(_OTHER_PROMPT)
        for token in new:
            if not matcher.is_finished and not matcher.advance(token):
                raise GenerationError(
                    f"token {matcher.token_count} of the output (id {token}) is one that the "
                    f"constraint forbids{' within max_tokens' if matcher.is_pressed else ''}: "
                    "something overruled the mask, or the hook has the wrong prompt"
                )
        self._longest_output = max(self._longest_output, length)
        key = (index.size, output.tobytes())
        self._matchers.pop(key, None)
        self._matchers[key] = matcher
        if len(self._matchers) > _REMEMBERED_OUTPUTS:
            del self._matchers[next(iter(self._matchers))]
        return matcher.fork()

    def _resume(self, index: Index, output: TokenIds, is_tensor: bool) -> tuple[Matcher, list[int]]:
        """A matcher that is part of the way, and the tokens that it has yet to take.

        When a prefill joins its batch, LMDeploy pads a row after its latest token, and later tokens
        follow the padding. It pads with BOS, which may also be an end token, or else with id 0.
        """
        if len(output) <= self._padded_length:  # The ids were gathered anew, without the padding.
            self._matchers.clear()
            self._padded_length = -1
        if (known := self._matchers.get((index.size, output.tobytes()))) is not None:
            return known.fork(), []
        tokens = self._indexes.vocabulary.tokens
        last = int(output[-1]) if len(output) else -1
        may_pad = 0 <= last < len(tokens) and (not tokens[last] or (is_tensor and last == 0))
        for padding in range(_leading_run(output[::-1]) + 1 if may_pad else 1):
            before = len(output) - padding - 1
            if before >= 0 and (
                parent := self._matchers.get((index.size, output[:before].tobytes()))
            ):
                if self._padded_length >= 0 or (padding and tokens[last]):
                    self._padded_length = len(output)
                return parent.fork(), [int(output[before])]
        # With no memory of the last step, padding is told by not being text.
        matcher, new = index.matcher(self._budget), output.tolist()
        while is_tensor and new:
            token = new[0]
            is_special = 0 <= token < len(tokens) and not tokens[token] and matcher.token_count > 0
            is_end = token in self._indexes.vocabulary.eos_token_ids
            if not ((is_special and is_end) or matcher.advance(token) or is_special):
                break
            del new[0]
        return matcher, new


def _lmdeploy_callers() -> list[str]:
    """The modules on the stack, if it was LMDeploy that called the hook."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(2)))
    names = (str(frame.f_globals.get("__name__")) for frame in frames)
    return [first, *names] if (first := next(names)).startswith("lmdeploy.") else []


def _leading_run(ids: TokenIds) -> int:
    """How many times the first id comes before any other does."""
    others = np.flatnonzero(ids != ids[:1])
    return int(others[0]) if len(others) else len(ids)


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


def _leave_only_ends(logits: Any, eos_token_ids: Sequence[int]) -> None:
    """In place. Their own scores may be the fault, so the end tokens get finite ones."""
    with suppress(Exception):  # Logits that cannot be written must not hide the first error.
        scores = logits.detach() if hasattr(logits, "detach") else logits
        scores[...] = -math.inf
        scores[..., [token for token in eos_token_ids if token < scores.shape[-1]]] = 0.0


def _check_scores(best: float) -> None:
    if math.isnan(best):
        raise GenerationError("the logits are NaN: float16 or quantised weights may overflow")
    if best == -math.inf:
        raise GenerationError(
            "no token that the constraint allows has a finite logit: a minimum length, bad words, "
            "a logit bias or another logits processor can cause it"
        )

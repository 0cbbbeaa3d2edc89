"""One device's kernels: each is built at most once, and one that fails gives way to the next."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from guided.errors import GuidedError
from guided.kernels.arguments import Array, dtype_name, has_own_memory
from guided.kernels.candidates import AUTO, CHOICES, TORCH, Candidate
from guided.kernels.kernel import (
    Kernel,
    KernelUnavailable,
    Relaunch,
    describe_error,
    is_out_of_memory,
)
from guided.kernels.repeats import Repeats

if TYPE_CHECKING:
    import torch

_logger = logging.getLogger("guided.kernels")
# A build that ran out of memory is tried again after this, so that no step in between pays for it.
RETRY_SECONDS = 10.0


class _NoRoom(KernelUnavailable):
    """A build ran out of memory."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.retry_time = time.monotonic() + RETRY_SECONDS


class Chain:
    """Thread-safe. Only building takes the lock, so launches never wait for one another."""

    def __init__(
        self, device: torch.device, candidates: Sequence[Candidate], patience: float
    ) -> None:
        self.device = device
        self.candidates = {candidate.name: candidate for candidate in candidates}
        self.repeats = Repeats()
        self._patience = patience  # Seconds that one kernel may take to build and pass its check.
        self._outcomes: dict[str, Kernel | KernelUnavailable] = {}
        self._lock = threading.Lock()
        self._orders = dict(CHOICES)
        self._orders[AUTO] = tuple(each.name for each in candidates if each.suits_device)

    def apply(
        self, logits: torch.Tensor, bitmask: Array, rows: list[int] | None, choice: str
    ) -> Relaunch | None:
        """Mask `logits` with the first kernel of `choice` that works."""
        order = self._orders[choice]
        if (rows is not None or getattr(bitmask, "is_cpu", True)) and self._is_capturing():
            raise GuidedError(
                "a CUDA graph does not read main memory afresh when it is replayed: "
                "keep the bitmask on the GPU, and leave rows out"
            )
        if order[0] != TORCH and (obstacle := self._obstacle(logits, order)):
            if choice != AUTO:
                raise GuidedError(f"the {choice} kernel was forced, but {obstacle}")
            order = (TORCH,)
        is_full = False
        for name in order:
            if is_full and name != TORCH:
                continue  # It would be built first, and then find no more room.
            kernel = self.load(name)
            if isinstance(kernel, KernelUnavailable):
                is_full = isinstance(kernel, _NoRoom)
                continue
            try:
                return kernel(logits, bitmask, rows)
            except Exception as error:
                reason = f"a launch failed: {describe_error(error)}"
                is_full = is_out_of_memory(error)
                # With nothing to fall back on, retiring `torch` would fail everyone.
                if name == TORCH or (is_full and TORCH not in order):
                    raise GuidedError(f"cannot mask logits on {self.device}: {reason}") from error
                # Masking twice is masking once, so the next kernel can finish what this one began.
                if is_full:
                    continue
                with self._lock:
                    if self._outcomes[name] is kernel:
                        self._record_failure(name, KernelUnavailable(reason))
        raise self._exhausted(choice, order)

    def choose(self, choice: str) -> str:
        """Return the name of the first kernel of `choice` that works."""
        for name in self._orders[choice]:
            if not isinstance(self.load(name), KernelUnavailable):
                return name
        raise self._exhausted(choice, self._orders[choice])

    def load(self, name: str) -> Kernel | KernelUnavailable:
        """Return the kernel, built and checked, or why it cannot be had."""
        if (outcome := self._known(name)) is not None:
            return outcome
        with self._lock:
            if self._known(name) is None:
                outcome = self._build(self.candidates[name])
                if isinstance(outcome, KernelUnavailable):
                    self._record_failure(name, outcome)
                else:
                    self._outcomes[name] = outcome
                    _logger.info("the %s kernel works on %s", name, self.device)
            return self._outcomes[name]

    def _known(self, name: str) -> Kernel | KernelUnavailable | None:
        outcome = self._outcomes.get(name)
        is_due = isinstance(outcome, _NoRoom) and time.monotonic() >= outcome.retry_time
        return None if is_due else outcome

    def _build(self, candidate: Candidate) -> Kernel | KernelUnavailable:
        def build_and_check() -> Kernel:
            kernel = candidate.build()
            if self._can_check(candidate):
                from guided.kernels.checked_launch import check_kernel

                check_kernel(kernel, self.device)
            return kernel

        try:
            if candidate.name == TORCH:
                return build_and_check()
            return _within(self._patience, build_and_check)
        except KernelUnavailable as error:
            if is_out_of_memory(error):
                return _NoRoom(error.reason)
            return KernelUnavailable(error.reason, error.fix)  # Without the frames that it holds.
        except Exception as error:
            if candidate.name == TORCH:  # Out of memory, say: the next request may fare better.
                raise GuidedError(
                    f"cannot mask logits on {self.device}: {describe_error(error)}"
                ) from error
            return KernelUnavailable(describe_error(error))

    def _can_check(self, candidate: Candidate) -> bool:
        # A meta tensor has no values to read back, and reading would break a graph capture.
        return candidate.name != TORCH or not (self.device.type == "meta" or self._is_capturing())

    def _obstacle(self, logits: torch.Tensor, order: Sequence[str]) -> str | None:
        """Say why only the torch kernel can serve this call, if that is so."""
        if not has_own_memory(logits):
            return f"it does not take a {type(logits).__name__} that has no memory of its own"
        if logits.requires_grad:
            return "it does not take logits that require grad"
        if dtype_name(logits) == "float64":
            return "it does not take float64"
        if logits.stride(1) != 1 and logits.shape[1] > 1:
            return "it does not take logits whose tokens lie apart in memory"
        for name in order:
            outcome = self._known(name)
            if outcome is None and name != TORCH and self._is_capturing():
                return "it cannot be built while a CUDA graph is captured: call warm_up() first"
            if not isinstance(outcome, KernelUnavailable):
                break
        return None

    def _is_capturing(self) -> bool:
        import torch

        return self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()

    def _record_failure(self, name: str, failure: KernelUnavailable) -> None:
        self._outcomes[name] = failure
        self.repeats.clear()
        _logger.warning("the %s kernel is unavailable on %s: %s", name, self.device, failure)

    def _exhausted(self, choice: str, order: Sequence[str]) -> GuidedError:
        causes = "; ".join(f"{name}: {self._outcomes.get(name, 'not tried')}" for name in order)
        if choice == AUTO:
            return GuidedError(f"no kernel works on {self.device}. {causes}")
        return GuidedError(
            f"the {choice} kernel was forced, but does not work on {self.device}. {causes}"
        )


def _within(seconds: float, build: Callable[[], Kernel]) -> Kernel:
    """Run `build` on a thread that can be left behind: Triton waits on its compiler for ever."""
    outcomes: list[Kernel | BaseException] = []

    def run() -> None:
        try:
            outcomes.append(build())
        except BaseException as error:  # A broken import may even call sys.exit().
            outcomes.append(error)

    thread = threading.Thread(target=run, name="guided-kernel-build", daemon=True)
    thread.start()
    thread.join(min(seconds, threading.TIMEOUT_MAX))
    if not outcomes:
        raise KernelUnavailable(
            f"it was not ready within {seconds:g} s",
            f"export GUIDED_BUILD_TIMEOUT={5 * seconds:g}",
        )
    if isinstance(outcome := outcomes[0], KernelUnavailable):
        raise outcome
    if isinstance(outcome, BaseException):
        raise KernelUnavailable(describe_error(outcome)) from outcome
    return outcome

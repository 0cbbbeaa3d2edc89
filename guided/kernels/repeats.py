"""Repeats a launch for tensors that lie where earlier ones lay, and are laid out alike.

Checking arguments and planning a launch take longer than a GPU needs to mask 64 rows. torch hands
out the same few blocks of memory at every step of a decoding loop, so neither need be done again.
"""

from __future__ import annotations

from typing import Any

from guided.kernels.kernel import Relaunch

_MAX_LAUNCHES = 1024


class Repeats(dict[object, Relaunch]):
    """The launches of one device's kernels, for calls that mask every row. It holds no tensor."""

    def remember(self, logits: Any, bitmask: Any, choice: str, relaunch: Relaunch) -> None:
        if len(self) >= _MAX_LAUNCHES:
            self.clear()
        self[_describe(logits, bitmask, choice)] = relaunch

    def launch(self, logits: Any, bitmask: Any, choice: str) -> bool:
        """Mask `logits` and return True, or leave them to the checks and the chain."""
        try:
            self[_describe(logits, bitmask, choice)]()
        except Exception:  # The call is new or wrong, or the launch failed. The long way will tell.
            return False
        return True


def _describe(logits: Any, bitmask: Any, choice: str) -> object:
    """All that the checks, the choice of a kernel and the plan of a launch depend on."""
    return (
        choice,
        logits.data_ptr(),
        logits.dtype,
        logits.shape,
        logits.stride(),
        logits.requires_grad,
        bitmask.data_ptr(),
        bitmask.dtype,
        bitmask.shape,
        bitmask.stride(),
        bitmask.device,
    )

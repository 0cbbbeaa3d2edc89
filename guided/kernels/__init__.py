"""Token bitmasks, and the kernels that apply them to logits. Knows nothing of constraints."""

from guided.kernels.bitmask import allocate_bitmask, apply_bitmask
from guided.kernels.dispatcher import warm_up

__all__ = ["allocate_bitmask", "apply_bitmask", "warm_up"]

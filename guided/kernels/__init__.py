"""Token bitmasks, and the kernels that apply them to logits. Knows nothing of constraints."""

from guided.kernels.bitmask import allocate_bitmask, apply_bitmask

__all__ = ["allocate_bitmask", "apply_bitmask"]

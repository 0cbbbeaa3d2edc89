"""Reads from a model's configuration how many tokens it can take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# These stretch rotary positions by their factor, and the stated length need not show that.
_STRETCHING = ("yarn", "linear", "dynamic")


def context_of(config: Any) -> int | None:
    """None if it has no limit. Past the limit, a model crashes or writes nonsense."""
    count = getattr(config, "max_position_embeddings", None)
    if not isinstance(count, int) or count <= 0:
        return None
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None)
    if isinstance(rope, Mapping) and rope.get("rope_type", rope.get("type")) in _STRETCHING:
        trained = rope.get("original_max_position_embeddings") or count
        return max(count, int(trained * (rope.get("factor") or 1)))
    return count

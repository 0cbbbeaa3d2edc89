"""Reads from a model's configuration how many tokens it can take."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

# These stretch rotary positions by their factor, and the stated length need not show that.
_STRETCHING = ("yarn", "linear", "dynamic")
# These encode every position otherwise once a call reaches past the trained length.
_CHANGING = ("dynamic", "longrope")


def context_of(config: Any) -> int | None:
    """None if it has no limit. Past the limit, a model crashes or writes nonsense."""
    count = getattr(config, "max_position_embeddings", None)
    if not isinstance(count, int) or count <= 0:
        return None
    stretched = [
        int((rope.get("original_max_position_embeddings") or count) * (rope.get("factor") or 1))
        for rope in _ropes(config, _STRETCHING)
    ]
    return max([count, *stretched])


def steady_length_of(config: Any) -> float:
    """Below this length, a token's keys do not depend on what else is in its call."""
    name, lengths = "original_max_position_embeddings", []
    for rope in _ropes(config, _CHANGING):
        lengths += [rope.get(name), getattr(config, name, None), config.max_position_embeddings]
    return min(filter(None, lengths), default=math.inf)


def _ropes(config: Any, types: tuple[str, ...]) -> Iterator[Mapping[str, Any]]:
    given = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None)
    # There may be one for each type of layer.
    for rope in (given, *given.values()) if isinstance(given, Mapping) else ():
        if isinstance(rope, Mapping) and rope.get("rope_type", rope.get("type")) in types:
            yield rope

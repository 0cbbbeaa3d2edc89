"""Whether vLLM's sampling parameters hold a constraint."""

from __future__ import annotations

from typing import Any

from guided.serving.sources import ARGUMENTS


def has_constraint(params: Any) -> bool:
    """For either route. The parameters of a pooling request have neither field."""
    return getattr(params, "structured_outputs", None) is not None or names_constraint(
        getattr(params, "extra_args", None)
    )


def names_constraint(extra_args: object) -> bool:
    return isinstance(extra_args, dict) and any(
        extra_args.get(name) is not None for name in ARGUMENTS
    )

"""Calls a model so that only the scored places pay for the projection onto the vocabulary."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mlx.nn as nn

# What mlx-lm's models call the part before the head, or a text model inside another.
_TRUNKS = ("language_model", "model", "transformer", "backbone")


class _Trunk:
    """Passes on only some of the hidden states. A tied head still finds the embeddings in it."""

    def __init__(self, module: Any, pick: Callable[[Any], Any]) -> None:
        self._module, self._pick = module, pick

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._pick(self._module(*arguments, **options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def trunk_path(model: Any) -> list[str]:
    for name in _TRUNKS:
        if isinstance(child := model.get(name), nn.Module):
            return [name, *trunk_path(child)]
    return []


def picking(model: Any, path: list[str], pick: Callable[[Any], Any]) -> Any:
    """A twin that applies `pick` to what the module at `path` gives. The model is not changed."""
    if not path:
        return _Trunk(model, pick)
    twin: Any = dict.__new__(type(model))
    vars(twin).update(vars(model))
    dict.update(twin, model, **{path[0]: picking(model[path[0]], path[1:], pick)})
    return twin

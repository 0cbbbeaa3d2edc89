"""Loads or wraps a model of mlx-lm."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import mlx_lm
from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm
from mlx.utils import tree_flatten, tree_map_with_path
from mlx_lm.tokenizer_utils import TokenizerWrapper
from mlx_lm.utils import DEFAULT_ALLOW_PATTERNS

from guided.chat.prompts import Target
from guided.chat.requests import Request
from guided.decoding.indexes import vocabulary_for
from guided.decoding.loop import Loop
from guided.errors import GuidedError, brief, cannot_load, first_line
from guided.jobs.engine import Call, Engine, Writer
from guided.mlx.backend import MlxBackend
from guided.mlx.devices import find_device, running_on
from guided.pretrained import fault_of

_SECONDS_BEFORE_A_BAR = 2
_DTYPES = {"float32": mx.float32, "bfloat16": mx.bfloat16, "float16": mx.float16}


class MlxEngine(Engine):
    name = "mlx"

    def __init__(self, model: Any, tokenizer: Any, device: Any = None) -> None:
        if not isinstance(model, nn.Module):
            raise GuidedError(f"the model must be one of mlx-lm, not {type(model).__name__}")
        self._backend = backend = MlxBackend(model, find_device(None) if device is None else device)
        vocabulary, context = vocabulary_for(tokenizer, backend.width), backend.context
        super().__init__(backend, Target(_plain(tokenizer), vocabulary, context and context - 1))

    def writer(self, requests: Sequence[Request], call: Call) -> Writer:
        self._backend.has_checked_weights = False
        return super().writer(requests, call)

    def scoring(self, request: Request) -> tuple[Loop, list[int]]:
        self._backend.has_checked_weights = False
        return super().scoring(request)


def _plain(tokenizer: Any) -> Any:
    """The wrapper switches thinking on or off where the template would decide for itself."""
    is_wrapped = isinstance(tokenizer, TokenizerWrapper)
    has_own_format = is_wrapped and tokenizer._chat_template is not None
    return tokenizer._tokenizer if is_wrapped and not has_own_format else tokenizer


def wrap(model: Any, tokenizer: Any) -> Engine:
    return MlxEngine(model, tokenizer)


def load(source: str, device: str | None = None, dtype: object = None) -> Engine:
    # First all that is quick to check, since the weights may be a long download.
    place, kind = find_device(device), _find_dtype(dtype)
    if fault := fault_of(source):
        raise cannot_load(source, fault)
    try:
        folder = source if os.path.isdir(source) else _download(source)
        with running_on(place):
            # Left unsaid, transformers would ask whether to run the tokenizer's code.
            model, tokenizer = mlx_lm.load(folder, {"trust_remote_code": False}, lazy=True)
            if kind is None and place == mx.cpu and _is_slow_on_a_cpu(model):
                kind = mx.float32
            if kind is not None:
                _cast(model, kind)
            mx.eval(model.state)
    except Exception as error:  # The hub client and each file format have errors of their own.
        raise cannot_load(source, first_line(error)) from error
    return MlxEngine(model, tokenizer, place)


class _LateBar(tqdm):
    """So that a model that is on the disk already loads in silence."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["delay"] = _SECONDS_BEFORE_A_BAR
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]


def _download(name: str) -> str:
    wanted = [pattern for pattern in DEFAULT_ALLOW_PATTERNS if pattern != "*.py"]
    return str(snapshot_download(name, allow_patterns=wanted, tqdm_class=_LateBar))


def _find_dtype(given: object) -> Any:
    name = str(given).removeprefix("mlx.core.")
    if given is not None and name not in _DTYPES:
        raise GuidedError(f"dtype must be one of {', '.join(_DTYPES)}, not {brief(given)}")
    return _DTYPES.get(name)


def _is_slow_on_a_cpu(model: Any) -> bool:
    """MLX multiplies plain bfloat16 well, but not float16, nor either by quantised weights."""
    kinds = {weight.dtype for _, weight in tree_flatten(model.parameters())}
    return mx.float16 in kinds or any(hasattr(each, "bits") for each in model.modules())


def _cast(model: Any, dtype: Any) -> None:
    """A model may name weights that need their precision."""
    may_cast = getattr(model, "cast_predicate", None) or (lambda _: True)
    model.update(
        tree_map_with_path(
            lambda path, weight: (
                weight.astype(dtype)
                if mx.issubdtype(weight.dtype, mx.floating) and may_cast(path)
                else weight
            ),
            model.parameters(),
        )
    )

"""Limits for a server, which come from the environment since vLLM has several processes."""

from __future__ import annotations

import dataclasses
import json
import os

from guided.errors import GuidedError
from guided.limits import Limits, get_limits, set_limits

VARIABLE = "GUIDED_VLLM_LIMITS"


def apply_limits() -> None:
    text = os.environ.get(VARIABLE)
    if not text:
        return
    try:
        changes = json.loads(text)
    except ValueError:
        changes = None
    if not isinstance(changes, dict):
        example = '{"step_seconds": 0.5}'
        raise GuidedError(f"{VARIABLE} must be a JSON object such as {example}, not {text!r}")
    names = [field.name for field in dataclasses.fields(Limits)]
    for name in changes:
        if name not in names:
            raise GuidedError(f"{VARIABLE}: {name!r} is not one of {', '.join(names)}")
    try:
        set_limits(dataclasses.replace(get_limits(), **changes))
    except GuidedError as error:
        raise GuidedError(f"{VARIABLE}: {error}") from None

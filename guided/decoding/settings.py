"""A server's settings, which come from the environment since it has several processes."""

from __future__ import annotations

import dataclasses
import json
import os
from typing import Literal, cast, get_args

from guided.errors import GuidedError
from guided.limits import Limits, get_limits, set_limits

PropertyOrder = Literal["required", "schema", "any"]
ORDERS = get_args(PropertyOrder)


def read_switch(variable: str) -> bool:
    value = os.environ.get(variable, "")
    if value not in ("", "0", "1"):
        raise GuidedError(f"{variable} must be 1 or 0, not {value!r}")
    return value == "1"


def read_order(variable: str) -> PropertyOrder:
    return checked_order(os.environ.get(variable) or "required", variable)


def checked_order(value: object, name: str) -> PropertyOrder:
    if value not in ORDERS:
        raise GuidedError(f"{name} must be one of {', '.join(ORDERS)}, not {value!r}")
    return cast(PropertyOrder, value)


def apply_limits(variable: str) -> None:
    text = os.environ.get(variable)
    if not text:
        return
    try:
        changes = json.loads(text)
    except ValueError:
        changes = None
    if not isinstance(changes, dict):
        example = '{"step_seconds": 0.5}'
        raise GuidedError(f"{variable} must be a JSON object such as {example}, not {text!r}")
    names = [field.name for field in dataclasses.fields(Limits)]
    for name in changes:
        if name not in names:
            raise GuidedError(f"{variable}: {name!r} is not one of {', '.join(names)}")
    try:
        set_limits(dataclasses.replace(get_limits(), **changes))
    except GuidedError as error:
        raise GuidedError(f"{variable}: {error}") from None

"""A server's settings, which come from the environment since vLLM has several processes."""

from __future__ import annotations

import dataclasses
import json
import os
from typing import Literal, NamedTuple, cast, get_args

from guided.errors import GuidedError
from guided.limits import Limits, get_limits, set_limits

VARIABLE = "GUIDED_VLLM_LIMITS"
BUDGET = "GUIDED_VLLM_BUDGET"
UNDECLARED_KEYS = "GUIDED_VLLM_UNDECLARED_KEYS"
PROPERTY_ORDER = "GUIDED_VLLM_PROPERTY_ORDER"

PropertyOrder = Literal["required", "schema", "any"]
ORDERS = get_args(PropertyOrder)


class Settings(NamedTuple):
    budget: bool
    undeclared_keys: bool
    property_order: PropertyOrder


def read_settings() -> Settings:
    order = _checked_order(os.environ.get(PROPERTY_ORDER) or "required", PROPERTY_ORDER)
    return Settings(read_switch(BUDGET), read_switch(UNDECLARED_KEYS), order)


def read_switch(variable: str) -> bool:
    value = os.environ.get(variable, "")
    if value not in ("", "0", "1"):
        raise GuidedError(f"{variable} must be 1 or 0, not {value!r}")
    return value == "1"


def as_variables(budget: object, undeclared_keys: object, property_order: object) -> dict[str, str]:
    """The environment variables for those of `enable`'s arguments that are not None."""
    variables = {}
    switches = (("budget", BUDGET, budget), ("undeclared_keys", UNDECLARED_KEYS, undeclared_keys))
    for name, variable, value in switches:
        if isinstance(value, bool):
            variables[variable] = str(int(value))
        elif value is not None:
            raise GuidedError(f"{name} must be True or False, not {value!r}")
    if property_order is not None:
        variables[PROPERTY_ORDER] = _checked_order(property_order, "property_order")
    return variables


def _checked_order(value: object, name: str) -> PropertyOrder:
    if value not in ORDERS:
        raise GuidedError(f"{name} must be one of {', '.join(ORDERS)}, not {value!r}")
    return cast(PropertyOrder, value)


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

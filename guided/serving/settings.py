"""The settings of `guided serve`. They are variables, since vLLM has several processes."""

from __future__ import annotations

from typing import NamedTuple

from guided.decoding.settings import PropertyOrder, checked_order, read_order, read_switch
from guided.errors import GuidedError

LIMITS = "GUIDED_VLLM_LIMITS"
BUDGET = "GUIDED_VLLM_BUDGET"
UNDECLARED_KEYS = "GUIDED_VLLM_UNDECLARED_KEYS"
PROPERTY_ORDER = "GUIDED_VLLM_PROPERTY_ORDER"


class Settings(NamedTuple):
    budget: bool
    undeclared_keys: bool
    property_order: PropertyOrder


def read_settings() -> Settings:
    return Settings(read_switch(BUDGET), read_switch(UNDECLARED_KEYS), read_order(PROPERTY_ORDER))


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
        variables[PROPERTY_ORDER] = checked_order(property_order, "property_order")
    return variables

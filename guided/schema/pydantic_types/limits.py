"""Constraints that Pydantic checks after validation, moved onto the type that they restrict.

`Annotated[int | float, Field(gt=0)]` is a function around a union, and its JSON Schema says only
`"gt": 0`, which is no keyword. Here it becomes a union of two types that each have the bound.
"""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from typing import Any

from guided.schema.pydantic_types.descriptions import Core, Unenforceable

BOUNDS = frozenset(["gt", "ge", "lt", "le"])
_NUMERIC = BOUNDS | {"multiple_of"}
_LENGTHS = frozenset(["min_length", "max_length"])
_TEXTUAL = _LENGTHS | {"pattern", "strip_whitespace", "to_lower", "to_upper", "ascii_only"}
MAPPINGS = ("dict", "frozendict", "ordered-dict", "counter")
FUNCTIONS = ("function-before", "function-after", "function-wrap")
_APPLICABLE = {
    **dict.fromkeys(["int", "float", "fraction", "timedelta"], _NUMERIC),
    **dict.fromkeys(["date", "time", "datetime"], BOUNDS),
    **dict.fromkeys(["bytes", "list", "deque", "tuple", "set", "frozenset", *MAPPINGS], _LENGTHS),
    **dict.fromkeys(["enum", "literal"], _NUMERIC | _TEXTUAL),
    "decimal": _NUMERIC | {"max_digits", "decimal_places"},
    "str": _TEXTUAL,
}
_ALL = frozenset().union(*_APPLICABLE.values())
_CEILINGS = ("lt", "le", "max_length", "normal_length", "max_digits", "decimal_places")
# Pydantic's own validators whose result is measured, and not the string that they read.
_PARSERS = ("EmailStr.", "ByteSize.", "EncodedBytes.", "EncodedStr.")


def function_of(core: Core) -> Any:
    function = core.get("function")
    return function.get("function") if isinstance(function, dict) else None


def own_function(core: Core) -> str:
    """The name of the function that `core` calls, if that is one of Pydantic's own."""
    function = function_of(core)
    function = function.func if isinstance(function, partial) else function
    is_own = str(getattr(function, "__module__", "")).startswith("pydantic.")
    return getattr(function, "__qualname__", "") if is_own else ""


def late_limits(core: Core) -> tuple[Core, Core] | None:
    """The inner type and its constraints, if `core` does nothing but check some."""
    function = function_of(core)
    if isinstance(function, partial) and own_function(core).endswith("_validator"):
        limits = {key: value for key, value in function.keywords.items() if key in _ALL}
        return (core["schema"], limits) if limits else None
    if core["type"] == "chain" and len(core["steps"]) > 1:
        *before, last = core["steps"]
        last = last["schema"] if own_function(last).startswith("apply_known_metadata") else last
        if last["type"] == "str":
            limits = {key: value for key, value in last.items() if key in _TEXTUAL}
            return before[0] if len(before) == 1 else {"type": "chain", "steps": before}, limits
    return None


def limited(core: Core, limits: Core, definitions: Mapping[str, Core]) -> Core:
    """A copy of `core` that takes only what also meets `limits`."""
    kind = core["type"]
    core = {key: value for key, value in core.items() if key != "ref"}
    within = partial(limited, limits=limits, definitions=definitions)
    if not limits:
        return core
    if kind == "definition-ref":
        return within(definitions[core["schema_ref"]])
    if kind in ("lax-or-strict", "json-or-python"):
        return within(core.get("lax_schema") or core["json_schema"])
    if late := late_limits(core):
        return within(limited(*late, definitions))
    if own_function(core).startswith(_PARSERS):
        return {**core, "limits": _merged(core.get("limits", {}), limits)}
    if kind == "union":
        options = []
        for choice in core["choices"]:
            try:
                options.append(within(choice[0] if isinstance(choice, tuple) else choice))
            except Unenforceable:
                continue  # Pydantic fails on such a member with a TypeError
        if options:
            return {**core, "choices": options}
    elif "schema" in core and kind in (*FUNCTIONS, "default", "nullable", "custom-error", "json"):
        try:
            return {**core, "schema": within(core["schema"])}
        except Unenforceable:
            if kind not in FUNCTIONS or own_function(core):
                raise
            return core  # what is measured is the result of the user's own validator
    elif kind == "function-plain" and not own_function(core):
        return core
    elif kind in ("url", "multi-host-url") and set(limits) <= _LENGTHS:
        if limits.get("min_length", 0) <= len("a:b"):
            most = limits.get("max_length")
            return _merged(core, {} if most is None else {"normal_length": most})
    elif set(limits) <= _APPLICABLE.get(kind, set()):
        if kind in ("enum", "literal"):
            return {**core, "limits": _merged(core.get("limits", {}), limits)}
        step = limits.get("multiple_of")
        # Here Pydantic takes `%` with no tolerance, by which 0.3 is no multiple of 0.1.
        if not (isinstance(step, float) and Fraction(step) != Fraction(str(step))):
            return {**_merged(core, limits), "is_normal": True}
    raise Unenforceable(f"{', '.join(limits)} on this type is checked only after it is parsed")


def _merged(core: Core, limits: Core) -> Core:
    merged = dict(core)
    for key, value in limits.items():
        if key not in core or core[key] == value:
            merged[key] = value
        elif key == "pattern":
            merged["more_patterns"] = [*core.get("more_patterns", ()), value]
        elif key == "multiple_of":
            raise Unenforceable("multiple_of is given twice")
        else:
            merged[key] = (min if key in _CEILINGS else max)(core[key], value)
    return merged

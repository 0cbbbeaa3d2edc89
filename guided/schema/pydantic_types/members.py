"""What Python asks of the items of a set and the keys of a dict, and JSON does not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from guided.schema.pydantic_types.descriptions import Core, Unenforceable
from guided.schema.pydantic_types.limits import MAPPINGS, function_of, late_limits, own_function

_UNHASHABLE = ("any", "list", "deque", "set", "typed-dict", "generator", *MAPPINGS)
_CONTAINERS = ("tuple", "named-tuple", "frozenset", "model", "dataclass", "call", "tagged-union")
# Two different values of these in JSON are two different values in Python.
_DISTINCT = ("int", "float", "bool", "none", "date", "enum", "literal", "bytes")
_SEVERAL_SPELLINGS = (
    "min_length counts the different values, and these can be spelt in several ways"
)


def alternatives(core: Core, definitions: Mapping[str, Core]) -> Iterator[Core]:
    """The types that a value may have, past references and unions."""
    kind = core["type"]
    if kind == "definition-ref":
        yield from alternatives(definitions[core["schema_ref"]], definitions)
    elif kind == "union":
        for choice in core["choices"]:
            yield from alternatives(choice[0] if isinstance(choice, tuple) else choice, definitions)
    elif kind in ("nullable", "default"):
        yield from alternatives(core["schema"], definitions)
    else:
        yield core


def holds_containers(core: Core, definitions: Mapping[str, Core]) -> bool:
    return any(
        each["type"] in _CONTAINERS
        or ("schema" in each and holds_containers(each["schema"], definitions))
        for each in alternatives(core, definitions)
    )


def check_hashable(core: Core, definitions: Mapping[str, Core], seen: set[int]) -> None:
    for each in alternatives(core, definitions):
        if id(each) in seen:
            continue
        seen.add(id(each))
        kind, parts = each["type"], []
        if kind in ("model", "dataclass"):
            if each["cls"].__hash__ is None:
                raise Unenforceable(f"a set cannot hold {each['cls'].__name__}: make it frozen")
            # A hash that was written by hand may well leave the lists out.
            code = getattr(each["cls"].__hash__, "__code__", None)
            is_generated = code and (code.co_name == "hash_func" or code.co_filename[0] == "<")
            parts = [each["schema"]] if is_generated else []
        elif kind in _UNHASHABLE and kind != "frozendict":
            raise Unenforceable(f"a set cannot hold a value of the kind {kind!r}: it has no hash")
        elif own_function(each).startswith("NameEmail."):
            raise Unenforceable("a set cannot hold a NameEmail: it has no hash")
        elif kind == "json":
            parts = [each.get("schema") or {"type": "any"}]
        elif kind == "tuple":
            parts = each["items_schema"]
        elif kind == "tagged-union":
            parts = list(each["choices"].values())
        elif "fields" in each:
            fields = each["fields"]
            parts = [
                one["schema"] for one in (fields.values() if kind == "model-fields" else fields)
            ]
        for part in parts:
            check_hashable(part, definitions, seen)


def distinct(core: Core, definitions: Mapping[str, Core], are_keys: bool = False) -> Core:
    """`core` with one spelling for each value, so that two members cannot turn out to be one."""
    options, numbers = [], set()
    for each in alternatives(core, definitions):
        inner = each
        while late := late_limits(inner):
            inner = late[0]
        numbers |= {inner["type"]} & {"int", "float", "bool"}
        if are_keys and inner["type"] == "float":
            options.append(
                {**{key: each[key] for key in each.keys() - {"ref"}}, "is_counted": True}
            )
        elif inner["type"] in ("str", "uuid") or own_function(inner).startswith("EmailStr."):
            options.append({**{key: each[key] for key in each.keys() - {"ref"}}, "is_normal": True})
        elif inner["type"] in _DISTINCT or (function_of(inner) and not own_function(inner)):
            options.append(each)
        else:
            raise Unenforceable(_SEVERAL_SPELLINGS)
    # Python takes true for 1, and only as items does JSON take 1.0 for 1.
    if len(numbers) > 1 and (are_keys or "bool" in numbers):
        raise Unenforceable(_SEVERAL_SPELLINGS)
    return options[0] if len(options) == 1 else {"type": "union", "choices": options}

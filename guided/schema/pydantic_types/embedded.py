"""`Json[T]`: a string that holds a JSON text. A string is regular, so that text cannot recurse."""

from __future__ import annotations

import json
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from guided.errors import ConstraintError
from guided.fsm.language import UNBOUNDED
from guided.regex.ecma import search_term
from guided.regex.kinds import EMPTY, NOTHING, Term
from guided.regex.lowering import pattern_term
from guided.regex.terms import both, either, literal, optional, repeat, sequence
from guided.schema.pydantic_types.descriptions import Json, Unenforceable, formats_of, string
from guided.schema.read.formats.format import Format, extension
from guided.schema.read.formats.ranges import Range, numerals

_MAX_DEPTH = 3
_UNSUPPORTED = ("oneOf", "not", "if", "contains", "patternProperties", "dependentRequired")
_PLAIN = r'[^"\\\x00-\x1f]'
_LOSS = (
    f"the text within has its keys in order and no line breaks, and nests at most {_MAX_DEPTH} "
    "deep where it may be anything"
)


def embedded(schema: Json, resolve: Callable[[str], Json | None]) -> Json:
    return string("Json", _format, _inlined(schema, resolve, ()))


def _inlined(value: Any, resolve: Callable[[str], Json | None], within: tuple[str, ...]) -> Any:
    if isinstance(value, list):
        return [_inlined(each, resolve, within) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(reference := value.get("$ref"), str):
        if reference in within or (target := resolve(reference)) is None:
            raise Unenforceable("the type within Json[...] is recursive")
        rest = {key: each for key, each in value.items() if key != "$ref"}
        return _inlined({**target, **rest}, resolve, (*within, reference))
    return {key: _inlined(each, resolve, within) for key, each in value.items()}


def _format(schema: Json) -> Format:
    return extension(_value(schema), _LOSS)


def _value(schema: Json | bool, outer: Json | None = None) -> Term:
    """`outer` is the schema of which this is a branch, and from which it inherits."""
    if isinstance(schema, bool):
        return _anything(_MAX_DEPTH) if schema else NOTHING
    formats_of(schema)  # which raises if the type is refused
    unsupported = [key for key in _UNSUPPORTED if key in schema]
    if schema.get("minProperties", 0) > 1 or (
        schema.get("uniqueItems") and schema.get("minItems", 0) > 1
    ):
        unsupported.append("min_length")
    if unsupported:
        raise ConstraintError(f"{unsupported[0]} is not supported within Json[...]")
    outer = outer or {}
    schema = {**schema, "required": [*schema.get("required", ()), *outer.get("required", ())]}
    kind = schema.setdefault("type", outer.get("type"))
    parts = [_value(each, schema) for each in schema.get("allOf", ())]
    if "anyOf" in schema:
        parts.append(either(*[_value(each, schema) for each in schema["anyOf"]]))
    if "enum" in schema or "const" in schema:
        values = schema.get("enum", [schema.get("const")])
        parts.append(either(*[literal(json.dumps(each, ensure_ascii=False)) for each in values]))
    elif kind is not None:
        parts.append(
            either(*[_typed(each, schema) for each in ([kind] if isinstance(kind, str) else kind)])
        )
    return both(*parts) if parts else _anything(_MAX_DEPTH)


def _typed(kind: str, schema: Json) -> Term:
    if kind == "string":
        return _string(schema)
    if kind in ("integer", "number"):
        return _number(schema, kind == "integer")
    if kind == "array":
        return sequence(literal("["), _items(schema), literal("]"))
    if kind == "object":
        return sequence(literal("{"), _members(schema), literal("}"))
    return pattern_term("null" if kind == "null" else "true|false")


def _string(schema: Json) -> Term:
    least, most = schema.get("minLength", 0), schema.get("maxLength", UNBOUNDED)
    formats = formats_of(schema)
    shapes = [each.term for each in formats]
    shapes += [search_term(schema["pattern"])] if "pattern" in schema else []
    char = pattern_term(_PLAIN if shapes else rf'{_PLAIN}|\\["\\/bfnrt]')
    inside = both(repeat(char, least, min([most, *[each.most for each in formats]])), *shapes)
    return sequence(literal('"'), inside, literal('"'))


def _number(schema: Json, is_integer: bool) -> Term:
    # Fifteen digits, which a double keeps.
    sizes = (40, 0) if is_integer else (9, 6)
    parts = []
    for keyword, value in schema.items():
        if keyword in ("minimum", "exclusiveMinimum"):
            parts.append(Range(low=Fraction(str(value)), low_open=keyword != "minimum"))
        elif keyword in ("maximum", "exclusiveMaximum"):
            parts.append(Range(high=Fraction(str(value)), high_open=keyword != "maximum"))
        elif keyword == "multipleOf":
            parts.append(Range(step=Fraction(str(value))))
    if parts or is_integer:
        return both(*[numerals(each, *sizes) for each in parts or [Range()]])
    return pattern_term(r"-?(0|[1-9]\d{0,39})(\.\d{1,40})?([eE][+-]?\d{1,2})?")


def _items(schema: Json) -> Term:
    least, most = schema.get("minItems", 0), schema.get("maxItems", UNBOUNDED)
    item = _value(schema.get("items", True))
    prefix = [_value(each) for each in schema.get("prefixItems", ())][:most]
    if not prefix:
        return _listed(item, least, most)
    left = most if most == UNBOUNDED else most - len(prefix)
    rest = repeat(sequence(_comma(), item), max(least - len(prefix), 0), left)
    for number, each in reversed(list(enumerate(prefix))):
        rest = sequence(_comma() if number else EMPTY, each, rest)
        rest = rest if number < least else optional(rest)
    return rest


def _members(schema: Json) -> Term:
    if "properties" not in schema:
        key = _value(schema.get("propertyNames", {}), {"type": "string"})
        member = _member(both(key, _string({})), _value(schema.get("additionalProperties", True)))
        return _listed(
            member, schema.get("minProperties", 0), schema.get("maxProperties", UNBOUNDED)
        )
    # What may follow if no member has been written yet, and if one has.
    first, later = EMPTY, EMPTY
    for name, each in reversed(schema["properties"].items()):
        member = sequence(
            _member(literal(json.dumps(name, ensure_ascii=False)), _value(each)), later
        )
        is_optional = name not in schema["required"]
        first = either(member, first if is_optional else NOTHING)
        later = either(sequence(_comma(), member), later if is_optional else NOTHING)
    return both(first, pattern_term(".+")) if schema.get("minProperties") else first


def _anything(depth: int) -> Term:
    scalars = [_typed(kind, {}) for kind in ("null", "boolean", "number", "string")]
    if not depth:
        return either(*scalars)
    inner = _anything(depth - 1)
    array = sequence(literal("["), _listed(inner), literal("]"))
    members = _listed(_member(_string({}), inner))
    return either(*scalars, array, sequence(literal("{"), members, literal("}")))


def _member(key: Term, value: Term) -> Term:
    return sequence(key, pattern_term(": ?"), value)


def _comma() -> Term:
    return pattern_term(", ?")


def _listed(item: Term, least: int = 0, most: int = UNBOUNDED) -> Term:
    more = repeat(sequence(_comma(), item), max(least - 1, 0), most - (most < UNBOUNDED))
    return sequence(item, more) if least else optional(sequence(item, more))

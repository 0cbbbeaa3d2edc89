"""The values of `enum` and `const`, as schemas and as text."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from decimal import Decimal

from guided.errors import brief
from guided.schema.algebra.ir import (
    ANY_NAMES,
    NEVER,
    Arrays,
    Constants,
    Objects,
    Scalar,
    Schema,
    Shape,
)
from guided.schema.numerals.ranges import double_value
from guided.schema.pointers import Place, refusal
from guided.util.work import check_work

_MAX_DEPTH = 100
_MAX_PLAIN_EXPONENT = 400
# Surrogates, and the planes that hold no characters, whose lead bytes some vocabularies lack.
_ONLY_ESCAPED = re.compile("[\ud800-\udfff\U00040000-\U000bffff]")
_NEEDS_CARE = re.compile(r"[^ !#-\[\]-~]")

# Enough for white space, for any constant, and for the escape of any character.
ESSENTIAL_BYTES = frozenset([*b"\t\n\r", *range(0x20, 0xC0), *range(0xC2, 0xF1), 0xF3, 0xF4])


def constant_schema(values: Iterable[object], place: Place, keyword: str, depth: int = 0) -> Schema:
    """Arrays and objects become shapes, so that white space in them is free as anywhere else."""
    if depth > _MAX_DEPTH:
        raise refusal(place, keyword, f"holds a value nested more than {_MAX_DEPTH} deep")
    if depth:
        check_work(500)  # a value that is used twice at each level doubles at each
    scalars: dict[Scalar, None] = {}
    shapes: list[Shape] = []
    for value in values:
        if isinstance(value, str):
            scalars[value] = None
        elif value is None or isinstance(value, bool):
            scalars[json.dumps(value).encode()] = None
        elif (number := as_decimal(value)) is not None:
            scalars[as_loaded(number, value)] = None
        elif isinstance(value, (list, tuple)):
            items = tuple(constant_schema([item], place, keyword, depth + 1) for item in value)
            shapes.append(Arrays(NEVER, items, len(items), len(items)))
        elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
            members = {
                key: constant_schema([value[key]], place, keyword, depth + 1) for key in value
            }
            required = dict.fromkeys(members, False)
            shapes.append(Objects(NEVER, members, required=required, names=ANY_NAMES))
        else:
            raise refusal(place, keyword, f"holds {brief(value)}, which is not a JSON value")
    return Schema((Constants(scalars), *shapes) if scalars else tuple(shapes))


def as_decimal(value: object) -> Decimal | None:
    """The number that `value` stands for in JSON, if it is one."""
    if isinstance(value, bool) or not isinstance(value, (int, float, Decimal)):
        return None
    number = Decimal(float.__repr__(value)) if isinstance(value, float) else Decimal(value)
    return number if number.is_finite() else None


def as_loaded(number: Decimal, source: object) -> Decimal:
    """A large float is not the integer that its digits spell: 1e23 is less than 10**23."""
    is_float = isinstance(source, float) or number.as_tuple().exponent != 0
    is_large = is_float and 2**53 <= abs(float(number)) < math.inf
    return double_value(float(number)) if is_large else number


def string_spellings(text: str) -> tuple[bytes, ...]:
    """As `json.dumps` writes `text`, with and without `ensure_ascii`, less the opening quote."""
    if not _NEEDS_CARE.search(text):
        return (text.encode() + b'"',)
    escaped = json.dumps(text)[1:].encode()
    if _ONLY_ESCAPED.search(text):
        return (escaped,)
    plain = json.dumps(text, ensure_ascii=False)[1:].encode()
    return (plain,) if plain == escaped else (plain, escaped)


def spellings(value: Scalar) -> list[bytes]:
    if isinstance(value, bytes):
        return [value]
    if isinstance(value, str):
        return [b'"' + text for text in string_spellings(value)]
    if abs(value.adjusted()) > _MAX_PLAIN_EXPONENT:
        return [str(value).encode()]
    texts = [f"{value:f}"]
    if value == value.to_integral_value():
        texts.append(f"{value.to_integral_value():f}")
    if value.as_tuple().exponent != 0 and double_value(float(value)) == value:
        texts.append(repr(float(value)))
    return [text.encode() for text in texts]

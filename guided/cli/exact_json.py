"""JSON whose numbers keep every digit."""

from __future__ import annotations

import json
import math
from decimal import Decimal
from typing import Any

from guided.util.json_text import exact_integer

_encode = json.JSONEncoder(ensure_ascii=False).encode


def loaded(text: str | bytes) -> Any:
    return json.loads(text, parse_float=Decimal, parse_int=exact_integer)


def dumped(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumped(k)}: {dumped(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dumped, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, float) and math.isinf(value):  # A number that was too large for a float
        return "1e999" if value > 0 else "-1e999"
    # A lone surrogate has no UTF-8, and keeps its escape.
    return _encode(value).encode(errors="backslashreplace").decode()

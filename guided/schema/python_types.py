"""Has Pydantic describe a Python type. It is imported only when one is given."""

from __future__ import annotations

import typing
from typing import Any

from guided.errors import ConstraintError


def is_type(source: object) -> bool:
    return (
        isinstance(source, type)
        or source is Any
        or typing.get_origin(source) is not None
        or type(source).__name__ in ("TypeAdapter", "TypeAliasType", "NewType")
    )


def describe(type_: Any) -> object:
    try:
        import pydantic  # noqa: F401

        from guided.schema.pydantic_types.generator import describe_type
    except ImportError:
        raise ConstraintError(
            f"describing {type_!r} needs pydantic 2: install it, or pass a JSON Schema"
        ) from None
    try:
        return describe_type(type_)
    except Exception as error:  # the type's own hooks run here, and may raise anything
        cause = str(error).split("\n")[0]
        raise ConstraintError(f"Pydantic cannot describe {type_!r}: {cause}") from error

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
        from pydantic import TypeAdapter
        from pydantic.json_schema import GenerateJsonSchema
    except ImportError:
        raise ConstraintError(
            f"describing {type_!r} needs pydantic 2: install it, or pass a JSON Schema"
        ) from None

    class Generator(GenerateJsonSchema):
        def tagged_union_schema(self, schema: Any) -> dict[str, Any]:
            # Pydantic needs the tag to pick a member, even where the member has a default for it.
            described = super().tagged_union_schema(schema)
            if "discriminator" in described:
                described["required"] = [described["discriminator"]["propertyName"]]
            return described

    try:
        adapter = type_ if isinstance(type_, TypeAdapter) else TypeAdapter(type_)
        return adapter.json_schema(schema_generator=Generator)
    except Exception as error:  # the type's own hooks run here, and may raise anything
        cause = str(error).split("\n")[0]
        raise ConstraintError(f"Pydantic cannot describe {type_!r}: {cause}") from error

"""The options that say which keys an object is written with, and in what order."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from guided.errors import ConstraintError

PropertyOrder: TypeAlias = Literal["required", "schema", "any"]


@dataclass(frozen=True)
class KeyOptions:
    undeclared_keys: bool
    property_order: PropertyOrder

    def __post_init__(self) -> None:
        if not isinstance(self.undeclared_keys, bool):
            raise ConstraintError(
                f"undeclared_keys must be True or False, not {self.undeclared_keys!r}"
            )
        if self.property_order not in get_args(PropertyOrder):
            raise ConstraintError(
                f"property_order must be 'required', 'schema' or 'any', not {self.property_order!r}"
            )

"""Frees what was worked out for a document as soon as its constraint goes.

A schema remembers its intersections and its negation, and they refer back to it. Such cycles would
wait for a full garbage collection, in some other request's step.
"""

from __future__ import annotations

import sys

from guided.schema.algebra.ir import Combination, Not, Schema


class Lifetime:
    """When it dies, the memos of some schemas are emptied. They could all be worked out again."""

    __slots__ = ("_schemas",)

    def __init__(self, schemas: list[Schema]) -> None:
        self._schemas = schemas

    def __del__(self) -> None:
        # `__init__` may have been interrupted, and at exit the modules are gone.
        if not hasattr(self, "_schemas") or sys is None or sys.is_finalizing():
            return
        pending, seen = self._schemas, set()
        for schema in pending:
            if schema.is_shared or schema in seen:
                continue
            seen.add(schema)
            if schema.intersections:
                pending += list(schema.intersections.values())
            if schema.negation is not None and not isinstance(schema, Not):
                pending.append(schema.negation)
                schema.negation = None
            if isinstance(schema, Combination):
                pending += schema.parts
                schema.shapes = schema.witness = schema.inhabited = None
            schema.intersections = schema.written = schema.openings = None

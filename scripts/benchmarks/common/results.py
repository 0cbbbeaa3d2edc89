"""What a run measures, and its form on disk."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path


class Outcome(str, Enum):
    PASSED = "passed"
    REFUSED = "refused"
    VALID_REJECTED = "valid rejected"
    INVALID_ACCEPTED = "invalid accepted"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"


@dataclass
class SchemaResult:
    outcome: Outcome = Outcome.PASSED
    cause: str = ""
    total_ns: int = 0
    first_mask_ns: int = 0
    step_ns: list[list[int]] = field(default_factory=list)  # One list per text.
    invalid_accepted: int = 0
    peak_bytes: int = 0  # Of the engine's process, up to the end of this schema.

    def fail(self, outcome: Outcome, cause: str) -> None:
        """Keep the first failure, except that nothing may hide an accepted invalid text."""
        self.invalid_accepted += outcome is Outcome.INVALID_ACCEPTED
        is_graver = outcome is Outcome.INVALID_ACCEPTED and self.outcome is not outcome
        if self.outcome is Outcome.PASSED or is_graver:
            self.outcome, self.cause = outcome, cause


@dataclass
class EngineResult:
    engine: str
    version: str
    run: str  # The same for the engines of one invocation.
    vocabulary_ns: int
    schemas: dict[str, SchemaResult]
    floor_ns: int = 0  # One row copy.
    imported_bytes: int = 0  # The process's peak before the engine did any work.

    def passed(self) -> set[str]:
        return {name for name, result in self.schemas.items() if result.outcome is Outcome.PASSED}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(self, default=vars, separators=(",", ":")), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> EngineResult:
        fields = json.loads(path.read_bytes())
        schemas = {
            name: SchemaResult(Outcome(result.pop("outcome")), **result)
            for name, result in fields.pop("schemas").items()
        }
        return cls(schemas=schemas, **fields)


def shared_schemas(results: list[EngineResult]) -> set[str]:
    """The names of those that every engine passes."""
    return set.intersection(*(result.passed() for result in results))

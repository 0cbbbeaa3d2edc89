"""What the doctor is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

State: TypeAlias = Literal["ok", "chosen", "works", "warning", "unavailable", "failed"]
ABSENT = "not installed"


@dataclass(frozen=True)
class Options:
    device: str | None = None
    model: str | None = None
    integrations: bool = True


@dataclass(frozen=True)
class Finding:
    state: State
    detail: str
    fix: str | None = None


# By section, then by name, in the order of the report.
Findings: TypeAlias = dict[str, dict[str, Finding]]

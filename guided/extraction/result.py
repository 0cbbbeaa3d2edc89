"""What `extract` gives."""

from __future__ import annotations

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from guided.errors import GuidedError, brief
from guided.extraction import page
from guided.extraction.fields import Field, Span, short

__all__ = ["Extraction", "Field", "Span"]

Value = TypeVar("Value")

_LISTED = 20  # fields in a `repr`


@dataclass(frozen=True, repr=False)
class Extraction(Generic[Value]):
    """`fields` and `dropped` are by JSON pointer."""

    value: Value
    fields: dict[str, Field]
    dropped: dict[str, Field]
    text: str

    def to_html(self) -> str:
        """A whole page: the text with its spans marked, and a table of the values."""
        return page.document(self._repr_html_())

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write `to_html()` to a file, as UTF-8."""
        if not isinstance(path, str | os.PathLike):
            raise GuidedError(f"save_html takes the path of a file, not {brief(path)}")
        content = self.to_html().encode()
        try:
            Path(path).write_bytes(content)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise GuidedError(f"cannot write {os.fspath(path)!r}: {cause}") from error

    def _repr_html_(self) -> str:
        return page.fragment(self.text, self.fields, self.dropped)

    def __repr__(self) -> str:
        return (
            f"Extraction(\n  value={short(self.value, 500)},\n"
            f"  fields={_listed(self.fields)},\n  dropped={_listed(self.dropped)},\n)"
        )


def _listed(fields: dict[str, Field]) -> str:
    lines = [f"{short(key, 80)}: {field!r}," for key, field in islice(fields.items(), _LISTED)]
    if len(fields) > _LISTED:
        lines.append(f"... and {len(fields) - _LISTED:,} more")
    return "{\n    " + "\n    ".join(lines) + "\n  }" if lines else "{}"

"""What `Tools` gives."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    """A call that the model asks for. For a Pydantic model, `parsed` is the instance."""

    name: str
    arguments: dict[str, Any]
    id: str = field(repr=False)
    parsed: Any = field(default=None, repr=False)

    def result(self, value: object) -> dict[str, Any]:
        """The message that gives the model what the tool returned: a string, or data for JSON."""
        if not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False, default=_as_data)
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": value}


def _as_data(value: Any) -> object:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


class Reply(dict[str, Any]):
    """The model's turn. It is also its own chat message, so `chat.append(reply)` works."""

    def __init__(
        self, text: str, reasoning: str, calls: Sequence[Call], written: Sequence[Any]
    ) -> None:
        """`written` has each call's arguments as plain data."""
        super().__init__(role="assistant", content=text)
        self.text, self.reasoning, self.calls = text, reasoning, list(calls)
        if reasoning:
            self["reasoning_content"] = reasoning
        if calls:
            self["tool_calls"] = [
                {
                    "type": "function",
                    "id": call.id,
                    "function": {"name": call.name, "arguments": data},
                }
                for call, data in zip(calls, written, strict=True)
            ]

    def with_reasoning(self, reasoning: str) -> Reply:
        written = [each["function"]["arguments"] for each in self.get("tool_calls", ())]
        return Reply(self.text, reasoning, self.calls, written)

    def __repr__(self) -> str:
        return f"Reply(text={self.text!r}, reasoning={self.reasoning!r}, calls={self.calls!r})"

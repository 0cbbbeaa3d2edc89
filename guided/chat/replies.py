"""What `Tools` gives."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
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
            value = json.dumps(_as_data(value), ensure_ascii=False)
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": value}


def _as_data(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    elif hasattr(value, "iterrows"):  # A table's `str` leaves rows out, as an array's does.
        value = value.to_dict(orient="records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_data(each) for key, each in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return list(map(_as_data, value))
    return value if isinstance(value, (str, int, float, type(None))) else str(value)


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

"""What `Tools` gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

from guided.chat.results import result_text

_ID_LENGTH = 9  # Mistral's templates take no other.


def call_id(source: str) -> str:
    return sha256(source.encode(errors="replace")).hexdigest()[:_ID_LENGTH]


@dataclass(frozen=True)
class Call:
    """A call that the model asks for. For a Pydantic model, `parsed` is the instance."""

    name: str
    arguments: dict[str, Any]
    id: str = field(default="", repr=False, compare=False)
    parsed: Any = field(default=None, repr=False)

    def result(self, value: object) -> dict[str, Any]:
        """The message that gives the model what the tool returned: a string, or data for JSON."""
        content = result_text(value)
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": content}


class Reply(dict[str, Any]):
    """The model's turn. It is also its own chat message, so `chat.append(reply)` works."""

    def __init__(
        self,
        text: str,
        reasoning: str,
        calls: Sequence[Call],
        written: Sequence[Any],
        answer: Any = None,
    ) -> None:
        """`written` has each call's arguments as plain data."""
        super().__init__(role="assistant", content=text)
        self.text, self.reasoning, self.calls = text, reasoning, list(calls)
        self.answer = answer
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
        return Reply(self.text, reasoning, self.calls, self._written(), self.answer)

    def with_new_ids(self, salt: str) -> Reply:
        calls = [replace(each, id=call_id(salt + each.id)) for each in self.calls]
        return Reply(self.text, self.reasoning, calls, self._written(), self.answer)

    def _written(self) -> list[Any]:
        return [each["function"]["arguments"] for each in self.get("tool_calls", ())]

    def __repr__(self) -> str:
        words = f"text={self.text!r}" if self.answer is None else f"answer={self.answer!r}"
        return f"Reply({words}, reasoning={self.reasoning!r}, calls={self.calls!r})"

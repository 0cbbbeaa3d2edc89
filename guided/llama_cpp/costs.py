"""How long llama.cpp takes over a call, by its number of tokens."""

from __future__ import annotations

from typing import Any, NamedTuple


class Costs(NamedTuple):
    """In units of the time for one token."""

    call: float
    token: float

    def of(self, tokens: int) -> float:
        return min(tokens, self.call + self.token * tokens)

    def is_split(self, tokens: int) -> bool:
        """Whether a call for each token is quicker."""
        return tokens < self.call + self.token * tokens


def costs_of(llm: Any) -> Costs:
    return Costs(3.0, 0.38)

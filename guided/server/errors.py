"""Errors in OpenAI's form."""

from __future__ import annotations

import logging
from typing import Any

from guided.errors import GenerationError, GuidedError

logger = logging.getLogger("guided.server")

_TYPES = {
    401: "authentication_error",
    429: "rate_limit_error",
    500: "server_error",
    503: "server_error",
}


class Refusal(GuidedError):
    """`param` is the field at fault."""

    def __init__(
        self, message: str, param: str | None = None, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.param, self.status, self.code = param, status, code

    @property
    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }


def refusal_of(error: Exception) -> Refusal:
    """What guided did not raise on purpose goes to the log, and not to the client."""
    if isinstance(error, Refusal):
        return error
    if type(error) is GenerationError:  # The logits are NaN, say, which no request can help.
        return Refusal(str(error), status=500)
    if isinstance(error, GuidedError):
        return Refusal(str(error), code="context_length_exceeded" if error.is_too_long else None)
    logger.error("a request failed", exc_info=error)
    return Refusal(f"the server failed with {type(error).__name__}: see its log", status=500)

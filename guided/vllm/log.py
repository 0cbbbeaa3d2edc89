"""What goes into vLLM's log, and into the answer to a request that has failed."""

from __future__ import annotations

import logging

from guided.errors import GuidedError

# Under vLLM's name, to share its handlers and its level.
logger = logging.getLogger("vllm.guided")

PREFIX = "guided: "


def describe(error: Exception) -> str:
    """The cause, for a client. An error that guided did not raise on purpose is logged whole."""
    cause = str(error)
    if not isinstance(error, GuidedError):
        logger.error("%sunexpected error", PREFIX, exc_info=error)
        cause = f"{type(error).__name__}: {error}"
    # A message may quote a lone surrogate, which vLLM could not send.
    return PREFIX + cause.encode(errors="backslashreplace").decode()


def report(
    error: Exception, outcome: str = "the request will end with finish_reason 'length'"
) -> str:
    """Log why a request has failed, and return the cause."""
    cause = describe(error)
    logger.error("%s (%s)", cause, outcome)
    return cause

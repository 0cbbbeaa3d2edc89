"""One prompt from start to result, for an engine that runs one at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from guided.chat.prompts import Prompt, Target
from guided.chat.requests import Request, Requests
from guided.errors import ConstraintError


def run_single(
    target: Target,
    prompt: Prompt,
    wanted: object,
    describe: bool | None,
    raw: bool,
    run: Callable[[Request], Any],
) -> Any:
    """`run` gives what a request's reader makes of the model's output."""
    if wanted is None:
        raise ConstraintError("no constraint was given")
    maker = Requests(target, describe, raw)
    request = maker.make(0, "the prompt", prompt, wanted)
    maker.warn_of_notes([wanted], stacklevel=3)
    result = run(request)
    return result if request.sequel is None else run(request.sequel(result))

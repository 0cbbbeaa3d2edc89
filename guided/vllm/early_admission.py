"""Admits a server's request in a thread, before vLLM would do so on the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from guided.decoding.pacing import FREE_COMPILE, Share, giving_up_after
from guided.util.work import Interrupted
from guided.vllm.isolation import new_executor
from guided.vllm.sources import names_constraint

_SHARE = Share()
_threads = new_executor()
# What vLLM's own validation gave, by the identity of the parameters, while a request is added.
verdicts: dict[int, object] = {}


@asynccontextmanager
async def admitted(
    engine: Any, params: Any, validate: Callable[[], object], check: Callable[[], None]
) -> AsyncIterator[None]:
    """`validate` is vLLM's and `check` guided's. Either raises for a request that is refused."""
    is_wanted = True
    # The engine compiles it anyway. Here it would take the time twice, and the garbage collector
    # would stop the loop to trace all that it builds.
    may_leave = not names_constraint(params.extra_args)

    def goes_on() -> bool:
        if engine.output_processor.has_unfinished_requests():
            _SHARE.note_ordinary()
        return is_wanted

    def admit() -> object:
        verdict = validate()
        watch = giving_up_after(2 * FREE_COMPILE) if may_leave else _SHARE.pacing(goes_on)
        with suppress(Interrupted), watch:
            check()
        return verdict

    try:
        verdicts[id(params)] = await asyncio.get_running_loop().run_in_executor(_threads, admit)
        yield
    finally:
        is_wanted = False
        verdicts.pop(id(params), None)

"""Times one engine on one schema, and judges it against the labels of the texts."""

from __future__ import annotations

import traceback
from pathlib import Path
from time import perf_counter_ns
from typing import Any

from benchmarks.common.corpus import Case, Text
from benchmarks.common.engines import Engine
from benchmarks.common.results import Outcome, SchemaResult


def replay(engine: Engine, case: Case) -> SchemaResult:
    result = SchemaResult()
    started = perf_counter_ns()
    try:
        compiled = engine.compile(case)
        engine.start(compiled).fill()
        result.first_mask_ns = perf_counter_ns() - started
        engine.raise_pending_error(compiled)
        for number, text in enumerate(case.texts):
            step_ns, rejected_at = _replay_text(engine, compiled, text)
            result.step_ns.append(step_ns)
            if text.valid and rejected_at is not None:
                place = _describe_place(engine, text, rejected_at)
                result.fail(Outcome.VALID_REJECTED, f"test {number}: {place}")
            elif not text.valid and rejected_at is None:
                result.fail(Outcome.INVALID_ACCEPTED, f"test {number}")
    except engine.refusals as error:
        result.fail(Outcome.REFUSED, str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        result.fail(Outcome.CRASHED, f"{type(error).__name__} at {place}: {error}")
    result.total_ns = perf_counter_ns() - started
    return result


def _replay_text(engine: Engine, compiled: Any, text: Text) -> tuple[list[int], int | None]:
    """Return the time of each step, and the position of the first banned token, if any."""
    fill, advance, can_end = engine.start(compiled)
    words = engine.bitmask[0].data
    step_ns: list[int] = []
    for position, token_id in enumerate(text.token_ids):
        started = perf_counter_ns()
        fill()
        fill_ns = perf_counter_ns() - started
        if can_end is not None and token_id == engine.eos_token_id:
            return [*step_ns, fill_ns], None if can_end() else position
        if not words[token_id >> 5] >> (token_id & 31) & 1:
            # No sampler picks a banned token, so no engine is timed advancing over one.
            step_ns.append(fill_ns)
            engine.raise_pending_error(compiled)
            return step_ns, position
        started = perf_counter_ns()
        advanced = advance(token_id)
        step_ns.append(perf_counter_ns() - started + fill_ns)
        if not advanced:
            engine.raise_pending_error(compiled)
            place = _describe_place(engine, text, position)
            raise RuntimeError(f"the mask allows a token that advancing rejects: {place}")
    return step_ns, None


def _describe_place(engine: Engine, text: Text, position: int) -> str:
    before = engine.encoding.decode(text.token_ids[:position])[-60:]
    return f"{engine.encoding.decode([text.token_ids[position]])!r} after {before!r}"

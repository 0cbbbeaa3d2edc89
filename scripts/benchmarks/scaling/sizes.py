"""Made-up schemas and outputs at a usual size and at ten times that."""

from __future__ import annotations

import functools
import random
import statistics
from collections.abc import Callable
from contextlib import closing
from typing import Any

from benchmarks.common.corpus import Case, load_encoding, make_case, token_bytes
from benchmarks.common.engines import Guided, LLGuidance
from benchmarks.common.report import format_table
from benchmarks.common.results import Outcome, SchemaResult
from benchmarks.common.worker import Worker

_REPEATS = 3
_TIME_LIMIT_SECONDS = 20
# A replay this long is steady enough without repeats.
_LONG_NS = 10**9

# A schema and a valid value, from as many distinct names as the size.
Example = tuple[dict[str, Any], Any]


def _object(names: list[str], **keywords: Any) -> dict[str, Any]:
    properties = {name: {"type": "integer"} for name in names}
    return {"type": "object", "properties": properties, **keywords}


def _array(items: dict[str, Any], **keywords: Any) -> dict[str, Any]:
    return {"type": "array", "items": items, **keywords}


def _numbered(names: list[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names)}


def _records(names: list[str]) -> Example:
    properties = {"name": {"type": "string"}, "rank": {"type": "integer"}}
    record = {"type": "object", "properties": properties, "required": list(properties)}
    value = [{"name": name, "rank": rank} for rank, name in enumerate(names)]
    return _array({**record, "additionalProperties": False}), value


SHAPES: dict[str, Callable[[list[str]], Example]] = {
    "optional keys, closed": lambda names: (
        _object(names, additionalProperties=False),
        _numbered(names[::2]),
    ),
    "optional keys, open": lambda names: (_object(names), _numbered(names[::2])),
    "required keys": lambda names: (_object(names, required=names), _numbered(names)),
    "undeclared keys": lambda names: (_object(names[:5]), _numbered(names)),
    "enum values": lambda names: (_array({"enum": names}), names[::-2]),
    "array of objects": _records,
    "array with maxItems": lambda names: (_array({"type": "string"}, maxItems=len(names)), names),
    "unique strings": lambda names: (_array({"type": "string"}, uniqueItems=True), names),
    "unique enum values": lambda names: (_array({"enum": names}, uniqueItems=True), names[::-2]),
    "unique integers, a tenth as many": lambda names: (
        _array({"type": "integer"}, uniqueItems=True),
        random.Random(names[0]).sample(range(len(names)), len(names) // 10),
    ),
}


@functools.cache
def _words() -> list[str]:
    tokens = filter(None, token_bytes(load_encoding())[:20_000])
    return [token.decode() for token in tokens if token.isalpha() and len(token) > 3]


def sized_case(shape: str, size: int, seed: int) -> Case:
    """Each seed has names of its own, so that no repeat finds them in an engine's caches."""
    rng = random.Random(f"{shape} {size} {seed}")
    names: dict[str, None] = {}
    while len(names) < size:
        names["_".join(rng.sample(_words(), 2))] = None
    schema, value = SHAPES[shape](list(names))
    return make_case(shape, schema, [{"valid": True, "data": value}])


def report_sizes(usual: int) -> str:
    sizes = (usual, 10 * usual)
    cells: dict[tuple[str, str], list[str]] = {}
    engines = (Guided, LLGuidance)
    for engine in engines:
        with closing(Worker(engine)) as worker:
            for shape in SHAPES:
                small, large = (_repeat(worker, shape, size) for size in sizes)
                cells[shape, engine.name] = format_growth(small, large)
    rows = [["microseconds"]]
    for figure in ("first mask", "step"):
        rows[0] += [*(f"{figure} at {size:,}" for size in sizes), "growth"]
    rows += [[f"{shape}, {e.name}", *cells[shape, e.name]] for shape in SHAPES for e in engines]
    title = "At ten times the size, a first mask should grow at most tenfold, and a step not at all"
    return f"{title}:\n\n{format_table(rows)}"


def _repeat(worker: Worker, shape: str, size: int) -> list[SchemaResult]:
    results = []
    for seed in range(_REPEATS):
        results.append(worker.replay(sized_case(shape, size, seed), _TIME_LIMIT_SECONDS))
        if results[-1].outcome is not Outcome.PASSED or results[-1].total_ns > _LONG_NS:
            break
    return results


def format_growth(small: list[SchemaResult], large: list[SchemaResult]) -> list[str]:
    """For the first mask and then the mean step: the median repeat at each size, and the ratio."""
    cells = []
    for figure in (_first_mask_ns, _mean_step_ns):
        medians = []
        for results in (small, large):
            if results[-1].outcome is Outcome.PASSED:
                medians.append(statistics.median(map(figure, results)) / 1000)
                cells.append(f"{medians[-1]:,.1f}")
            else:
                cells.append(results[-1].outcome.value)
        cells.append(f"{medians[1] / medians[0]:.1f}" if len(medians) == 2 else "")
    return cells


def _first_mask_ns(result: SchemaResult) -> float:
    return result.first_mask_ns


def _mean_step_ns(result: SchemaResult) -> float:
    return statistics.fmean(result.step_ns[0])

"""Times one cell of the table: every kernel, on one size and kind of input."""

from __future__ import annotations

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from benchmarks.kernels.contenders import GUIDED, Apply, drop_broken, pack

Calls = list[tuple[torch.Tensor, torch.Tensor]]

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MASKS = ("sparse", "dense", "half")
FLOOR = "floor"
MASKS_PER_CELL = 8
GPU_PASSES = 8  # Over a cell's masks in a round, so that waiting for the GPU counts for little.
SECTOR_BYTES = 32  # The least that a GPU's cache reads or writes.


@dataclass(frozen=True)
class Cell:
    dtype: str
    batch: int
    mask: str
    repeated: bool
    microseconds: dict[str, float]  # A call's, by kernel.
    in_graph: dict[str, float] = field(default_factory=dict)  # The GPU's part of that.


def draw_allowed(kind: str, batch: int, size: int, device: torch.device) -> torch.Tensor:
    """Scatter the allowed tokens evenly, so that no kernel gains from long runs."""
    share = {"sparse": 20 / size, "dense": 0.96, "half": 0.5}[kind]
    return torch.rand((batch, size), device=device) < share


def measure(
    kernels: dict[str, Apply],
    dtype: str,
    batch: int,
    kind: str,
    repeated: bool,
    options: argparse.Namespace,
) -> Cell:
    torch.manual_seed(0)
    draw = functools.partial(draw_allowed, kind, size=options.size, device=options.device)
    if repeated:
        allowed = [draw(1).repeat(batch, 1)] * MASKS_PER_CELL
    else:
        allowed = [draw(batch) for _ in range(MASKS_PER_CELL)]
    logits = torch.randn(batch, options.size, device=options.device).to(DTYPES[dtype])
    drop_broken(kernels, logits, allowed[0])
    if not logits.is_cuda:
        calls = [(logits, pack(each)) for each in allowed]
        rounds = {name: _round(apply, calls) for name, apply in kernels.items()}
        return Cell(dtype, batch, kind, repeated, _take_turns(rounds, options.seconds))

    # With logits of their own for each mask, a large batch cannot stay in the GPU's cache.
    calls = [(logits.clone(), pack(each)) for each in allowed] * GPU_PASSES
    rounds = {name: _round(apply, calls) for name, apply in kernels.items()}
    times = _take_turns(rounds, options.seconds)
    if GUIDED in kernels:
        on_host = [(each, mask.cpu()) for each, mask in calls[:MASKS_PER_CELL]]
        rounds = {"guided, mask on host": _round(kernels[GUIDED], on_host)}
        times |= _take_turns(rounds, options.seconds / 4)
    rounds = {name: _round_in_graph(apply, calls) for name, apply in kernels.items()}
    in_graph = _take_turns(rounds, options.seconds / 4)
    traffic = least_traffic(allowed[0], logits.element_size())
    times[FLOOR] = in_graph[FLOOR] = traffic / bytes_per_microsecond(logits.device)
    return Cell(dtype, batch, kind, repeated, times, in_graph)


def _take_turns(rounds: dict[str, Callable[[], float]], seconds: float) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in rounds}
    deadline = time.perf_counter() + seconds
    for done in itertools.count(1):
        for name, run in rounds.items():
            times[name].append(run())
        if done >= 3 and time.perf_counter() > deadline:
            break
    return {name: statistics.median(each) for name, each in times.items()}


def _round(apply: Apply, calls: Calls) -> Callable[[], float]:
    return functools.partial(_time, functools.partial(_call_all, apply, calls), calls)


def _round_in_graph(apply: Apply, calls: Calls) -> Callable[[], float]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        _call_all(apply, calls)
    return functools.partial(_time, graph.replay, calls)


def _call_all(apply: Apply, calls: Calls) -> None:
    for logits, mask in calls:
        apply(logits, mask)


def _time(run: Callable[[], object], calls: Calls) -> float:
    """Return the mean microseconds of the calls that `run` makes, up to the end of the last."""
    logits, _ = calls[0]
    if logits.is_cuda:
        torch.cuda.synchronize(logits.device)
    start = time.perf_counter()
    run()
    if logits.is_cuda:
        torch.cuda.synchronize(logits.device)
    return (time.perf_counter() - start) * 1e6 / len(calls)


@functools.cache
def bytes_per_microsecond(device: torch.device) -> float:
    """Measure the memory bandwidth with a copy that is too large for any cache."""
    source = torch.randint(256, (1 << 29,), dtype=torch.uint8, device=device)
    copy = _round(torch.Tensor.copy_, [(torch.empty_like(source), source)] * 32)
    return 2 * len(source) / min(copy() for _ in range(3))


def least_traffic(allowed: torch.Tensor, element_size: int) -> int:
    """Count the mask, each sector with a banned token, and again each that must be read first."""
    sectors = allowed.view(-1, SECTOR_BYTES // element_size)
    written = ~sectors.all(dim=1)
    read = written & sectors.any(dim=1)
    return allowed.numel() // 8 + SECTOR_BYTES * int(written.sum() + read.sum())

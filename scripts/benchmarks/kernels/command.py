"""Time guided's mask kernels beside XGrammar's and llguidance's.

Masks change from row to row and call to call. On the CPU, each cell is also run with one repeated
mask, which a branch predictor or a memo can learn. On a GPU, each is also replayed from a CUDA
graph, which leaves out the host's work. Kernels take turns, so that a busy machine slows all alike,
and each must first give the right answer.

The exit status is 1 if guided's default kernel fails, and otherwise 3 if a target is missed. A peer
that is absent or fails is "not measured".
"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable
from typing import NamedTuple

import torch

from benchmarks.common.arguments import make_parser
from benchmarks.common.machine import describe_machine
from benchmarks.common.report import format_table
from benchmarks.kernels.contenders import GUIDED, drop_broken, find_kernels
from benchmarks.kernels.timing import DTYPES, FLOOR, MASKS, Cell, draw_allowed, measure


class Target(NamedTuple):
    what: str
    measured: float | None
    limit: float

    @property
    def is_missed(self) -> bool:
        return self.measured is not None and self.measured > self.limit

    def __str__(self) -> str:
        if self.measured is None:
            return f"{self.what}: not measured"
        verdict = "MISSED" if self.is_missed else "met"
        return f"{self.what}: {self.measured:.2f}, limit {self.limit}: {verdict}"


def ratio(times: dict[str, float], rival: str) -> float | None:
    """guided's time over that of the rival's quickest kernel."""
    theirs = [time for name, time in times.items() if name.startswith(rival)]
    return times[GUIDED] / min(theirs) if theirs and GUIDED in times else None


def judge(cells: list[Cell], on_gpu: bool) -> list[Target]:
    def over(rival: str, some: list[Cell], sum_up: Callable[[list[float]], float]) -> float | None:
        ratios = [each for cell in some if (each := ratio(cell.microseconds, rival))]
        return sum_up(ratios) if some and len(ratios) == len(some) else None

    targets = [Target("worst over XGrammar", over("xgrammar", cells, max), 1.0 if on_gpu else 1.5)]
    if on_gpu:
        worst = over(FLOOR, [cell for cell in cells if cell.batch == 256], max)
        return [*targets, Target("worst over the floor at batch 256", worst, 1.3)]
    for label, repeated in (("changing", False), ("repeated", True)):
        some = [cell for cell in cells if cell.repeated == repeated]
        mean = over("xgrammar", some, statistics.geometric_mean)
        targets.append(Target(f"geometric mean over XGrammar, {label} masks", mean, 0.5))
    return targets


def table(cells: list[Cell], times_of: Callable[[Cell], dict[str, float]]) -> str:
    names = list(dict.fromkeys(name for cell in cells for name in times_of(cell)))
    rows = [["dtype", "batch", "mask", *names, "guided / xgrammar"]]
    for cell in cells:
        times = times_of(cell)
        figures = [f"{times[name]:,.1f}" if name in times else "not measured" for name in names]
        figures.append(f"{each:.2f}" if (each := ratio(times, "xgrammar")) else "not measured")
        mask = f"{cell.mask}, {'repeated' if cell.repeated else 'changing'}"
        rows.append([cell.dtype, str(cell.batch), mask, *figures])
    return format_table(rows)


def main(argv: list[str]) -> int:
    parser = make_parser("kernels", __doc__)
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu or cuda[:N]")
    parser.add_argument(
        "--batches", type=int, nargs="+", help="default: 1 64; on a GPU, 8 and 256 too"
    )
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--size", type=int, default=128_256, help="tokens, a multiple of 32")
    parser.add_argument("--seconds", type=float, default=1.0, help="to spend on each cell")
    parser.add_argument(
        "--no-llguidance", action="store_true", help="spare the wait for its torch.compile"
    )
    options = parser.parse_args(argv)
    on_gpu = options.device.type == "cuda"
    if options.size < 32 or options.size % 32:
        parser.error("--size must be a positive multiple of 32")
    if options.device.type != "cpu" and not (on_gpu and torch.cuda.is_available()):
        parser.error(f"--device {options.device} is neither the CPU nor a GPU that torch can use")

    torch.set_num_threads(1)
    print(describe_machine(options.device))
    kernels = find_kernels(options.device, compiled=not options.no_llguidance)
    allowed = draw_allowed("half", 1, options.size, options.device)
    for name, seconds in drop_broken(kernels, allowed.float(), allowed).items():
        print(f"{name}: the first call took {seconds:.3f} s")
    batches = options.batches or ([1, 8, 64, 256] if on_gpu else [1, 64])
    cells = [
        measure(kernels, dtype, batch, kind, repeated, options)
        for repeated in ([False] if on_gpu else [False, True])
        for dtype, batch, kind in itertools.product(options.dtypes, batches, MASKS)
    ]
    print(f"\nMicroseconds a call, {options.size:,} tokens, one CPU thread\n")
    print(table(cells, lambda cell: cell.microseconds), end="\n\n")
    if on_gpu:
        print(f"Replayed from a CUDA graph\n\n{table(cells, lambda cell: cell.in_graph)}\n")
    targets = judge(cells, on_gpu)
    print(*targets, sep="\n")
    if GUIDED not in kernels:
        return 1
    return 3 if any(target.is_missed for target in targets) else 0

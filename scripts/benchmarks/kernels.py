"""Time guided's mask kernels beside XGrammar's and llguidance's.

Each cell is run with masks that change from row to row and call to call, and with one repeated
mask, which a branch predictor or a memo can learn. Kernels take turns, so that a busy machine slows
all alike, and each must first give the right answer. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import itertools
import math
import platform
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

import guided
from benchmarks.common.arguments import make_parser
from guided.kernels.candidates import AUTO, CHOICES
from guided.kernels.kernel import describe_error

Apply = Callable[[torch.Tensor, torch.Tensor], object]

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MASKS = ("sparse", "dense", "half")
GUIDED = "guided"
FLOOR = "floor"
MASKS_PER_CELL = 8
GPU_CALLS_PER_ROUND = 32
SECTOR_BYTES = 32  # The least that a GPU reads or writes.


@dataclass(frozen=True)
class Cell:
    dtype: str
    batch: int
    mask: str
    repeated: bool
    microseconds: dict[str, float]  # A call's, by kernel.

    @property
    def against_xgrammar(self) -> float | None:
        """guided's time over that of XGrammar's quickest kernel."""
        theirs = [time for name, time in self.microseconds.items() if name.startswith("xgrammar")]
        ours = self.microseconds.get(GUIDED)
        return ours / min(theirs) if ours and theirs else None


def draw_allowed(kind: str, batch: int, size: int, random: np.random.Generator) -> torch.Tensor:
    """Scatter the allowed tokens evenly, so that no kernel gains from long runs."""
    share = {"sparse": 20 / size, "dense": 0.96, "half": 0.5}[kind]
    return torch.from_numpy(random.random((batch, size), dtype=np.float32) < share)


def pack(allowed: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(np.packbits(allowed.numpy(), axis=1, bitorder="little").view("<i4"))


def find_kernels(device: torch.device, compiled: bool) -> dict[str, Apply]:
    def theirs(module: str, **options: str) -> Apply:
        load = functools.cache(lambda: importlib.import_module(module))
        return lambda logits, mask: load().apply_token_bitmask_inplace(logits, mask, **options)

    kernels: dict[str, Apply] = {GUIDED: guided.apply_bitmask}
    if device.type == "cpu":
        kernels["xgrammar"] = theirs("xgrammar", backend="cpu")
    else:
        for name in CHOICES[AUTO]:
            kernels[f"guided {name}"] = functools.partial(guided.apply_bitmask, kernel=name)
        for name in ("cuda", "triton"):
            kernels[f"xgrammar {name}"] = theirs("xgrammar", backend=name)
    if compiled:
        kernels["llguidance"] = theirs("llguidance.torch")
    return kernels


def drop_broken(kernels: dict[str, Apply], logits: torch.Tensor, allowed: torch.Tensor) -> None:
    """Run each kernel once, which also builds it, and leave out those that fail from here on."""
    expected = logits.masked_fill(~allowed.to(logits.device), -math.inf)
    for name, apply in list(kernels.items()):
        masked = logits.clone()
        try:
            apply(masked, pack(allowed).to(logits.device))
            problem = None if torch.equal(masked, expected) else "wrong results"
        except Exception as error:
            problem = describe_error(error)
        if problem:
            print(f"{name} is left out: {problem}", file=sys.stderr)
            del kernels[name]


def time_round(apply: Apply, logits: torch.Tensor, masks: list[torch.Tensor]) -> float:
    """Return the mean microseconds of a call, launch included."""
    if logits.is_cuda:
        masks = list(itertools.islice(itertools.cycle(masks), GPU_CALLS_PER_ROUND))
        torch.cuda.synchronize(logits.device)
    start = time.perf_counter()
    for mask in masks:
        apply(logits, mask)
    if logits.is_cuda:
        torch.cuda.synchronize(logits.device)
    return (time.perf_counter() - start) * 1e6 / len(masks)


@functools.cache
def bytes_per_microsecond(device: torch.device) -> float:
    """Measure the memory bandwidth with a copy that is too large for any cache."""
    source = torch.zeros(1 << 29, dtype=torch.uint8, device=device)
    target = torch.empty_like(source)
    return 2 * len(source) / min(time_round(torch.Tensor.copy_, target, [source]) for _ in range(3))


def least_traffic(allowed: torch.Tensor, element_size: int) -> int:
    """Count the mask, each sector with a banned token, and again each that must be read first."""
    sectors = allowed.view(-1, SECTOR_BYTES // element_size)
    written = ~sectors.all(dim=1)
    read = written & sectors.any(dim=1)
    return allowed.numel() // 8 + SECTOR_BYTES * int(written.sum() + read.sum())


def measure(
    kernels: dict[str, Apply],
    dtype: str,
    batch: int,
    kind: str,
    repeated: bool,
    options: argparse.Namespace,
) -> Cell:
    random = np.random.default_rng(0)
    if repeated:
        allowed = [draw_allowed(kind, 1, options.size, random).repeat(batch, 1)] * MASKS_PER_CELL
    else:
        allowed = [draw_allowed(kind, batch, options.size, random) for _ in range(MASKS_PER_CELL)]
    masks = [pack(each).to(options.device) for each in allowed]
    logits = torch.randn(batch, options.size).to(options.device, DTYPES[dtype])
    drop_broken(kernels, logits, allowed[0])
    runs = {name: (apply, masks) for name, apply in kernels.items()}
    if logits.is_cuda and GUIDED in kernels:
        runs["guided, mask on host"] = (kernels[GUIDED], [mask.cpu() for mask in masks])

    rounds: dict[str, list[float]] = {name: [] for name in runs}
    deadline = time.perf_counter() + options.seconds
    for done in itertools.count(1):
        for name, (apply, inputs) in runs.items():
            rounds[name].append(time_round(apply, logits, inputs))
        if done >= 3 and time.perf_counter() > deadline:
            break
    medians = {name: statistics.median(times) for name, times in rounds.items()}
    if logits.is_cuda:
        traffic = least_traffic(allowed[0], logits.element_size())
        medians[FLOOR] = traffic / bytes_per_microsecond(logits.device)
    return Cell(dtype, batch, kind, repeated, medians)


def table(cells: list[Cell]) -> str:
    names = list(dict.fromkeys(name for cell in cells for name in cell.microseconds))
    rows = [["dtype", "batch", "mask", *names, "guided / xgrammar"], ["---"] * (len(names) + 4)]
    for cell in cells:
        times = [f"{cell.microseconds[n]:,.0f}" if n in cell.microseconds else "-" for n in names]
        ratio = f"{cell.against_xgrammar:.2f}" if cell.against_xgrammar else "-"
        mask = f"{cell.mask}, {'repeated' if cell.repeated else 'changing'}"
        rows.append([cell.dtype, str(cell.batch), mask, *times, ratio])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def judge(cells: list[Cell], on_gpu: bool) -> list[tuple[str, float, float]]:
    """Return (what, measured, limit) for each target. What was not measured is NaN, and misses."""
    ratios = [cell.against_xgrammar or math.nan for cell in cells]
    worst = float(np.max(ratios))
    if not on_gpu:
        targets = [("worst over XGrammar", worst, 1.5)]
        for label, repeated in (("changing", False), ("repeated", True)):
            logarithms = np.log(ratios)[[cell.repeated == repeated for cell in cells]]
            mean = math.exp(logarithms.mean())
            targets.append((f"geometric mean over XGrammar, {label} masks", mean, 0.5))
        return targets
    over_floor = [
        cell.microseconds.get(GUIDED, math.nan) / cell.microseconds[FLOOR]
        for cell in cells
        if cell.batch == 256
    ]
    return [
        ("worst over XGrammar", worst, 1.0),
        ("worst over the floor at batch 256", float(np.max(over_floor or [math.nan])), 1.3),
    ]


def describe_machine(device: torch.device) -> str:
    hardware = platform.processor() or platform.machine()
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    elif (cpuinfo := Path("/proc/cpuinfo")).exists():
        models = (line for line in cpuinfo.read_text().splitlines() if "model name" in line)
        hardware = next(models, hardware).rpartition(": ")[2]
    packages = ("torch", "numpy", "triton", "xgrammar", "llguidance")
    versions = [f"{p} {d.version}" for p in packages for d in metadata.distributions(name=p)]
    return ", ".join([hardware, f"Python {platform.python_version()}", *versions])


def main(argv: list[str]) -> int:
    parser = make_parser("kernels", __doc__)
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu or cuda[:N]")
    parser.add_argument("--batches", type=int, nargs="+", help="default: 1 64, and 256 on a GPU")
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
    kernels = find_kernels(options.device, compiled=not options.no_llguidance)
    batches = options.batches or ([1, 64, 256] if on_gpu else [1, 64])
    cells = [
        measure(kernels, dtype, batch, kind, repeated, options)
        for repeated in (False, True)
        for dtype, batch, kind in itertools.product(options.dtypes, batches, MASKS)
    ]
    print(describe_machine(options.device))
    print(f"Microseconds a call, {options.size:,} tokens, one CPU thread\n\n{table(cells)}\n")
    targets = judge(cells, on_gpu)
    for what, measured, limit in targets:
        print(f"{what}: {measured:.2f}, limit {limit}: {'met' if measured <= limit else 'MISSED'}")
    return 0 if all(measured <= limit for _, measured, limit in targets) else 1

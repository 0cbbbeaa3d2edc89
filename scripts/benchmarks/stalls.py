"""Time the slowest step of constraints that are easy to make slow, on Llama 3.

CASES is a JSON Lines file. Each line has an "id", a "kind" ("regex" or "json_schema"), the
"constraint", a "text" to replay, and a "budget" or null. Each case runs under the default limits,
in a fresh process with only the vocabulary loaded.
"""

from __future__ import annotations

import gc
import json
import multiprocessing
import sys
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any

import guided
from benchmarks.common.arguments import make_parser
from benchmarks.common.corpus import load_encoding
from benchmarks.common.engines import Guided
from benchmarks.common.report import format_table
from benchmarks.common.worker import use_one_thread


def measure(case: dict[str, Any]) -> list[str]:
    engine = Guided(load_encoding())
    engine.load_vocabulary()
    make = guided.Regex if case["kind"] == "regex" else guided.JsonSchema
    gc.freeze()  # as in the other benchmarks
    marks, outcome = [perf_counter()], "runs"
    try:
        index = guided.compile(make(case["constraint"]), engine.vocabulary)
        marks.append(perf_counter())
        matcher = index.matcher(case.get("budget"))
        for token in engine.encoding.encode_ordinary(case["text"]):
            matcher.fill_bitmask(engine.bitmask)
            if not matcher.advance(token):
                outcome = f"rejects token {matcher.token_count}"
                break
            marks.append(perf_counter())
    except guided.LimitError:
        outcome = f"LimitError after {max(len(marks) - 2, 0)} steps"
        marks.append(perf_counter())
    first, *steps = [1000 * (b - a) for a, b in pairwise(marks)]
    return [case["id"], f"{first:.0f}", f"{max(steps, default=0):.0f}", outcome]


def main(argv: list[str]) -> None:
    parser = make_parser("stalls", __doc__)
    parser.add_argument("cases", metavar="CASES", type=Path)
    path = parser.parse_args(argv).cases
    try:
        cases = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot read {path}: {error}")
    use_one_thread()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.map(measure, cases, chunksize=1)
    print(format_table([["case", "compile, ms", "slowest step, ms", "outcome"], *rows]))

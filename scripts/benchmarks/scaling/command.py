"""Measure how guided's costs grow, beside llguidance's where it does the same job.

vocabularies  a sample of CORPUS on GPT-2, Llama 3 and Llama 4 (50k, 128k and 200k tokens)
sizes         made-up schemas and outputs, at a usual size and at ten times that
batch         256 rows with a schema of CORPUS each, on texts that are new and then seen before
generate      the time that guided adds to SmolLM2's, on the CPU

CORPUS is a folder of MaskBench files, as for `masks`, which also defines "first mask" and "step".
Everything runs on one thread.
"""

from __future__ import annotations

import argparse
import random
import sys
from pathlib import Path

from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.worker import SetUpError, use_one_thread
from benchmarks.scaling.batch import report_batch
from benchmarks.scaling.sizes import report_sizes
from benchmarks.scaling.vocabularies import report_vocabularies

_PARTS = ("vocabularies", "sizes", "batch", "generate")


def main(argv: list[str]) -> None:
    options = parse_options(argv)
    use_one_thread()
    paths = sorted(options.corpus.glob("*.json")) if options.corpus else []
    if not paths and {"vocabularies", "batch"} & set(options.parts):
        sys.exit("error: vocabularies and batch need a CORPUS that holds .json files")
    random.Random(0).shuffle(paths)  # so that the first few are a fair sample
    reports = {
        "vocabularies": lambda: report_vocabularies(paths[: options.schemas]),
        "sizes": lambda: report_sizes(options.size),
        "batch": lambda: report_batch(paths),
        "generate": report_generation,
    }
    try:
        for part in options.parts:
            print(reports[part](), end="\n\n", flush=True)
    except (SetUpError, ImportError) as error:
        sys.exit(f"error: {error}\nRun `scripts/setup test bench`.")


def report_generation() -> str:
    # Only here, so that torch loads after use_one_thread(), and only for this part.
    from benchmarks.scaling import generation

    return generation.report_generation()


def parse_options(argv: list[str]) -> argparse.Namespace:
    parser = make_parser("scaling", __doc__)
    add = parser.add_argument
    add("corpus", type=Path, nargs="?", metavar="CORPUS")
    add("--parts", nargs="+", choices=_PARTS, default=_PARTS, help="default: all")
    add("--schemas", type=positive, default=200, metavar="N", help="per vocabulary (default: 200)")
    add("--size", type=positive, default=100, metavar="N", help="the usual size (default: 100)")
    return parser.parse_args(argv)

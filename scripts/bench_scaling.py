#!/usr/bin/env python3
"""Measure how guided's costs grow, beside llguidance's where it does the same job.

vocabularies  a sample of CORPUS on GPT-2, Llama 3 and Llama 4 (50k, 128k and 200k tokens)
sizes         made-up schemas and outputs, at a usual size and at ten times that
batch         256 rows with a schema of CORPUS each, on texts that are new and then seen before
generate      the time that guided adds to SmolLM2's, on the CPU

CORPUS is a folder of MaskBench files, as for bench_masks.py, which also defines "first mask" and
"step". Everything runs on one thread. `scripts/setup test bench` installs what it needs.
"""

from __future__ import annotations

import argparse
import random
import sys
from pathlib import Path

from bench_masks import positive
from mask_benchmark.worker import SetUpError, use_one_thread
from scaling_benchmark.batch import report_batch
from scaling_benchmark.sizes import report_sizes
from scaling_benchmark.vocabularies import report_vocabularies

_PARTS = ("vocabularies", "sizes", "batch", "generate")


def main() -> None:
    options = parse_options()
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
    # Only here, so that the timed workers, which import this file, do not load torch.
    from scaling_benchmark import generation

    return generation.report_generation()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, nargs="?", metavar="CORPUS")
    add("--parts", nargs="+", choices=_PARTS, default=_PARTS, help="default: all")
    add("--schemas", type=positive, default=200, metavar="N", help="per vocabulary (default: 200)")
    add("--size", type=positive, default=100, metavar="N", help="the usual size (default: 100)")
    return parser.parse_args()


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Replay MaskBench through guided, llguidance and XGrammar on the Llama 3 vocabulary.

CORPUS is a folder of MaskBench files, such as maskbench/data in a clone of
github.com/guidance-ai/jsonschemabench. `scripts/setup bench` installs the other engines.

The engines run one after the other, each on one thread in a fresh process. "First mask" is
compiling a schema, making a matcher and filling one mask. A "step" is one fill and one advance.
Valid and invalid texts are both replayed, up to the first banned token, and a text is accepted
only if end-of-sequence is allowed after it. A schema passes if every text gets its right verdict.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
import sys
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from mask_benchmark.corpus import load_case
from mask_benchmark.engines import ENGINES, Engine
from mask_benchmark.report import format_failures, format_report
from mask_benchmark.results import EngineResult
from mask_benchmark.worker import SetUpError, Worker


def main() -> None:
    options = parse_options()
    paths = sorted(options.corpus.glob("*.json"))[:: options.every][: options.limit]
    if not paths:
        sys.exit(f"error: {options.corpus} holds no .json files")
    results = {result.engine: result for result in (load(file, paths) for file in options.load)}
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)

    # The workers inherit these, and their thread pools read them at import.
    for pool in ("OMP", "OPENBLAS", "MKL", "RAYON"):
        os.environ[f"{pool}_NUM_THREADS"] = "1"
    run = (
        f"{datetime.now(timezone.utc):%Y-%m-%d %H:%M:%S} UTC, "
        f"Python {platform.python_version()} on {platform.machine()}"
    )
    for name in options.engines or [name for name in ENGINES if name not in results]:
        try:
            results[name] = measure(ENGINES[name], paths, options.time_limit, run)
        except SetUpError as error:
            sys.exit(f"error: {error}\nRun `scripts/setup bench`, or leave it out with --engines.")
        if options.save:
            results[name].save(options.save / f"{name}.json")

    ordered = [results[name] for name in sorted(results)]
    print(format_report(ordered))
    if options.failures:
        print("", *map(format_failures, ordered), sep="\n\n")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, metavar="CORPUS")
    add("--engines", nargs="+", choices=ENGINES, help="default: all that --load does not supply")
    add("--every", type=positive, default=1, metavar="N", help="take every Nth file")
    add("--limit", type=positive, metavar="N", help="take at most N files")
    add("--time-limit", type=positive, default=60, metavar="S", help="per schema (default: 60 s)")
    add("--failures", action="store_true", help="list each engine's failed files, with causes")
    add("--save", type=Path, metavar="FOLDER", help="write raw results to FOLDER/ENGINE.json")
    add("--load", type=Path, nargs="+", default=[], metavar="FILE", help="reuse saved results")
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def load(file: Path, paths: list[Path]) -> EngineResult:
    """Read saved results, keeping those for the chosen sample."""
    try:
        result = EngineResult.load(file)
    except (OSError, ValueError, LookupError, TypeError) as error:
        sys.exit(f"error: {file} is not a file written by --save: {error}")
    sample = {path.name for path in paths}
    result.schemas = {name: schema for name, schema in result.schemas.items() if name in sample}
    return result


def measure(engine: type[Engine], paths: list[Path], time_limit: float, run: str) -> EngineResult:
    schemas = {}
    with closing(Worker(engine)) as worker:
        for done, path in enumerate(paths, start=1):
            try:
                case = load_case(path)
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                sys.exit(f"error: {path} is not a MaskBench file: {error!r}")
            schemas[case.name] = worker.replay(case, time_limit)
            if done % 500 == 0 or done == len(paths):
                print(f"{engine.name}: {done:,} of {len(paths):,}", file=sys.stderr)
    version = importlib.metadata.version(engine.distribution)
    return EngineResult(engine.name, version, run, worker.vocabulary_ns, schemas)


if __name__ == "__main__":
    main()

"""Replay MaskBench through guided and other engines, on the Llama 3 vocabulary.

CORPUS is a folder of MaskBench files, such as maskbench/data in a clone of
github.com/guidance-ai/jsonschemabench.

Each engine runs on one thread in a fresh process. They take turns, 100 schemas at a time, so that
a machine whose speed drifts favours none. "First mask" is compiling a schema, making a matcher and
filling one mask. A "step" is one fill and one advance.
Valid and invalid texts are both replayed, up to the first banned token, and a text is accepted
only if end-of-sequence is allowed after it. A schema passes if every text gets its right verdict.
Peak memory is that of the engine's whole process, over all schemas, passed or not.

--chart draws the step and first-mask times by percentile.
--suite replays the required groups of the official JSON Schema Test Suite in the same way.
--large times the first mask of made-up schemas of a megabyte.
--walks picks tokens at random from guided's masks, and has `jsonschema` judge the outputs.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from pathlib import Path

from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.corpus import Case, load_case, load_encoding
from benchmarks.common.engines import ENGINES, USUAL_ENGINES, GuidedClosed
from benchmarks.common.report import format_failures, format_report
from benchmarks.common.results import EngineResult
from benchmarks.common.worker import SetUpError, Worker, take_turns, use_one_thread
from benchmarks.masks.large_schemas import format_large, large_cases
from benchmarks.masks.suite import format_suite, load_suite, scored_failures


def main(argv: list[str]) -> None:
    options = parse_options(argv)
    use_one_thread()
    run = (
        f"{datetime.now(timezone.utc):%Y-%m-%d %H:%M:%S} UTC, "
        f"Python {platform.python_version()} on {platform.machine()}"
    )
    sections = []
    if options.corpus:
        paths = sorted(options.corpus.glob("*.json"))[:: options.every][: options.limit]
        if not paths:
            sys.exit(f"error: {options.corpus} holds no .json files")
        if options.walks:
            sections += report_walks(paths, options)
        else:
            sections += report_corpus(paths, options, run)
    if options.suite:
        sections += report_suite(options, run)
    if options.large:
        sections += report_large(options, run)
    print(*sections, sep="\n\n")


def report_corpus(paths: list[Path], options: argparse.Namespace, run: str) -> list[str]:
    results = {result.engine: result for result in (load(file, paths) for file in options.load)}
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
    names = options.engines or [name for name in USUAL_ENGINES if name not in results]
    for result in measure(names, read_cases(paths, "schemas"), options.time_limit, run):
        results[result.engine] = result
        if options.save:
            result.save(options.save / f"{result.engine}.json")
    ordered = [results[name] for name in sorted(results)]
    if options.chart:
        write_chart(ordered, options.chart)
    return [format_report(ordered), *map(format_failures, ordered if options.failures else [])]


def write_chart(results: list[EngineResult], path: Path) -> None:
    # Only here, so that a run without a chart needs no matplotlib.
    from benchmarks.masks.chart import draw_chart

    draw_chart(results, path)


def report_suite(options: argparse.Namespace, run: str) -> list[str]:
    try:
        groups = load_suite(options.suite)
    except (OSError, ValueError, LookupError, TypeError) as error:
        sys.exit(f"error: {options.suite} is not the JSON Schema Test Suite: {error!r}")
    if not groups:
        sys.exit(f"error: {options.suite} holds no folder of tests such as tests/draft2020-12")
    cases = [group.case for group in groups]
    results = measure(options.engines or USUAL_ENGINES, cases, options.time_limit, run)
    sections = [format_suite(groups, results)]
    if options.failures:
        sections += [format_failures(scored_failures(groups, result)) for result in results]
    return sections


def report_large(options: argparse.Namespace, run: str) -> list[str]:
    cases = large_cases()
    results = measure(options.engines or USUAL_ENGINES, cases, options.time_limit, run)
    return [format_large(cases, results), *map(format_failures, results * options.failures)]


def report_walks(paths: list[Path], options: argparse.Namespace) -> list[str]:
    # Only here, so that a replay needs no jsonschema.
    from benchmarks.common.walks import Walker, format_failed_walks, format_walks

    engine = ENGINES[(options.engines or [GuidedClosed.name])[0]](load_encoding())
    engine.load_vocabulary()
    walker = Walker(engine)
    walks = [
        walk
        for case in read_cases(paths, "walks")
        for walk in walker.walk_case(case, options.walks, options.time_limit)
    ]
    return [format_walks(walks), *([format_failed_walks(walks)] if options.failures else [])]


def parse_options(argv: list[str]) -> argparse.Namespace:
    parser = make_parser("masks", __doc__)
    add = parser.add_argument
    add("corpus", type=Path, nargs="?", metavar="CORPUS")
    add("--suite", type=Path, metavar="FOLDER", help="a clone of the JSON Schema Test Suite")
    add("--large", action="store_true", help="time made-up schemas of a megabyte")
    add("--walks", type=positive, metavar="N", help="walk each schema N times, and replay none")
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        help="default: guided llguidance xgrammar, less any loaded; for --walks, guided-closed",
    )
    add("--every", type=positive, default=1, metavar="N", help="take every Nth file")
    add("--limit", type=positive, metavar="N", help="take at most N files")
    add("--time-limit", type=positive, default=60, metavar="S", help="per schema (default: 60 s)")
    add("--failures", action="store_true", help="list each engine's failed files, with causes")
    add("--save", type=Path, metavar="FOLDER", help="write raw results to FOLDER/ENGINE.json")
    add("--load", type=Path, nargs="+", default=[], metavar="FILE", help="reuse saved results")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the times on CORPUS by percentile")
    options = parser.parse_args(argv)
    if options.chart:  # checked now, and not after an hour of measuring
        if options.corpus is None or options.walks:
            parser.error("--chart needs a CORPUS, and no --walks")
        if options.chart.suffix != ".svg" or not options.chart.parent.is_dir():
            parser.error("--chart must name an .svg file in a folder that exists")
        if importlib.util.find_spec("matplotlib") is None:
            parser.error("--chart needs matplotlib, which `scripts/setup bench` installs")
    if options.corpus is None and options.walks:
        parser.error("--walks needs a CORPUS")
    if options.corpus is None and not (options.suite or options.large):
        parser.error("give a CORPUS or --suite, or --large")
    return options


def load(file: Path, paths: list[Path]) -> EngineResult:
    """Read saved results, keeping those for the chosen sample."""
    try:
        result = EngineResult.load(file)
    except (OSError, ValueError, LookupError, TypeError) as error:
        sys.exit(f"error: {file} is not a file written by --save: {error}")
    sample = {path.name for path in paths}
    result.schemas = {name: schema for name, schema in result.schemas.items() if name in sample}
    return result


def read_cases(paths: list[Path], label: str) -> Iterator[Case]:
    for done, path in enumerate(paths, start=1):
        try:
            case = load_case(path)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            sys.exit(f"error: {path} is not a MaskBench file: {error!r}")
        yield case
        if done % 500 == 0 or done == len(paths):
            print(f"{label}: {done:,} of {len(paths):,}", file=sys.stderr)


def measure(
    names: Iterable[str], cases: Iterable[Case], time_limit: float, run: str
) -> list[EngineResult]:
    engines = [ENGINES[name] for name in dict.fromkeys(names)]
    try:
        with ExitStack() as stack:
            workers = [stack.enter_context(closing(Worker(engine))) for engine in engines]
            turns = take_turns(workers, cases, time_limit)
    except SetUpError as error:
        sys.exit(f"error: {error}\nRun `scripts/setup bench`, or leave it out with --engines.")
    results = []
    for engine, worker, schemas in zip(engines, workers, turns, strict=True):
        version = importlib.metadata.version(engine.distribution)
        gauges = worker.floor_ns, worker.imported_bytes
        results.append(
            EngineResult(engine.name, version, run, worker.vocabulary_ns, schemas, *gauges)
        )
    return results

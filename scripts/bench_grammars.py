#!/usr/bin/env python3
"""Replay the example grammars' sample texts through guided and llguidance, on Llama 3.

Every grammar starts cold: in a fresh process, on one thread, with only the vocabulary loaded.
"First mask" is reading the grammar, making a matcher and filling one mask. A "step" is one fill
and one advance. Each figure is the median of several such processes.

--growth times steps early and late in one long text.
"""

from __future__ import annotations

import argparse
import sys
from contextlib import closing
from statistics import fmean, median

from mask_benchmark.corpus import Case, example_grammars, grammar_case
from mask_benchmark.engines import Engine, Guided, LLGuidance
from mask_benchmark.report import format_table
from mask_benchmark.results import Outcome, SchemaResult
from mask_benchmark.worker import SetUpError, Worker, use_one_thread

TIME_LIMIT_SECONDS = 120

# Each text has well over 5,000 tokens.
LONG_TEXTS = {
    "left recursion": ('start: start "+" N | N\nN: /[0-9]+/', "+".join(map(str, range(3000)))),
    "right recursion": ('start: N "+" start | N\nN: /[0-9]+/', "+".join(map(str, range(3000)))),
    "ever deeper": ('start: "(" N start ")" | "."\nN: /[0-9]+/', "(1" * 3000 + "." + ")" * 3000),
}
WINDOWS = (500, 5000)
WINDOW_STEPS = 400
AMBIGUOUS = 'start: e\ne: e e | "a" | "1"'
AMBIGUOUS_WINDOWS = (25, 50, 100, 200)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--growth", action="store_true", help="time long texts instead")
    options = parser.parse_args()
    use_one_thread()
    try:
        print(report_growth() if options.growth else report_examples(max(options.runs, 1)))
    except SetUpError as error:
        sys.exit(f"error: {error}\nRun `scripts/setup bench`.")


def report_examples(runs: int) -> str:
    rows = [["grammar", "first mask, ms", "llguidance", "step, µs", "llguidance", "times faster"]]
    for case in example_grammars():
        ours, theirs = zip(
            *[(replay_cold(Guided, case), replay_cold(LLGuidance, case)) for _ in range(runs)],
            strict=True,
        )
        firsts = [median(run.first_mask_ns for run in each) / 1e6 for each in (ours, theirs)]
        steps = [median(map(mean_step, each)) for each in (ours, theirs)]
        figures = [f"{figure:,.1f}" for figure in (*firsts, *steps)]
        rows.append([case.name, *figures, f"{steps[1] / steps[0]:.2f}"])
    return format_table(rows)


def report_growth() -> str:
    rows = [["step, µs", *(f"near token {window:,}" for window in WINDOWS)]]
    for name, (grammar, text) in LONG_TEXTS.items():
        (steps,) = replay_cold(Guided, grammar_case("long.lark", grammar, [text])).step_ns
        means = [fmean(steps[end - WINDOW_STEPS : end]) / 1000 for end in WINDOWS]
        rows.append([name, *(f"{mean:,.1f}" for mean in means)])
    text = "a1" * (AMBIGUOUS_WINDOWS[-1] // 2)
    (steps,) = replay_cold(Guided, grammar_case("ambiguous.lark", AMBIGUOUS, [text])).step_ns
    ambiguous = [
        ["step, µs", *(f"near token {window}" for window in AMBIGUOUS_WINDOWS)],
        ["e: e e", *(f"{median(steps[end - 10 : end]) / 1000:,.1f}" for end in AMBIGUOUS_WINDOWS)],
    ]
    return f"{format_table(rows)}\n\n{format_table(ambiguous)}"


def replay_cold(engine: type[Engine], case: Case) -> SchemaResult:
    with closing(Worker(engine)) as worker:
        result = worker.replay(case, TIME_LIMIT_SECONDS)
    if result.outcome is not Outcome.PASSED:
        sys.exit(f"error: {engine.name} on {case.name}: {result.outcome.value}: {result.cause}")
    return result


def mean_step(result: SchemaResult) -> float:
    return fmean(step for text in result.step_ns for step in text) / 1000


if __name__ == "__main__":
    main()

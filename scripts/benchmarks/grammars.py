"""Replay texts of the example grammars through guided and llguidance, on Llama 3.

Every grammar starts cold: in a fresh process, on one thread, with only the vocabulary loaded.
"First mask" is reading the grammar, making a matcher and filling one mask. A "step" is one fill
and one advance. The sample texts come first, and then random ones, as from a stream of requests.
Each figure is the median of several such processes.

--own GRAMMAR TEXT times a first text under a .lark or .gbnf file of your own, and may be repeated.
--growth times steps early and late in one long text.
"""

from __future__ import annotations

import sys
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean, median

from benchmarks.common.arguments import make_parser
from benchmarks.common.corpus import Case, example_grammars, grammar_case
from benchmarks.common.engines import Engine, Guided, LLGuidance
from benchmarks.common.grammar_texts import RANDOM_TOKENS, with_random_texts
from benchmarks.common.report import format_table
from benchmarks.common.results import Outcome, SchemaResult
from benchmarks.common.worker import SetUpError, Worker, use_one_thread

TIME_LIMIT_SECONDS = 300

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


def main(argv: list[str]) -> None:
    parser = make_parser("grammars", __doc__)
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument(
        "--tokens", type=int, default=RANDOM_TOKENS, metavar="N", help="of random text per grammar"
    )
    parser.add_argument("--own", nargs=2, action="append", type=Path, metavar=("GRAMMAR", "TEXT"))
    parser.add_argument("--growth", action="store_true", help="time long texts instead")
    options = parser.parse_args(argv)
    use_one_thread()
    try:
        runs = max(options.runs, 1)
        if options.growth:
            print(report_growth())
        elif options.own:
            print(report_first_texts([read_case(*paths) for paths in options.own], runs))
        else:
            print(report_first_texts(example_grammars(), runs), end="\n\n")
            print(report_examples(runs, options.tokens))
    except OSError as error:
        sys.exit(f"error: cannot read {error.filename}: {error.strerror}")
    except SetUpError as error:
        sys.exit(f"error: {error}\nRun `scripts/setup bench`.")


def read_case(grammar: Path, text: Path) -> Case:
    return grammar_case(grammar.name, grammar.read_text("utf-8"), [text.read_text("utf-8")])


def report_first_texts(cases: list[Case], runs: int) -> str:
    rows = [["guided / llguidance", "steps", "first mask, ms", "mean step, µs", "worst step, ms"]]
    for case in cases:
        case = replace(case, texts=case.texts[:1])
        turns = [[replay_cold(Guided, case), try_cold(LLGuidance, case)] for _ in range(runs)]
        columns = zip(*map(first_text_figures, zip(*turns, strict=True)), strict=True)
        rows.append([case.name, f"{len(case.texts[0].token_ids):,}", *map(" / ".join, columns)])
    return format_table(rows)


def first_text_figures(runs: tuple[SchemaResult, ...]) -> list[str]:
    if runs[0].outcome is not Outcome.PASSED:
        return [runs[0].outcome.value] * 3
    return [
        f"{median(run.first_mask_ns for run in runs) / 1e6:,.1f}",
        f"{median(fmean(run.step_ns[0]) for run in runs) / 1e3:,.0f}",
        f"{median(max(run.step_ns[0]) for run in runs) / 1e6:,.1f}",
    ]


def report_examples(runs: int, tokens: int) -> str:
    rows = [["mean step in the whole run, µs", "steps", "guided", "llguidance", "times faster"]]
    for case in example_grammars():
        case = with_random_texts(case, tokens)
        results = [[replay_cold(each, case) for each in (Guided, LLGuidance)] for _ in range(runs)]
        rows.append([case.name, *compare_steps(list(zip(*results, strict=True)))])
    return format_table(rows)


def compare_steps(engines: list[tuple[SchemaResult, ...]]) -> list[str]:
    ours, theirs = (
        median(fmean(chain.from_iterable(run.step_ns)) / 1000 for run in runs) for runs in engines
    )
    count = sum(map(len, engines[0][0].step_ns))
    return [f"{count:,}", f"{ours:,.1f}", f"{theirs:,.1f}", f"{theirs / ours:.2f}"]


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


def try_cold(engine: type[Engine], case: Case) -> SchemaResult:
    with closing(Worker(engine)) as worker:
        return worker.replay(case, TIME_LIMIT_SECONDS)


def replay_cold(engine: type[Engine], case: Case) -> SchemaResult:
    result = try_cold(engine, case)
    if result.outcome is not Outcome.PASSED:
        sys.exit(f"error: {engine.name} on {case.name}: {result.outcome.value}: {result.cause}")
    return result

"""Measure token budgets on MaskBench and the example grammars, with the Llama 3 vocabulary.

CORPUS is a folder of MaskBench files. Three things are reported:

- random walks under budgets from the least that is accepted upwards, judged by `jsonschema`, by
  Lark's Earley parser, or for the JSON grammar by `json`;
- that least budget, against the tokenizer's encoding of the shortest output that was seen;
- the mean step with a roomy budget and with none, each in a fresh process.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean, median

import lark

from benchmarks.budgets.walks import BudgetWalker, FindFault, Thrift
from benchmarks.common.arguments import make_parser
from benchmarks.common.corpus import Case, example_grammars, load_case, load_encoding
from benchmarks.common.engines import Guided, GuidedWithBudget
from benchmarks.common.grammar_texts import with_random_texts
from benchmarks.common.oracle import find_fault
from benchmarks.common.report import format_table
from benchmarks.common.results import Outcome
from benchmarks.common.walks import format_failed_walks, format_walks
from benchmarks.common.worker import Worker, take_turns, use_one_thread

TIME_LIMIT_SECONDS = 60


def main(argv: list[str]) -> None:
    parser = make_parser("budgets", __doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth file")
    parser.add_argument("--only", choices=["walks", "cost"])
    options = parser.parse_args(argv)
    use_one_thread()
    paths = sorted(options.corpus.glob("*.json"))[:: max(options.every, 1)]
    if not paths:
        parser.error(f"{options.corpus} holds no .json files")
    if options.only != "cost":
        print(*report_walks(paths), sep="\n\n", end="\n\n")
    if options.only != "walks":
        print(report_cost(paths))


def report_walks(paths: list[Path]) -> list[str]:
    engine = Guided(load_encoding())
    engine.load_vocabulary()
    walker = BudgetWalker(engine)
    walks = [walk for case in all_cases(paths) for walk in walker.walk_tightly(case, judge(case))]
    return [format_walks(walks), format_failed_walks(walks), format_thrift(walker.thrifts)]


def all_cases(paths: list[Path]) -> Iterator[Case]:
    yield from map(load_case, paths)
    yield from example_grammars()


def judge(case: Case) -> FindFault:
    if case.syntax != "lark":
        return partial(find_fault, case.schema_json or "true")
    parser = lark.Lark(case.schema, lexer="dynamic_complete")

    def find_syntax_error(text: bytes) -> str | None:
        try:
            parser.parse(text.decode())
        except lark.LarkError as error:
            return str(error)
        return None

    return find_syntax_error


def format_thrift(thrifts: list[Thrift]) -> str:
    over = [each for each in thrifts if each.needed > 1.25 * each.shortest + 2]
    ratio = fmean(each.needed / (each.shortest + 1) for each in thrifts)
    title = (
        f"The least budget is {ratio:.2f} times the shortest output with its end-of-sequence, on "
        f"average, and over 1.25 times that output plus two for {len(over)} of {len(thrifts):,}."
    )
    return "\n".join([title, *(f"- {name}: {needed}, for {own}" for name, needed, own in over)])


def report_cost(paths: list[Path]) -> str:
    budget = f"budget of {GuidedWithBudget.MAX_TOKENS:,}"
    rows = [["mean step, µs", "no budget", budget, "ratio", "ratio of the median case"]]
    groups = {"MaskBench": list(map(load_case, paths))}
    groups.update({case.name: [with_random_texts(case)] for case in example_grammars()})
    for name, cases in groups.items():
        steps = timed_steps(cases)
        free, budgeted = (fmean(chain(*each)) / 1000 for each in steps)
        typical = median(sum(b) / sum(a) for a, b in zip(*steps, strict=True) if a)
        ratios = (f"{ratio:.2f}" for ratio in (budgeted / free, typical))
        rows.append([name, f"{free:,.1f}", f"{budgeted:,.1f}", *ratios])
    return format_table(rows)


def timed_steps(cases: list[Case]) -> list[list[list[int]]]:
    """Without a budget and with one: the steps of each case that passes both ways."""
    with closing(Worker(Guided)) as free, closing(Worker(GuidedWithBudget)) as budgeted:
        turns = take_turns([free, budgeted], cases, TIME_LIMIT_SECONDS)
    passed = [
        case.name
        for case in cases
        if all(results[case.name].outcome is Outcome.PASSED for results in turns)
    ]
    return [[list(chain(*results[name].step_ns)) for name in passed] for results in turns]

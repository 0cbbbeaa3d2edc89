"""Load what people send to other engines, and time the first mask of large requests, on Llama 3.

--cases FILE is JSON Lines, with a "kind" ("lark", "gbnf" or "structural_tag"), the "constraint",
its "opts", and texts to "accept" and "reject". It counts those that load, and lists what differs.
--tools CORPUS asks for 164 of BFCL's functions in each of XGrammar's formats, beside XGrammar.
--quote TEXT quotes from the first 100 kB of a file, beside llguidance.
Each first mask is the median of three fresh processes, with only the vocabulary loaded. It is nan
where an engine refuses.
"""

from __future__ import annotations

import json
import multiprocessing
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import guided
from benchmarks.answers.bfcl import read_requests, to_json_schema
from benchmarks.common.arguments import make_parser
from benchmarks.common.corpus import load_encoding
from benchmarks.common.engines import Engine, Guided, LLGuidance, XGrammar
from benchmarks.common.report import format_table
from benchmarks.common.worker import use_one_thread

TOOLS = 164
QUOTED_CHARACTERS = 100_000
RUNS = 3
BYTES = guided.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])


def main(argv: list[str]) -> None:
    parser = make_parser("dialects", __doc__)
    parser.add_argument("--cases", metavar="FILE", type=Path)
    parser.add_argument("--tools", metavar="CORPUS", type=Path)
    parser.add_argument("--quote", metavar="TEXT", type=Path)
    options = parser.parse_args(argv)
    if not (options.cases or options.tools or options.quote):
        parser.error("give --cases, --tools or --quote")
    use_one_thread()
    try:
        if options.cases:
            print(report_cases(list(map(json.loads, options.cases.read_bytes().splitlines()))))
        if options.tools:
            print(report_times(XGrammar, tool_requests(options.tools)))
        if options.quote:
            print(report_times(LLGuidance, quotations(options.quote.read_text("utf-8"))))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


def report_cases(cases: list[dict[str, Any]]) -> str:
    counts: dict[str, Counter[str]] = {}
    lines = []
    for number, case in enumerate(cases, 1):
        outcome, detail = judge(case)
        counts.setdefault(case["kind"], Counter())[outcome] += 1
        lines += [f"line {number}: {outcome}: {detail!r:.120}"] if outcome != "same" else []
    columns = ["same", "differs", "refused"]
    rows = [[kind, *(str(each[name]) for name in columns)] for kind, each in counts.items()]
    return "\n".join([*lines, format_table([["cases", *columns], *rows])])


def judge(case: dict[str, Any]) -> tuple[str, str]:
    source, start = case["constraint"], case.get("opts", {}).get("root_rule_name")
    try:
        if case["kind"] == "structural_tag":
            index = guided.compile(guided.StructuralTag(source), BYTES)
        elif case["kind"] == "gbnf":
            index = guided.compile(guided.Grammar(source, "gbnf", start=start), BYTES)
        else:
            index = guided.compile(guided.Grammar(source, "llguidance", start=start), BYTES)
    except guided.GuidedError as error:
        return "refused", str(error)
    for verdict in ("accept", "reject"):
        for text in case[verdict]:
            tokens = [*text.encode(errors="surrogatepass"), *BYTES.eos_token_ids]
            if (index.matcher().count_allowed(tokens) == len(tokens)) != (verdict == "accept"):
                return "differs", f"does not {verdict} {text}"
    return "same", ""


def tool_requests(corpus: Path) -> Iterator[tuple[str, str]]:
    from xgrammar import builtin_structural_tag as formats

    functions = {each.function["name"]: each.function for each in read_requests(corpus)}
    tools: list[Any] = [
        {"type": "function", "function": each | {"parameters": to_json_schema(each["parameters"])}}
        for each in list(functions.values())[:TOOLS]
    ]
    for model in formats._structural_tag_registry:
        tag = formats.get_model_structural_tag(model, tools, "required", "disabled")
        yield f"{len(tools)} tools, {model}", tag.model_dump_json()


def quotations(text: str) -> Iterator[tuple[str, str]]:
    text = text[:QUOTED_CHARACTERS]
    for unit in ("chars", "words"):
        source = json.dumps({f"substring_{unit}": text})
        yield f"{len(text):,} characters, by {unit}", f"start: %regex {source}"


def report_times(peer: type[Engine], requests: Iterator[tuple[str, str]]) -> str:
    rows = [["first mask, ms", "guided", peer.name, "times faster"]]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, source in requests:
            jobs = [(Guided, source), (peer, source)] * RUNS
            seconds = pool.starmap(time_first_mask, jobs, chunksize=1)
            ours, theirs = median(seconds[::2]), median(seconds[1::2])
            rows.append(
                [name, f"{ours * 1e3:,.0f}", f"{theirs * 1e3:,.0f}", f"{theirs / ours:.1f}"]
            )
    return format_table(rows)


def time_first_mask(engine_type: type[Engine], source: str) -> float:
    engine = engine_type(load_encoding())
    engine.load_vocabulary()
    read_tag = guided.StructuralTag  # It is imported when it is first named.
    began = perf_counter()
    compiled: Any
    if isinstance(engine, XGrammar):
        compiled = engine.compiler.compile_structural_tag(source)
    elif isinstance(engine, LLGuidance):
        compiled = engine.library.LLMatcher(engine.tokenizer, source, log_level=0)
    elif isinstance(engine, Guided):
        is_tag = source.startswith("{")
        constraint = read_tag(source) if is_tag else guided.Grammar(source, "llguidance")
        compiled = guided.compile(constraint, engine.vocabulary)
    engine.start(compiled).fill()
    seconds = perf_counter() - began
    try:
        engine.raise_pending_error(compiled)
    except engine.refusals:
        return float("nan")
    return seconds

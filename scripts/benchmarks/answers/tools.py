"""Count a model's right calls on BFCL's `multiple` set, with `guided.Tools` and with no constraint.

Each request offers two to four functions. A reply is right if it has one call, to the right
function, with arguments that BFCL's rules accept. The free model gets the same prompt, and any
JSON object in its text with a name and arguments counts as a call. Decoding is greedy.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers

import guided
from benchmarks.answers.bfcl import MULTIPLE, Request, find_fault, read_requests, to_json_schema
from benchmarks.answers.command import MODEL
from benchmarks.common.arguments import make_parser
from benchmarks.common.report import format_table
from guided.chat.readers import Reader
from guided.cli.sampling import COUNT
from guided.hf import generate
from guided.hf.arguments import CallersEngine
from guided.jobs.generation import Generate

METHODS = ("free", "auto", "required")
VERDICTS = ("right", "wrong arguments", "wrong function", "several calls", "no call")
SETTINGS: dict[str, Any] = {"max_new_tokens": 128, "do_sample": False}
BATCH_SIZE = 10
Calls = list[tuple[str, Any]]


def tools_of(request: Request, choice: str) -> guided.Tools:
    functions = [
        each | {"parameters": to_json_schema(each["parameters"])} for each in request.offered
    ]
    return guided.Tools(functions, choice)


def ask(model: Any, tokenizer: Any, requests: list[Request], method: str) -> list[Calls]:
    questions = [each.question for each in requests]
    tools = [tools_of(each, "auto" if method == "free" else method) for each in requests]
    if method != "free":
        options = SETTINGS | {"batch_size": BATCH_SIZE}
        replies = generate(model, tokenizer, questions, tools, return_exceptions=True, **options)
        return [[(c.name, c.arguments) for c in getattr(each, "calls", ())] for each in replies]
    engine = CallersEngine(model, tokenizer, SETTINGS, {"return_exceptions": True})
    job = Generate(engine, questions, tools, engine.settings)
    job.requests[:] = [replace(each, reader=Reader(None)) for each in job.requests]
    texts = [getattr(each, "partial_text", each) for each in job.run()]
    return [list(calls_in(text)) for text in texts]


def calls_in(text: str) -> Iterator[tuple[str, Any]]:
    end = 0
    for brace in re.finditer(r"\{", text):
        if brace.start() >= end:
            try:
                found, end = json.JSONDecoder().raw_decode(text, brace.start())
            except ValueError:
                continue
            name = found.get("tool") or found.get("name")
            if name and isinstance(arguments := found.get("arguments"), dict):
                yield name, arguments


def judge(calls: Calls, request: Request) -> str:
    if len(calls) != 1:
        return "several calls" if calls else "no call"
    ((name, arguments),) = calls
    if name != request.function["name"]:
        return "wrong function"
    fault = find_fault(json.dumps(arguments), request.function["parameters"], request.answer)
    return "wrong arguments" if fault else "right"


def main(argv: list[str]) -> None:
    parser = make_parser("tools", __doc__)
    parser.add_argument("corpus", metavar="CORPUS", type=Path, help="as for `answers`")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--requests", type=COUNT, default=100, help="default: the first 100")
    parser.add_argument("--threads", type=COUNT, default=1, help="for torch (default: 1)")
    options = parser.parse_args(argv)
    try:
        requests = read_requests(options.corpus, MULTIPLE)[: options.requests]
    except OSError as error:
        parser.exit(1, f"cannot open {error.filename}: {error.strerror}\n")
    torch.set_num_threads(options.threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    rows = [[f"{options.model}, of {len(requests)}", *VERDICTS]]
    for method in options.methods:
        counts = Counter(map(judge, ask(model, tokenizer, requests, method), requests))
        rows.append([method, *(str(counts[each]) for each in VERDICTS)])
    print(format_table(rows))

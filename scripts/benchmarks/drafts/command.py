"""Time generation under a constraint against free generation of as many tokens.

SmolLM2-135M-Instruct decodes greedily on the CPU, in float32. Each time is for a whole call: the
prompt's encoding, compiling the schema, the prefill and the output. The methods take turns on each
request, and each workload starts with nothing learnt. Only reading the vocabulary is left out.

A free call writes as many tokens as guided's longest row. Other engines may write other texts, so
each ratio is of times, or of model calls, for one such token. "prompt lookup" is transformers' own
drafting, under guided's masks; it cannot take a batch. BFCL is as in `scripts/bench answers`.
"""

from __future__ import annotations

import copy
import importlib.metadata
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import guided
from benchmarks.common.arguments import make_parser
from benchmarks.common.peers import Engine, PeerProcessor, load_llguidance, load_xgrammar
from benchmarks.common.report import format_table
from benchmarks.drafts import workloads
from benchmarks.drafts.chart import draw_chart
from benchmarks.drafts.workloads import Request
from guided.cli.sampling import COUNT
from guided.hf.arguments import CallersEngine
from guided.jobs.generation import Generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GUIDED, FREE, PLAIN, LOOKUP = "guided", "free", "guided, no drafts", "prompt lookup"
METHODS = (GUIDED, PLAIN, LOOKUP, "XGrammar", "llguidance")
BATCH_SIZE = 8

Rows = list[list[int]]


@dataclass
class Total:
    seconds: float = 0
    calls: int = 0
    tokens: int = 0  # of each batch's longest row


class Bench:
    def __init__(self, model: Any, tokenizer: Any, peers: dict[str, Engine]) -> None:
        self._model = copy.copy(model)  # to guided, a model that it has learnt nothing of
        self._tokenizer = tokenizer
        self._peers = peers
        self.memory = guided.DraftMemory()
        self.totals: dict[str, Total] = {}
        self.same = self.compared = 0

    def run(self, batch: Sequence[Request], methods: Sequence[str]) -> None:
        drafted = self._timed(GUIDED, partial(self._guided, batch, self.memory))
        length = max(map(len, drafted))
        self._timed(FREE, partial(self._plain, batch, min_new_tokens=length, max_new_tokens=length))
        if PLAIN in methods:
            plain = self._timed(PLAIN, partial(self._guided, batch, False))
            self.same += sum(ours == other for ours, other in zip(drafted, plain, strict=True))
            self.compared += len(batch)
        if LOOKUP in methods and len(batch) == 1:
            self._timed(LOOKUP, partial(self._guided, batch, False, prompt_lookup_num_tokens=10))
        for name, engine in self._peers.items():
            self._timed(name, partial(self._peer, batch, engine))

    def _timed(self, method: str, write: Callable[[], Rows]) -> Rows:
        total = self.totals.setdefault(method, Total())
        calls: list[None] = []
        with self._model.register_forward_hook(lambda *_: calls.append(None)):
            started = time.perf_counter()
            rows = write()
            total.seconds += time.perf_counter() - started
        total.calls += len(calls)
        total.tokens += max(map(len, rows))
        return rows

    def _guided(self, batch: Sequence[Request], draft: Any, **settings: Any) -> Rows:
        """What `guided.hf.generate` runs, which would raise for the prose that is cut off."""
        schemas = [guided.JsonSchema(request.schema) for request in batch]
        settings.update(max_new_tokens=batch[0].max_tokens, do_sample=False)
        own = {"draft": draft, "describe": False}
        engine = CallersEngine(self._model, self._tokenizer, settings, own)
        steps = Generate(engine, _chats(batch), schemas, engine.settings).steps()
        rows = {request.number: output.token_ids for news in steps for request, output in news}
        return [self._unpadded(rows[number]) for number in range(len(batch))]

    def _peer(self, batch: Sequence[Request], engine: Engine) -> Rows:
        cursors = [engine(request.schema) for request in batch]
        processors = [PeerProcessor(cursors, self._tokenizer.eos_token_id)]
        return self._plain(batch, logits_processor=processors, max_new_tokens=batch[0].max_tokens)

    def _plain(self, batch: Sequence[Request], **settings: Any) -> Rows:
        inputs = self._tokenizer.apply_chat_template(
            _chats(batch), add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        rows = self._model.generate(**inputs, do_sample=False, **settings)
        return [self._unpadded(row) for row in rows[:, inputs["input_ids"].shape[1] :].tolist()]

    def _unpadded(self, row: list[int]) -> list[int]:
        end = self._tokenizer.eos_token_id
        return row[: row.index(end) + 1] if end in row else row

    def ratios(self, figure: str) -> dict[str, float]:
        """How many times less of a `Total`'s figure each method takes than free generation."""
        each = {name: getattr(total, figure) / total.tokens for name, total in self.totals.items()}
        return {name: each[FREE] / own for name, own in each.items() if name != FREE}


def _chats(batch: Sequence[Request]) -> list[list[dict[str, str]]]:
    return [[{"role": "user", "content": request.prompt}] for request in batch]


def report(benches: dict[str, Bench], methods: Sequence[str]) -> str:
    tables = []
    for title, figure in ("times as fast as free", "seconds"), ("times fewer model calls", "calls"):
        rows = [[title, *methods]]
        for name, bench in benches.items():
            ratios = bench.ratios(figure)
            rows.append(
                [name, *(f"{ratios[each]:.2f}" if each in ratios else "" for each in methods)]
            )
        tables.append(rows)
    rows = [["accepted, of the tokens judged", *guided.DraftMemory().acceptance, "same output"]]
    for name, bench in benches.items():
        counts = [*bench.memory.acceptance.values(), (bench.same, bench.compared)]
        rows.append([name, *(f"{right:,} of {judged:,}" for right, judged in counts)])
    return "\n\n".join(map(format_table, [*tables, rows]))


def main(argv: list[str]) -> None:
    parser = make_parser("drafts", __doc__)
    add = parser.add_argument
    add("corpus", metavar="BFCL", type=Path)
    add("--requests", type=COUNT, default=16, help="a workload; prose has a quarter (default: 16)")
    add("--beside", nargs="*", choices=METHODS[1:], default=METHODS[1:], help="default: all")
    add("--workloads", nargs="+", choices=["extraction", "BFCL", "prose", "batches"])
    add("--threads", type=COUNT, default=1, help="for torch (default: 1)")
    add("--chart", type=Path, help="write an SVG chart here")
    options = parser.parse_args(argv)
    count, methods = options.requests, [GUIDED, *options.beside]
    try:
        work = {
            "extraction": (workloads.extraction(count), 1),
            "BFCL": (workloads.bfcl(options.corpus, count), 1),
            "prose": (workloads.prose(max(count // 4, 1)), 1),
            "batches": (workloads.extraction(2 * max(count, BATCH_SIZE), seed=1), BATCH_SIZE),
        }
    except OSError as error:
        sys.exit(f"cannot open {error.filename}: {error.strerror}")

    torch.set_num_threads(options.threads)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    loaders = {"XGrammar": load_xgrammar, "llguidance": load_llguidance}
    size = model.config.vocab_size
    peers = {name: load(tokenizer, size) for name, load in loaders.items() if name in methods}
    Bench(model, tokenizer, peers).run([Request("Hello.", {"type": "null"})], methods)

    benches = {}
    for name in options.workloads or work:
        requests, rows_a_batch = work[name]
        bench = benches[name] = Bench(model, tokenizer, peers)
        for first in range(0, len(requests), rows_a_batch):
            bench.run(requests[first : first + rows_a_batch], methods)
        print(f"{name}: {bench.ratios('seconds')[GUIDED]:.2f} times as fast", file=sys.stderr)
    print(report(benches, methods))
    names = ["transformers", "torch", *map(str.lower, peers)]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    print(f"\n{MODEL}; {versions}; threads: {options.threads}")
    if options.chart is not None:
        draw_chart({name: each.ratios("seconds") for name, each in benches.items()}, options.chart)

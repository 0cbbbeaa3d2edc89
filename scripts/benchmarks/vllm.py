"""Time the host's work per step inside vLLM, for a full batch and with no model.

CORPUS is a folder of MaskBench files. It runs in the environment that `scripts/test-vllm` builds.

A step is what vLLM's scheduler asks of its structured-output manager: one bitmask for the batch,
then one token for each request. Requests replay valid instances on the Llama 3 vocabulary, and one
that ends gives its place to the next. Compiling, which vLLM does in other threads, is timed apart.
Each run has a fresh process. A first pass keeps the schemas that every backend can replay.
"""

from __future__ import annotations

import gc
import importlib.metadata
import itertools
import logging
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from benchmarks.common.arguments import make_parser
from benchmarks.common.corpus import EOS_TOKEN_ID, load_case, load_encoding

OTHERS = ("guidance", "xgrammar")
MAX_TOKENS = 4096
SHARED_SCHEMAS = 16

T = TypeVar("T")


class Job(NamedTuple):
    schema: str
    tokens: list[int]


class Timing(NamedTuple):
    wall: list[float]
    processor: list[float]
    compiling: float  # per request


class Host:
    """vLLM's own manager and requests, without the engine around them."""

    def __init__(self, config: Any, backend: str) -> None:
        from vllm.v1.structured_output import StructuredOutputManager

        if backend == "guided":
            from guided.vllm import enable

            # The corpus has undeclared keys, and the budget is the most work that a step can be.
            enable(budget=True, undeclared_keys=True, property_order="schema")
        config.structured_outputs_config.backend = "auto" if backend == "guided" else backend
        self.config = config
        self.manager = StructuredOutputManager(config)
        self.compiling = 0.0
        self._names = map(str, itertools.count())

    def admit(self, job: Job, validate: bool = False) -> Any:
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams
        from vllm.v1.request import Request

        outputs = StructuredOutputsParams(json=job.schema)
        params = SamplingParams(max_tokens=MAX_TOKENS, structured_outputs=outputs)
        settings = self.config.structured_outputs_config
        if validate:  # In a server, another process does this, and warms no cache of the engine's.
            params.verify(self.config.model_config, None, settings, self.manager.tokenizer)
        outputs._backend = "xgrammar" if settings.backend == "auto" else settings.backend
        params.update_from_generation_config({}, EOS_TOKEN_ID)
        request = Request(next(self._names), [0], params, None)
        started = time.process_time()
        self.manager.grammar_init(request)
        request.structured_output_request._grammar.result()
        self.compiling += time.process_time() - started
        return request

    def can_replay(self, job: Job) -> bool:
        try:
            request = self.admit(job, validate=True)
            request.append_output_token_ids(job.tokens)
            return bool(self.manager.accept_tokens(request, job.tokens))
        except Exception:
            return False


def find_replayable(config: Any, backend: str, jobs: list[Job]) -> list[Job]:
    return list(filter(Host(config, backend).can_replay, jobs))


def replay(config: Any, backend: str, jobs: list[Job]) -> Timing:
    """Stops when the batch can no longer be kept full."""
    host, size = Host(config, backend), config.scheduler_config.max_num_seqs
    manager = host.manager
    host.admit(Job('{"type": "null"}', []))  # which makes the backend
    host.compiling = 0.0
    gc.collect()
    gc.freeze()  # as vLLM's engine does once it has started
    waiting, requests, texts = iter(jobs), dict[str, Any](), dict[str, list[int]]()
    wall, processor = list[float](), list[float]()
    while True:
        for job in itertools.islice(waiting, size - len(requests)):
            request = host.admit(job)
            requests[request.request_id], texts[request.request_id] = request, job.tokens[::-1]
        if len(requests) < size:
            return Timing(wall, processor, host.compiling / len(jobs))
        names = list(requests)
        sampled = [(requests[name], [texts[name].pop()]) for name in names]
        for request, tokens in sampled:  # The scheduler does this, whatever the backend.
            request.append_output_token_ids(tokens)
        started = time.perf_counter(), time.process_time()
        bitmask = manager.grammar_bitmask(requests, names, {})
        accepted = [manager.accept_tokens(request, tokens) for request, tokens in sampled]
        wall.append(time.perf_counter() - started[0])
        processor.append(time.process_time() - started[1])
        if not all(accepted) or not bitmask.any(axis=1).all():
            raise RuntimeError(f"{backend} refused a token that it took in the first pass")
        for name in names:
            if not texts[name]:
                del requests[name], texts[name]


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def make_config(folder: str, sequences: int) -> Any:
    import llama_models.llama3
    import transformers
    from transformers.convert_slow_tokenizer import TikTokenConverter
    from vllm.engine.arg_utils import EngineArgs

    encoding: Any = load_encoding()
    names = sorted(encoding.special_tokens_set, key=encoding.encode_single_token)
    ranks = str(Path(llama_models.llama3.__file__).with_name("tokenizer.model"))
    untyped: Any = (
        TikTokenConverter,
        transformers.PreTrainedTokenizerFast,
        transformers.LlamaConfig,
    )
    converter, fast_tokenizer, llama_config = untyped
    core = converter(ranks, encoding._pat_str, extra_special_tokens=names).converted()
    tokenizer = fast_tokenizer(tokenizer_object=core, eos_token="<|eot_id|>")
    assert (len(tokenizer), tokenizer.eos_token_id) == (encoding.n_vocab, EOS_TOKEN_ID)
    tokenizer.save_pretrained(folder)
    llama_config(
        architectures=["LlamaForCausalLM"],
        vocab_size=encoding.n_vocab,
        eos_token_id=EOS_TOKEN_ID,
        max_position_embeddings=2 * MAX_TOKENS,
    ).save_pretrained(folder)
    return EngineArgs(folder, max_num_seqs=sequences, enforce_eager=True).create_engine_config()


def load_jobs(corpus: Path, count: int) -> list[Job]:
    """Spread evenly over the corpus, with the first valid instance of each schema."""
    paths = sorted(corpus.glob("*.json"))
    jobs = []
    for path in paths[:: max(len(paths) // count, 1)][:count]:
        case = load_case(path)
        texts = [text.token_ids for text in case.texts if text.valid]
        if texts and len(texts[0]) <= MAX_TOKENS // 2:
            jobs.append(Job(case.schema_json, texts[0]))
    return jobs


def format_table(title: str, timings: dict[str, Timing]) -> str:
    lines = [
        f"{title}, {len(timings['guided'].wall)} steps. Milliseconds:\n",
        "| backend | step, mean | p50 | p99 | wall clock, mean | compile, per request | x guided |",
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: |",
    ]
    for backend, (wall, processor, compiling) in timings.items():
        mean = np.mean(processor)
        seconds = (mean, *np.percentile(processor, [50, 99]), np.mean(wall), compiling)
        cells = " | ".join(f"{1000 * each:.2f}" for each in seconds)
        lines.append(f"| {backend} | {cells} | {mean / np.mean(timings['guided'].processor):.2f} |")
    return "\n".join(lines) + "\n"


def main(argv: list[str]) -> None:
    parser = make_parser("vllm", __doc__)
    parser.add_argument("corpus", metavar="CORPUS", type=Path)
    parser.add_argument("--sequences", type=int, default=256, help="in a batch (default: 256)")
    parser.add_argument("--schemas", type=int, default=600, help="files to read (default: 600)")
    parser.add_argument("--against", nargs="+", choices=OTHERS, default=OTHERS, help="backends")
    options = parser.parse_args(argv)
    backends = ("guided", *options.against)
    if min(options.sequences, options.schemas) < 1:
        parser.error("--sequences and --schemas must be positive")
    jobs = load_jobs(options.corpus, options.schemas)
    if not jobs:
        sys.exit(f"error: {options.corpus} holds no MaskBench files with a valid instance")
    logging.disable(logging.ERROR)  # A refused schema is expected here.
    with tempfile.TemporaryDirectory() as folder:
        config = make_config(folder, options.sequences)
        for backend in backends:
            jobs = in_fresh_process(find_replayable, config, backend, jobs)
            print(f"{len(jobs)} schemas are left after {backend}", file=sys.stderr)
        if len(jobs) <= options.sequences:
            sys.exit(f"error: {len(jobs)} schemas cannot keep a batch full: raise --schemas")
        few = jobs[:: max(len(jobs) // SHARED_SCHEMAS, 1)][:SHARED_SCHEMAS]
        workloads = {
            f"{len(jobs)} requests, each with a new schema": jobs,
            f"Requests that share {len(few)} schemas": few
            * (8 * options.sequences // len(few) + 1),
        }
        packages = ("vllm", "llguidance", "xgrammar")
        print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages) + "\n")
        for title, work in workloads.items():
            timings = {each: in_fresh_process(replay, config, each, work) for each in backends}
            print(format_table(f"{title}; {options.sequences} at a time", timings), flush=True)

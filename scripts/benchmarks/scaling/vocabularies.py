"""The same schemas and texts on real vocabularies of three sizes."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import closing
from importlib import resources
from pathlib import Path

from tiktoken import Encoding

from benchmarks.common.corpus import load_case, load_encoding
from benchmarks.common.engines import Guided, LLGuidance
from benchmarks.common.report import format_table, summarise_times
from benchmarks.common.results import EngineResult, shared_schemas
from benchmarks.common.worker import Worker

_TIME_LIMIT_SECONDS = 10
_FIGURES = ("first mask, p50", "first mask, mean", "step, p50", "step, mean", "step, p99")


def _load_gpt2() -> Encoding:
    from huggingface_hub import hf_hub_download
    from tiktoken_ext.openai_public import r50k_pat_str  # type: ignore[import-untyped]

    from guided.vocabulary.bytes import decode_byte_level

    ids = json.loads(Path(hf_hub_download("openai-community/gpt2", "vocab.json")).read_bytes())
    special = {"<|endoftext|>": ids.pop("<|endoftext|>")}
    ranks = {decode_byte_level(spelling): token_id for spelling, token_id in ids.items()}
    return Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens=special)


def _load_llama4() -> Encoding:
    from llama_models.llama4.tokenizer import Tokenizer

    path = resources.files("llama_models") / "llama4" / "tokenizer.model"
    encoding: Encoding = Tokenizer(path).model
    return encoding


_VOCABULARIES: dict[str, Callable[[], Encoding]] = {
    "GPT-2": _load_gpt2,
    "Llama 3": load_encoding,
    "Llama 4": _load_llama4,
}


def report_vocabularies(paths: list[Path]) -> str:
    labels, results = [], []
    for name, load in _VOCABULARIES.items():
        encoding = load()
        cases = [load_case(path, encoding) for path in paths]
        for engine in (Guided, LLGuidance):
            with closing(Worker(engine, load)) as worker:
                schemas = {case.name: worker.replay(case, _TIME_LIMIT_SECONDS) for case in cases}
            labels.append(f"{name} ({encoding.n_vocab:,}), {engine.name}")
            results.append(EngineResult(engine.name, "", "", worker.vocabulary_ns, schemas))

    shared = shared_schemas(results)
    rows = [["microseconds", "set-up, s", *_FIGURES]]
    for label, result in zip(labels, results, strict=True):
        times = summarise_times([result.schemas[name] for name in shared])
        figures = [f"{times[name]:,.1f}" if name in times else "" for name in _FIGURES]
        rows.append([label, f"{result.vocabulary_ns / 1e9:.2f}", *figures])
    title = f"Over the {len(shared):,} schemas that both engines pass on every vocabulary:"
    return f"{title}\n\n{format_table(rows)}"

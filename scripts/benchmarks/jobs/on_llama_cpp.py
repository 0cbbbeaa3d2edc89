"""Beside llama-cpp-python's own grammar, in a `Llama` that keeps its last prompt's prefix."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import llama_cpp
from llama_cpp.llama_grammar import LlamaGrammar

import guided
from benchmarks.jobs import workloads
from benchmarks.jobs.timing import MAX_TOKENS, Race, prompt_ids, prose

WORKS = ("extraction", "prose")
_PEER = "its own grammar"


def races(options: argparse.Namespace) -> Iterator[Race]:
    threads = options.threads
    one, many = (guided.load(options.model, threads=threads) for _ in range(2))
    peer: Any = llama_cpp.Llama(
        options.model, n_ctx=2048, n_threads=threads, n_threads_batch=threads, verbose=False
    )
    for llm in one, many:
        llm.generate("Hello.", bool)
    peer("Hello.", max_tokens=2)

    def complete(ids: list[int], schema: dict[str, Any]) -> int:
        grammar = LlamaGrammar.from_json_schema(json.dumps(schema), verbose=False)
        done = peer.create_completion(ids, grammar=grammar, temperature=0, max_tokens=MAX_TOKENS)
        return int(done["usage"]["completion_tokens"]) + 1

    def write_freely(ids: Sequence[int], length: int) -> int:
        return len(list(islice(peer.generate(ids, temp=0), length)))

    if "extraction" in options.works:
        singly, together = Race("extraction, one at a time"), Race("extraction, as a data set")
        kinds = workloads.titles(options.corpus, options.requests)
        requests = [(text, kind.schema) for kind in kinds for text in kind.texts]
        for text, schema in requests:
            singly.generate(one, text, schema)
            ids = prompt_ids(one, text, schema)
            singly.tokens[_PEER] += singly.time(_PEER, complete, ids, schema)
        together.generate(many, *map(list, zip(*requests, strict=True)))
        together.seconds[_PEER], together.tokens[_PEER] = (
            singly.seconds[_PEER],
            singly.tokens[_PEER],
        )
        yield from (singly, together)
    if "prose" in options.works:
        yield prose(one, write_freely, options.requests)

"""Beside mlx-lm's own loop, which has no grammar."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

import mlx.core as mx
import mlx_lm
from mlx_lm.generate import generate_step

import guided
from benchmarks.jobs import workloads
from benchmarks.jobs.timing import Race, prompt_ids, prose

WORKS = ("extraction", "prose")


def races(options: argparse.Namespace) -> Iterator[Race]:
    model, tokenizer, *_ = mlx_lm.load(options.model)
    model.set_dtype(getattr(mx, options.dtype or "float32"))
    llm = guided.Model(model, tokenizer)

    def write_freely(ids: Sequence[int], length: int) -> int:
        return len(list(generate_step(mx.array(ids), model, max_tokens=length)))

    llm.generate("Hello.", bool)
    write_freely([1], 2)
    if "extraction" in options.works:
        race = Race("extraction, one at a time")
        for texts, schema, _ in workloads.titles(options.corpus, options.requests):
            for text in texts:
                race.generate(llm, text, schema)
                ids, method = prompt_ids(llm, text, schema), "its free loop"
                race.tokens[method] += race.time(method, write_freely, ids, race.lengths[0])
        yield race
    if "prose" in options.works:
        yield prose(llm, write_freely, options.requests)

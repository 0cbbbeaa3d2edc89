"""Random texts of a grammar, to stand for a stream of requests."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import replace

import guided
from benchmarks.common.corpus import Case, Text, grammar_case, load_encoding
from benchmarks.common.engines import LLGuidance
from guided.cli.samples.alphabet import Alphabet
from guided.cli.samples.walk import Walk

RANDOM_TOKENS = 20_000
MIN_RANDOM_BYTES, MAX_RANDOM_BYTES = 20, 400


def with_random_texts(case: Case, tokens: int = RANDOM_TOKENS) -> Case:
    return replace(case, texts=[*case.texts, *_random_texts(case, tokens)])


def _random_texts(case: Case, tokens: int) -> Iterator[Text]:
    """Distinct random outputs, but for those that llguidance's greedy lexer rejects."""
    peer = LLGuidance(load_encoding())
    peer.load_vocabulary()
    alphabet, rng, seen = Alphabet(guided.Grammar(case.schema)), random.Random(0), set()
    while tokens > 0:
        output = Walk(alphabet, MAX_RANDOM_BYTES, rng).finish()
        if len(output) >= MIN_RANDOM_BYTES and output not in seen:
            seen.add(output)
            single = grammar_case(case.name, case.schema, [output])
            if all(map(peer.compile(single).consume_token, single.texts[0].token_ids)):
                tokens -= len(single.texts[0].token_ids)
                yield single.texts[0]

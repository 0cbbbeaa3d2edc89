"""One seeded trial: build a constraint, and take a few steps through its masks."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from random import Random
from typing import Any, cast

import numpy as np

import guided
from fuzzing import documents, texts
from guided.grammar.constraint import Syntax

_STEPS = 12
_LONG_TOKENS = rb"""{" ": ", "} [[ ]] {} "," ":" ":{" aa ab abab 10 000 -1 .5 true null (( ))
<a> </a> \u00 a":1,"b":""".split()

_GENERATORS: dict[str, Callable[[Random], Any]] = {
    "regex": texts.regex,
    "gbnf": texts.gbnf,
    "lark": texts.lark,
    "llguidance": texts.llguidance,
    "schema": documents.schema,
    "tag": documents.structural_tag,
}
KINDS = tuple(_GENERATORS)


@functools.cache
def vocabulary() -> guided.Vocabulary:
    tokens = [*(bytes([byte]) for byte in range(256)), *_LONG_TOKENS, "é道".encode(), None]
    return guided.Vocabulary(tokens, [len(tokens) - 1])


def source_of(kind: str, rng: Random) -> Any:
    source = _GENERATORS[kind](rng)
    if rng.random() < 0.55:
        return source
    if not isinstance(source, str):
        if rng.random() < 0.8:
            return documents.damaged(rng, source)
        source = json.dumps(source)
    return texts.damaged(rng, source)


def _constraint(kind: str, source: Any, rng: Random) -> guided.Constraint:
    if kind == "regex":
        return guided.Regex(source)
    if kind == "tag":
        return guided.StructuralTag(source)
    if kind == "schema":
        is_lenient, is_free = rng.random() < 0.4, rng.random() < 0.3
        return guided.JsonSchema(
            source, lenient=is_lenient, property_order="any" if is_free else "schema"
        )
    return guided.Grammar(source, cast(Syntax, kind))


def run(kind: str, seed: int) -> str:
    """The outcome: "walked", "refused" or "limited". Any other error is a fault, and is raised."""
    rng = Random(f"{kind} {seed}")
    source = source_of(kind, rng)
    try:
        constraint = _constraint(kind, source, rng)
        [str(note) for note in constraint.notes]
        index = guided.compile(constraint, vocabulary())
        _walk(index.matcher(), rng)
        _walk_to_the_end(index, rng)
    except guided.LimitError:
        return "limited"
    except guided.GenerationError as error:
        raise AssertionError("a dead end") from error
    except guided.GuidedError:
        return "refused"
    return "walked"


def _walk_to_the_end(index: guided.Index, rng: Random) -> None:
    try:
        matcher = index.matcher(max_tokens=(budget := rng.choice([_STEPS, 100])))
    except guided.BudgetError:
        return
    _walk(matcher, rng, budget)
    assert matcher.is_finished, "a walk has outrun its budget"


def _walk(matcher: guided.Matcher, rng: Random, steps: int = _STEPS) -> None:
    bitmask = np.zeros((1, (vocabulary().size + 31) // 32), dtype=np.int32)
    for step in range(steps):
        matcher.fill_bitmask(bitmask)
        allowed = np.unpackbits(bitmask.view(np.uint8), bitorder="little").nonzero()[0].tolist()
        assert allowed, "a dead end"
        # Containers have more to go wrong than scalars, and few tokens open one.
        openers = [token for token in b'{["' if token in allowed]
        token = rng.choice(openers if openers and rng.random() < 0.5 else allowed)
        if step >= _STEPS and matcher.can_end:
            token = vocabulary().eos_token_ids[0]
        assert matcher.advance(token), "a token of the mask was refused"
        if matcher.is_finished:
            return

"""Constraints of every kind, and walks whose masks can be compared."""

import random
from contextlib import contextmanager
from dataclasses import replace

import guided
from driving import allowed_array, small_vocabulary
from guided.util import ageing, memo

TREE = {
    "type": "object",
    "properties": {
        "a": {"type": "array", "items": {"anyOf": [{"$ref": "#"}, {"multipleOf": 7}]}},
        "b": {"type": "array", "items": {"enum": ["a", "ab", 1]}, "uniqueItems": True},
        "c": {"type": "string", "pattern": "^a+b", "maxLength": 9},
    },
    "required": ["a"],
}
CALL = {"begin": "<f>", "content": {"type": "json_schema", "json_schema": TREE}, "end": "</f>"}

# Functions, so that each call gives a constraint that has worked nothing out yet.
MAKERS = {
    "regex": lambda: guided.Regex(r"(?!.*bb)([ab]{1,3} ){2,30}é"),
    "choice": lambda: guided.Choice([f"a{number}b" for number in range(40)]),
    "schema": lambda: guided.JsonSchema(TREE),
    "gbnf": lambda: guided.Grammar(
        'root ::= "[" (root ("," root)*)? "]" | "{" root root "}" | root "a" | "ab" | "12" | "b0"'
    ),
    "lark": lambda: guided.Grammar(
        'start: "[" (start | N)+ "]" | start "a"\n%ignore " "',
        terminals={"N": guided.JsonSchema({"type": "integer", "maximum": 99})},
    ),
    "tag": lambda: guided.StructuralTag(
        {"type": "triggered_tags", "triggers": ["<f"], "tags": [CALL], "at_least_one": True}
    ),
    "composite": lambda: (
        guided.Repeat(guided.Regex("a*") | guided.Token(98), 2, 9, ",") + guided.Until("]")
    ),
}


@contextmanager
def limited(**changes):
    previous = guided.set_limits(replace(guided.get_limits(), **changes))
    try:
        yield
    finally:
        guided.set_limits(previous)


def cold_vocabulary():
    small = small_vocabulary()
    return guided.Vocabulary(small.tokens, small.eos_token_ids)


def forget_automata():
    ageing.AUTOMATA.evict()
    ageing.DERIVATIVES.evict()
    for clean in memo.TERMS.cleaners:
        clean()


def masks_on_a_walk(index, seed, max_tokens=None, steps=16):
    rng, matcher, masks = random.Random(seed), index.matcher(max_tokens), []
    while len(masks) < steps and not matcher.is_finished:
        masks.append(allowed_array(matcher, small_vocabulary()).tolist())
        assert matcher.advance(rng.choice(masks[-1][rng.choice([0, -20]) :]))
    return masks

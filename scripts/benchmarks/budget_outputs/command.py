"""Count SmolLM2's valid outputs under a token limit, with guided, XGrammar and llguidance.

Every engine decodes the same batch of prompts greedily, with its default options, on one thread.
guided also runs with the limit as its budget.
An output counts if `jsonschema` accepts its text, whether or not end-of-sequence came.
"""

from __future__ import annotations

import importlib.metadata
import json
import sys
import time
from collections.abc import Sequence
from typing import Any

import jsonschema
import torch
import transformers

import guided
from benchmarks.budget_outputs.cases import CASES, Schema
from benchmarks.common.arguments import make_parser
from benchmarks.common.peers import PeerProcessor, load_llguidance, load_xgrammar
from guided.hf import LogitsProcessor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LIMITS = (32, 64, 128)
SCHEMAS = [schema for schema, _ in CASES]


def is_valid(text: str, schema: Schema) -> bool:
    try:
        return bool(jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)))
    except json.JSONDecodeError:
        return False


def main(argv: list[str]) -> None:
    parser = make_parser("budget-outputs", __doc__)
    parser.add_argument("--show", action="store_true", help="print every output to standard error")
    show = parser.parse_args(argv).show
    torch.set_num_threads(1)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chats = [
        [{"role": "user", "content": f"{request} Answer in JSON with the keys {', '.join(keys)}."}]
        for schema, request in CASES
        for keys in [schema["properties"]]
    ]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
    )

    def decode(processor: object, limit: int) -> list[list[int]]:
        settings = {"logits_processor": [processor], "max_new_tokens": limit, "do_sample": False}
        rows = model.generate(**inputs, **settings)[:, inputs["input_ids"].shape[1] :]
        return list(rows.tolist())

    def score(name: str, rows: list[list[int]], limit: int) -> str:
        texts = tokenizer.batch_decode([row[:limit] for row in rows], skip_special_tokens=True)
        verdicts = [is_valid(text, schema) for text, schema in zip(texts, SCHEMAS, strict=True)]
        for text, verdict in zip(texts, verdicts, strict=True) if show else ():
            print(name, limit, "valid" if verdict else "INVALID", repr(text), file=sys.stderr)
        return f"{sum(verdicts) / len(verdicts):.0%} ({sum(verdicts)})"

    def print_row(name: str, cells: Sequence[str]) -> None:
        print(f"| {name:<20} |", *(f"{cell:>10} |" for cell in cells), flush=True)

    start = time.perf_counter()
    constraints = [guided.JsonSchema(schema) for schema in SCHEMAS]
    size, end = model.config.vocab_size, tokenizer.eos_token_id
    # Made first, so that a missing engine is noticed before minutes are spent.
    unbudgeted = {
        "guided": LogitsProcessor(constraints, tokenizer),
        "XGrammar": PeerProcessor(list(map(load_xgrammar(tokenizer, size), SCHEMAS)), end),
        "llguidance": PeerProcessor(list(map(load_llguidance(tokenizer, size), SCHEMAS)), end),
    }
    print_row(f"valid, of {len(CASES)}", [f"{limit} tokens" for limit in LIMITS])
    print(f"| {'-' * 20} |", *["---------: |"] * len(LIMITS))
    cells = []
    for limit in LIMITS:
        rows = decode(LogitsProcessor(constraints, tokenizer, max_new_tokens=limit), limit)
        cells.append(score("guided, with budget", rows, limit))
    print_row("guided, with budget", cells)
    for name, processor in unbudgeted.items():
        # These masks do not depend on the limit, so a shorter greedy run is a prefix of this one.
        rows = decode(processor, max(LIMITS))
        print_row(name, [score(name, rows, limit) for limit in LIMITS])

    names = ("xgrammar", "llguidance", "transformers", "torch")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    print(f"\n{MODEL}; {versions}; {time.perf_counter() - start:.0f} s")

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
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jsonschema
import torch
import transformers

import guided
from benchmarks.budget_outputs.cases import CASES, Schema
from benchmarks.common.arguments import make_parser
from guided.hf import LogitsProcessor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LIMITS = (32, 64, 128)
SCHEMAS = [schema for schema, _ in CASES]


class Cursor(NamedTuple):
    fill: Callable[[torch.Tensor, int], object]
    advance: Callable[[int], bool]


class PeerProcessor:
    """Masks a greedy batch with another engine's matchers, one for each row."""

    def __init__(self, cursors: Sequence[Cursor], eos_token_id: int) -> None:
        self._running = dict(enumerate(cursors))
        self._eos_token_id = eos_token_id
        self._has_started = False

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        bitmask = torch.from_numpy(guided.allocate_bitmask(*scores.shape))
        for row, cursor in list(self._running.items()):
            if self._has_started:
                token = int(input_ids[row, -1])
                if token == self._eos_token_id:
                    del self._running[row]
                    continue
                if not cursor.advance(token):
                    sys.exit(f"row {row}: the engine refused token {token}, which it had allowed")
            cursor.fill(bitmask, row)
        self._has_started = True
        guided.apply_bitmask(scores, bitmask)
        return scores


def xgrammar_cursors(tokenizer: Any, size: int) -> list[Cursor]:
    import xgrammar

    ends = [tokenizer.eos_token_id]
    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=size, stop_token_ids=ends)
    compiler = xgrammar.GrammarCompiler(info, max_threads=1)
    matchers = [xgrammar.GrammarMatcher(compiler.compile_json_schema(each)) for each in SCHEMAS]
    return [Cursor(each.fill_next_token_bitmask, each.accept_token) for each in matchers]


def llguidance_cursors(tokenizer: Any, size: int) -> list[Cursor]:
    import llguidance.hf
    import llguidance.numpy

    tokens = llguidance.hf.from_tokenizer(tokenizer, n_vocab=size)

    def start(schema: Schema) -> Cursor:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
        matcher = llguidance.LLMatcher(tokens, grammar)

        def fill(bitmask: torch.Tensor, row: int) -> None:
            llguidance.numpy.fill_next_token_bitmask(matcher, bitmask.numpy(), row)
            if matcher.is_error():
                sys.exit(f"row {row}: llguidance failed: {matcher.get_error()}")

        return Cursor(fill, matcher.consume_token)

    return [start(schema) for schema in SCHEMAS]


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
        "XGrammar": PeerProcessor(xgrammar_cursors(tokenizer, size), end),
        "llguidance": PeerProcessor(llguidance_cursors(tokenizer, size), end),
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

"""Count a model's right answers to BFCL's function-calling requests, with guided and XGrammar.

The model writes a function's arguments greedily, under the schema of its parameters, and each
engine has its default options. An output is right if it ended within the token limit and BFCL's
rules accept it. Under `default`, guided's `generate` gets the prompt without keys as a plain
string, and so describes the schema. The other two prompts compare the masks alone. CORPUS is a
folder with BFCL_v4_simple_python.json and possible_answer/, such as
berkeley-function-call-leaderboard/bfcl_eval/data in github.com/ShishirPatil/gorilla.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

import guided
from benchmarks.answers.bfcl import Request, find_fault, read_requests, to_json_schema, write_prompt
from benchmarks.common.arguments import make_parser
from benchmarks.common.peers import Cursor, Engine, load_xgrammar
from guided.cli.sampling import COUNT
from guided.hf import generate

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PROMPTS = {"without-keys": "without keys", "with-keys": "with keys", "default": "default"}


def load_guided(tokenizer: Any, size: int) -> Engine:
    vocabulary = guided.Vocabulary.from_tokenizer(tokenizer, size)

    def start(schema: dict[str, Any]) -> Cursor:
        matcher = guided.compile(guided.JsonSchema(schema), vocabulary).matcher()
        return Cursor(matcher.fill_bitmask, matcher.advance)

    return start


ENGINES = {"guided": load_guided, "xgrammar": load_xgrammar}


@dataclass
class Attempt:
    """One engine's output for one request."""

    engine: str
    request: Request
    cursor: Cursor
    token_ids: list[int] = field(default_factory=list)
    has_ended: bool = False

    def pick(self, logits: torch.Tensor, end: int) -> int:
        bitmask = torch.from_numpy(guided.allocate_bitmask(1, len(logits)))
        self.cursor.fill(bitmask, 0)
        masked = logits[None].clone()
        guided.apply_bitmask(masked, bitmask)
        token = int(masked.argmax())
        if not self.cursor.advance(token):
            sys.exit(f"{self.request.id}: {self.engine} refused token {token}, which it allowed")
        self.token_ids.append(token)
        self.has_ended = token == end
        return token


@torch.inference_mode()
def decode(
    model: Any, tokenizer: Any, prompts: Sequence[str], rows: list[list[Attempt]], limit: int
) -> None:
    """Decode greedily. A row leaves the batch when it ends, and splits where its engines differ.

    So engines that agree are computed once, and rounding cannot set them apart.
    """
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
    )
    ids, mask, cache = inputs["input_ids"], inputs["attention_mask"], transformers.DynamicCache()
    for _ in range(limit):
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        logits = model(
            ids,
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            logits_to_keep=1,
        ).logits[:, -1]
        branches: dict[tuple[int, int], list[Attempt]] = {}
        for number, attempts in enumerate(rows):
            for attempt in attempts:
                token = attempt.pick(logits[number], tokenizer.eos_token_id)
                if not attempt.has_ended:
                    branches.setdefault((number, token), []).append(attempt)
        if not branches:
            return
        parents, tokens = torch.tensor(list(branches)).T
        if parents.tolist() != list(range(len(rows))):
            cache.batch_select_indices(parents)
        rows, ids = list(branches.values()), tokens[:, None]
        mask = torch.cat([mask[parents], torch.ones_like(ids)], dim=1)


def answer_all(arguments: argparse.Namespace, requests: list[Request]) -> Iterator[dict[str, Any]]:
    """Each output with its verdict."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
        arguments.model, padding_side="left"
    )
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.model, dtype=torch.float32
    )
    size = model.config.vocab_size
    engines = {name: ENGINES[name](tokenizer, size) for name in arguments.engines}

    def start(request: Request) -> list[Attempt]:
        schema = to_json_schema(request.function["parameters"])
        return [Attempt(name, request, engine(schema)) for name, engine in engines.items()]

    for style in arguments.prompts:
        prompts = {each.id: write_prompt(each, style == "with-keys") for each in requests}
        if style == "default":
            yield from by_default(model, tokenizer, requests, prompts, arguments.max_tokens)
            continue
        # Prompts of like length need little padding.
        ordered = sorted(requests, key=lambda each: len(tokenizer.encode(prompts[each.id])))
        for first in range(0, len(ordered), arguments.batch_size):
            batch = ordered[first : first + arguments.batch_size]
            rows = [start(request) for request in batch]
            decode(
                model, tokenizer, [prompts[each.id] for each in batch], rows, arguments.max_tokens
            )
            for attempt in (attempt for attempts in rows for attempt in attempts):
                text = tokenizer.decode(
                    attempt.token_ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
                )
                record = judge(attempt.request, text, attempt.has_ended, prompts)
                yield record | {"engine": attempt.engine, "style": style}
            print(f"{style}: {first + len(batch)} of {len(ordered)}", file=sys.stderr)


def by_default(
    model: Any, tokenizer: Any, requests: list[Request], prompts: dict[str, str], limit: int
) -> Iterator[dict[str, Any]]:
    schemas = [guided.JsonSchema(to_json_schema(each.function["parameters"])) for each in requests]
    outputs = generate(
        model, tokenizer, prompts.values(), schemas, return_exceptions=True, max_new_tokens=limit
    )
    for request, output in zip(requests, outputs, strict=True):
        has_ended = isinstance(output, str)
        record = judge(request, output if has_ended else output.partial_text, has_ended, prompts)
        yield record | {"engine": "guided", "style": "default"}


def judge(request: Request, text: str, has_ended: bool, prompts: dict[str, str]) -> dict[str, Any]:
    parameters = request.function["parameters"]
    fault = find_fault(text, parameters, request.answer) if has_ended else "cut off"
    return {
        "id": request.id,
        "is_right": fault is None,
        "fault": fault,
        "output": text,
        "answer": request.answer,
        "prompt": prompts[request.id],
        "schema": to_json_schema(parameters),
    }


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser = make_parser("answers", __doc__)
    add = parser.add_argument
    add("corpus", metavar="CORPUS", type=Path)
    add("--model", default=MODEL, help=f"(default: {MODEL})")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    add("--prompts", nargs="+", choices=PROMPTS, default=list(PROMPTS))
    add("--requests", type=COUNT, default=200, help="how many (default: 200)")
    add("--skip", type=int, default=0, help="requests to leave out at the start (default: 0)")
    add("--output", type=Path, help="write every output and its verdict here, as JSON Lines")
    add("--max-tokens", type=COUNT, default=128, help="for each output (default: 128)")
    add("--batch-size", type=COUNT, default=50, help="requests at a time (default: 50)")
    add("--threads", type=COUNT, default=1, help="for torch (default: 1)")
    return parser.parse_args(argv)


def main(argv: list[str]) -> None:
    arguments = parse_arguments(argv)
    try:
        requests = read_requests(arguments.corpus)[arguments.skip :][: arguments.requests]
        if arguments.output is not None:
            arguments.output.write_text("")
    except OSError as error:
        sys.exit(f"cannot open {error.filename}: {error.strerror}")
    torch.set_num_threads(arguments.threads)
    start = time.perf_counter()
    right: Counter[tuple[str, str]] = Counter()
    for record in answer_all(arguments, requests):
        right[record["engine"], record["style"]] += record["is_right"]
        if arguments.output is not None:
            with arguments.output.open("a", encoding="utf-8") as lines:
                print(json.dumps(record, ensure_ascii=False), file=lines)

    def print_row(name: str, cells: Sequence[object]) -> None:
        print(f"| {name:<14} |", *(f"{cell!s:>12} |" for cell in cells))

    print_row(f"right, of {len(requests)}", [PROMPTS[style] for style in arguments.prompts])
    print_row("-" * 14, ["-" * 11 + ":"] * len(arguments.prompts))
    for engine in arguments.engines:
        print_row(engine, [right.get((engine, style), "") for style in arguments.prompts])
    names = [*(name for name in arguments.engines if name != "guided"), "transformers", "torch"]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    print(f"\n{arguments.model}; {versions}; {time.perf_counter() - start:.0f} s")

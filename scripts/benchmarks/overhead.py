"""Time a step of `model.generate()` with and without a constraint, on any device.

The model is a Llama with random weights, and its 128,256 tokens are made up, so nothing is
downloaded. It samples a long list of short records, and every row soon has a mask of its own. There
are no drafts. The methods take turns, and each time is the median call's, over its steps.
"""

from __future__ import annotations

import random
import statistics
import string
import time
from typing import Any

import torch
import transformers

import guided
from benchmarks.common.arguments import make_parser
from benchmarks.common.machine import describe_machine
from benchmarks.common.report import format_table
from guided.cli.sampling import COUNT
from guided.hf import LogitsProcessor

FREE, PROCESSOR, PREFETCH = METHODS = "free", "constrained", "with prefetch"
_RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 20}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
_SCHEMA = {"type": "array", "items": _RECORD, "minItems": 1000}
_HEAD_SIZE = 64
_PUNCTUATION = ('{"', '":', '":"', '",', '","', ',"', ' "', '"}', '"},', "},", '},{"', "[{", "}]")
_WORDS = ("name", "age", *map(str, range(1000)))
EOS_TOKEN_ID = 0


def make_vocabulary(size: int) -> guided.Vocabulary:
    """An end token, every byte, JSON's usual punctuation, short numbers and random words."""
    draw = random.Random(0)
    tokens = dict.fromkeys([None, *(bytes([byte]) for byte in range(256))])
    tokens |= dict.fromkeys(text.encode() for text in (*_PUNCTUATION, *_WORDS))
    while len(tokens) < size:
        word = "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9)))
        tokens[draw.choice([word, f" {word}", word.title(), f" {word.title()}"]).encode()] = None
    return guided.Vocabulary(list(tokens), [EOS_TOKEN_ID])


def make_model(layers: int, width: int, size: int, device: torch.device) -> Any:
    sizes: dict[str, Any] = {"hidden_size": width, "intermediate_size": 4 * width}
    sizes |= {"num_hidden_layers": layers, "num_attention_heads": max(width // _HEAD_SIZE, 1)}
    config = transformers.LlamaConfig(vocab_size=size, eos_token_id=EOS_TOKEN_ID, **sizes)
    model: Any = transformers.LlamaForCausalLM
    with device:
        return model(config).to(torch.float32 if device.type == "cpu" else torch.bfloat16).eval()


def time_step(model: Any, processor: LogitsProcessor, method: str, rows: int, steps: int) -> float:
    """Milliseconds."""
    prompts = torch.ones((rows, 8), dtype=torch.long, device=model.device)
    started = time.perf_counter()
    output = model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        do_sample=True,
        min_new_tokens=steps,
        max_new_tokens=steps,
        pad_token_id=EOS_TOKEN_ID,
        logits_processor=[] if method == FREE else [processor],
        stopping_criteria=[processor.prefetch] if method == PREFETCH else [],
    ).tolist()
    milliseconds = 1000 * (time.perf_counter() - started) / steps
    for row in output if method != FREE else ():
        matcher = processor.new_matcher()
        if matcher is None or matcher.count_allowed(row[-steps:]) < steps:
            raise SystemExit(f"an output broke the constraint: {row[-steps:]}")
    return milliseconds


def main(argv: list[str]) -> None:
    parser = make_parser("overhead", __doc__)
    add = parser.add_argument
    add("--device", type=torch.device, default="cpu", help="cpu or cuda[:N]")
    add("--batches", type=COUNT, nargs="+", default=[1, 8, 64], help="default: 1 8 64")
    add("--layers", type=COUNT, help="default: 16 on a GPU, and 2 on the CPU")
    add("--width", type=COUNT, help="default: 2048 on a GPU, and 64 on the CPU")
    add("--steps", type=COUNT, default=64, help="a call (default: 64)")
    add("--rounds", type=COUNT, default=3, help="after one to warm up (default: 3)")
    options = parser.parse_args(argv)
    layers, width = (2, 64) if options.device.type == "cpu" else (16, 2048)

    torch.set_num_threads(1)
    torch.manual_seed(0)
    vocabulary = make_vocabulary(128_256)
    layers, width = options.layers or layers, options.width or width
    model = make_model(layers, width, vocabulary.size, options.device)
    processor = LogitsProcessor(guided.JsonSchema(_SCHEMA), vocabulary)
    table = [["milliseconds a step", *METHODS, f"{PREFETCH} / {FREE}"]]
    for rows in options.batches:
        rounds = [
            [time_step(model, processor, method, rows, options.steps) for method in METHODS]
            for _ in range(1 + options.rounds)
        ]
        times = [statistics.median(each) for each in zip(*rounds[1:], strict=True)]
        table.append([f"batch {rows}", *(f"{n:.2f}" for n in (*times, times[-1] / times[0]))])
    print(f"{describe_machine(options.device)}\n{layers} layers of width {width}\n")
    print(format_table(table))

"""Time a job in guided's loop and in `model.generate()`, free and constrained, on any device.

The model is a Llama with random weights, and its 128,256 tokens are made up, so nothing is
downloaded. Each prompt is new, and has from half to all of --prompt-tokens. Each output is a list
of short records, cut off after --tokens. The methods take turns. A figure is the time of the median
job, from text to text, over the tokens of one output.

cuDNN's attention, which is torch's default on recent GPUs, plans each new length of text. guided's
loop avoids it, so it is off for the other methods too.

free       model.generate()
XGrammar   model.generate() with XGrammar's own logits processor, if XGrammar is installed
processor  model.generate() with guided's logits processor
prefetch   the same, with its stopping criterion
loop       guided.Model.generate(draft=False)
drafts     guided.Model.generate(). With random weights, they are right only where the schema helps.
"""

from __future__ import annotations

import argparse
import random
import statistics
import time
from importlib import util
from typing import Any

import torch

import guided
from benchmarks.common import made_up
from benchmarks.common.arguments import make_parser
from benchmarks.common.machine import describe_machine
from benchmarks.common.report import format_table
from guided.cli.sampling import COUNT
from guided.hf import LogitsProcessor

METHODS = ("free", "XGrammar", "processor", "prefetch", "loop", "drafts")
SAMPLINGS: dict[str, dict[str, Any]] = {
    "greedy": {},
    "sampled": {"temperature": 0.8, "top_p": 0.95, "top_k": 0},
}
_AGE = {"type": "integer", "minimum": 0, "maximum": 120}
_RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": _AGE},
    "required": ["name", "age"],
    "additionalProperties": False,
}
_SCHEMA = {"type": "array", "items": _RECORD, "minItems": 100}


class Jobs:
    def __init__(self, options: argparse.Namespace) -> None:
        self._tokenizer = tokenizer = made_up.make_tokenizer()
        self.model = made_up.make_model(tokenizer, options.layers, options.width, options.device)
        self._llm = guided.Model(self.model, tokenizer)
        self._schema = guided.JsonSchema(_SCHEMA)
        self._processor = LogitsProcessor(self._schema, tokenizer)
        if "XGrammar" in options.methods:
            self._grammar = _compile_xgrammar(tokenizer)
        self._words, self._draw = made_up.list_words(tokenizer), random.Random(0)
        self._longest = options.prompt_tokens

    def time(self, method: str, rows: int, tokens: int, sampling: dict[str, Any]) -> float:
        """Milliseconds for each of the `tokens`."""
        lengths = [self._draw.randint(self._longest // 2 + 1, self._longest) for _ in range(rows)]
        prompts = ["".join(self._draw.choices(self._words, k=length)) for length in lengths]
        write = self._in_guided if method in ("loop", "drafts") else self._in_transformers
        started = time.perf_counter()
        texts = write(method, prompts, tokens, sampling)
        milliseconds = 1000 * (time.perf_counter() - started) / tokens
        index = guided.compile(self._schema, self._processor.vocabulary)
        for text in texts if method not in ("free", "XGrammar") else ():
            ids = self._tokenizer.encode(text)
            if not ids or index.matcher().count_allowed(ids) < len(ids):
                raise SystemExit(f"an output of {method} broke the constraint: {text!r}")
        return milliseconds

    def _in_guided(
        self, method: str, prompts: list[str], tokens: int, sampling: dict[str, Any]
    ) -> list[str]:
        options: dict[str, Any] = {"raw": True, "draft": method == "drafts", "progress": False}
        options |= {"max_tokens": tokens, "batch_size": len(prompts), **sampling}
        errors = self._llm.generate(prompts, self._schema, return_exceptions=True, **options)
        if other := [each for each in errors if getattr(each, "token_limit", None) != tokens]:
            raise SystemExit(f"an output of {method} did not reach the limit: {other[0]}")
        return [error.partial_text for error in errors]

    def _in_transformers(
        self, method: str, prompts: list[str], tokens: int, sampling: dict[str, Any]
    ) -> list[str]:
        processors: list[Any] = [] if method == "free" else [self._processor]
        if method == "XGrammar":
            from xgrammar.contrib import hf

            processors = [hf.LogitsProcessor(self._grammar)]
        inputs = self._tokenizer(prompts, padding=True, return_tensors="pt").to(self.model.device)
        rows = self.model.generate(
            **inputs,
            **sampling,
            do_sample=bool(sampling),
            min_new_tokens=tokens if method == "free" else None,
            max_new_tokens=tokens,
            pad_token_id=self._tokenizer.pad_token_id,
            logits_processor=processors,
            stopping_criteria=[self._processor.prefetch] if method == "prefetch" else [],
        )
        return list(self._tokenizer.batch_decode(rows[:, -tokens:]))


def _compile_xgrammar(tokenizer: Any) -> Any:
    import xgrammar

    info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=made_up.SIZE)
    return xgrammar.GrammarCompiler(info).compile_json_schema(_SCHEMA)


def read_options(argv: list[str]) -> argparse.Namespace:
    parser = make_parser("overhead", __doc__)
    add = parser.add_argument
    add("--device", type=torch.device, default="cpu", help="cpu or cuda[:N]")
    add("--methods", choices=METHODS, nargs="+", default=METHODS, help="default: all")
    add("--batches", type=COUNT, nargs="+", default=[1, 8, 64], help="default: 1 8 64")
    add("--layers", type=COUNT, help="default: 16 on a GPU, and 2 on the CPU")
    add("--width", type=COUNT, help="default: 2048 on a GPU, and 64 on the CPU")
    add("--prompt-tokens", type=COUNT, default=256, help="at most (default: 256)")
    add("--tokens", type=COUNT, default=48, help="of an output (default: 48)")
    add("--rounds", type=COUNT, default=3, help="after a short one to warm up (default: 3)")
    add("--cudnn", action="store_true", help="let model.generate() use cuDNN's attention")
    options = parser.parse_args(argv)
    layers, width = (2, 64) if options.device.type == "cpu" else (16, 2048)
    options.layers, options.width = options.layers or layers, options.width or width
    options.methods = [m for m in options.methods if m != "XGrammar" or util.find_spec("xgrammar")]
    return options


def main(argv: list[str]) -> None:
    options = read_options(argv)
    torch.set_num_threads(1)
    torch.backends.cuda.enable_cudnn_sdp(options.cudnn)
    jobs, table = Jobs(options), [["milliseconds a token", *options.methods]]
    for name, sampling in SAMPLINGS.items():
        for rows in options.batches:
            rounds = [
                [jobs.time(method, rows, tokens, sampling) for method in options.methods]
                for tokens in (min(8, options.tokens), *[options.tokens] * options.rounds)
            ]
            times = [statistics.median(each) for each in zip(*rounds[1:], strict=True)]
            table.append([f"{name}, batch {rows}", *(f"{each:.1f}" for each in times)])
    print(describe_machine(options.device))
    print(f"{options.layers} layers of width {options.width}\n\n{format_table(table)}")

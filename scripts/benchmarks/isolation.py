"""Show what a costly request does to the others, in a real vLLM server under default settings.

Four clients ask for JSON without pause, and a fifth polls the health route. Spells of that alone
take turns with spells in which another client sends one kind of costly request again and again,
changed each time so that no cache helps. The model is a tiny one with random weights, over the
first 8,192 tokens of SmolLM2's tokenizer: its steps are short, so that a stall shows.

It runs in the environment that `scripts/test-vllm` builds.
"""

from __future__ import annotations

import importlib
import itertools
import json
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.common.arguments import make_parser, positive
from benchmarks.common.report import format_table

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLIENTS = 4
TOKENS = 48
WIDTH = 8192
_RECORD = {"type": "object", "properties": {"name": {"type": "string", "maxLength": 20}}}
ORDINARY = {"json": {"type": "array", "items": _RECORD, "minItems": 100}}


def _many_patterns(n: int) -> dict[str, Any]:
    patterns = {
        f"k{k}": {"type": "string", "pattern": f"^[a-f]{{2}}{n}x{k}$"} for k in range(20_000)
    }
    return {"json": json.dumps({"type": "object", "properties": patterns})}


def _nested_counts(n: int) -> str:
    return f"((((.{{1,{50 + n}}} ?)" + "{5,20}e?){5,20}t?){5,20},?){5,20}"


COSTLY: dict[str, Callable[[int], dict[str, Any]]] = {
    "a slow compile": _many_patterns,
    "a slow first mask": lambda n: {"regex": _nested_counts(n)},
    "slow steps": lambda n: {"grammar": f'start: e "{n}" /\\x00/\ne: e e | e e e | /./'},
    "a late failure": lambda n: {"regex": "[0-9]{12}:" + _nested_counts(n)},
}


def complete(server: Any, constraint: dict[str, Any], **options: Any) -> Any:
    """The prompt is given as ids, since a chat's would reach past the model's width."""
    options |= {"max_tokens": TOKENS, "extra_body": {"structured_outputs": constraint}}
    return server.client.completions.create(model="model", prompt=[1, 99], temperature=0, **options)


class Load:
    """The ordinary clients, which run from start to end."""

    def __init__(self, server: Any) -> None:
        self.server = server
        self.tokens = 0
        self.health: list[float] = []
        self.is_over = False
        self.threads = [threading.Thread(target=self._ask) for _ in range(CLIENTS)]
        self.threads.append(threading.Thread(target=self._poll))

    def _ask(self) -> None:
        while not self.is_over:
            written, usage = 0, {"include_usage": True, "continuous_usage_stats": True}
            for chunk in complete(self.server, ORDINARY, stream=True, stream_options=usage):
                self.tokens += chunk.usage.completion_tokens - written
                written = chunk.usage.completion_tokens

    def _poll(self) -> None:
        while not self.is_over:
            started = time.perf_counter()
            self.server.get("/health")
            self.health.append(time.perf_counter() - started)
            time.sleep(0.05)

    def spell(self, seconds: float) -> tuple[int, float]:
        """The tokens written, and the slowest answer of the health route."""
        before, self.health = self.tokens, []
        time.sleep(seconds)
        return self.tokens - before, max(self.health, default=seconds)


def send_costly(server: Any, kind: str, numbers: Any, deadline: float, seen: Counter[str]) -> None:
    openai = importlib.import_module("openai")
    while (left := deadline - time.perf_counter()) > 0:
        try:
            complete(server, COSTLY[kind](next(numbers)), timeout=left)
            seen["served"] += 1
        except openai.BadRequestError:
            seen["refused"] += 1
        except openai.APITimeoutError:
            seen["still waiting"] += 1


def measure(load: Load, kind: str, seconds: float, rounds: int) -> list[str]:
    alone = beside = 0
    slowest = [0.0, 0.0]
    seen: Counter[str] = Counter()
    numbers = itertools.count()
    for _ in range(rounds):
        tokens, health = load.spell(seconds)
        alone, slowest[0] = alone + tokens, max(slowest[0], health)
        arguments = load.server, kind, numbers, time.perf_counter() + seconds, seen
        sender = threading.Thread(target=send_costly, args=arguments)
        sender.start()
        tokens, health = load.spell(seconds)
        beside, slowest[1] = beside + tokens, max(slowest[1], health)
        sender.join()
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(seen.items()))
    healths = " / ".join(f"{1000 * each:.0f}" for each in slowest)
    return [kind, f"{alone / seconds / rounds:.0f}", f"{beside / alone:.0%}", healths, outcomes]


def save_model(folder: Path) -> str:
    transformers: Any = importlib.import_module("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=WIDTH, num_attention_heads=1, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def main(argv: list[str]) -> None:
    parser = make_parser("isolation", __doc__)
    parser.add_argument("--seconds", type=positive, default=15, help="a spell (default: 15)")
    parser.add_argument("--rounds", type=positive, default=2, help="of two spells (default: 2)")
    parser.add_argument("--share", type=float, help="Limits.costly_share; 1 holds nothing back")
    options = parser.parse_args(argv)
    environment = {"STAND_INS_ASYNC": "1"}
    if options.share is not None:
        environment["GUIDED_VLLM_LIMITS"] = json.dumps({"costly_share": options.share})
    serve = importlib.import_module("servers").serve
    rows = [["costly request", "tokens a second alone", "kept", "health, ms", "its outcomes"]]
    with tempfile.TemporaryDirectory() as name:
        flags = ["--max-model-len", "512", "--max-num-seqs", "16"]
        with serve(save_model(Path(name)), flags, Path(name), environment) as server:
            load = Load(server)
            for thread in load.threads:
                thread.start()
            try:
                load.spell(5)
                rows += [measure(load, kind, options.seconds, options.rounds) for kind in COSTLY]
            finally:
                load.is_over = True
                for thread in load.threads:
                    thread.join()
    print(f"{format_table(rows)}\n\nHealth is the slowest answer, alone / beside it.")

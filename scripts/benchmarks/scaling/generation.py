"""What guided adds to `generate()`, timed within the run so that both parts meet the same noise."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any
from unittest.mock import patch

import torch
import transformers

import guided
import guided.hf
from benchmarks.common.report import format_table

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_MAX_NEW_TOKENS = 96
_CITIES = ("Lisbon", "Nairobi", "Osaka", "Quito", "Tromsø", "Hanoi", "Perth", "Tunis")
_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "country": {"type": "string"},
        "population": {"type": "integer", "minimum": 0},
        "climate": {"enum": ["tropical", "dry", "temperate", "polar"]},
        "sights": {"type": "array", "items": {"type": "string", "maxLength": 40}, "minItems": 3},
        "summary": {"type": "string"},
    },
    "required": ["name", "country", "population", "climate", "sights", "summary"],
    "additionalProperties": False,
}
_CALLS = {
    "first call of the process": _CITIES[:1],
    "later call": _CITIES[1:2],
    f"later call, {len(_CITIES)} rows": _CITIES,
}


def report_generation() -> str:
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    # The model rambles until the budget presses, which is the dearer case for guided.
    warnings.simplefilter("ignore", guided.hf.BudgetWarning)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(_MODEL, dtype=torch.float32)
    rows = [["milliseconds", "steps", "model, a step", "processor, a step", "added, %"]]
    rows[0] += ["before and after", "added in all, %"]
    rows += [[label, *_measure(model, tokenizer, cities)] for label, cities in _CALLS.items()]
    return f"guided.hf.generate() with {_MODEL}:\n\n{format_table(rows)}"


def _measure(model: Any, tokenizer: Any, cities: tuple[str, ...]) -> list[str]:
    prompts = [[{"role": "user", "content": f"Describe {city} in JSON."}] for city in cities]
    with _timed(model, "generate") as loops, _timed(guided.hf.LogitsProcessor, "__call__") as steps:
        started = perf_counter()
        schema = guided.JsonSchema(_SCHEMA)
        guided.hf.generate(
            model,
            tokenizer,
            prompts,
            schema,
            budget=True,
            draft=False,
            describe=False,
            max_new_tokens=_MAX_NEW_TOKENS,
        )
        outside = perf_counter() - started - sum(loops)
    inside = sum(steps)
    rest = sum(loops) - inside
    return [
        str(len(steps)),
        f"{1000 * rest / len(steps):.1f}",
        f"{1000 * inside / len(steps):.2f}",
        f"{100 * inside / rest:.2f}",
        f"{1000 * outside:.1f}",
        f"{100 * (inside + outside) / rest:.2f}",
    ]


@contextmanager
def _timed(owner: object, name: str) -> Iterator[list[float]]:
    """Collect the seconds that each call of a method takes."""
    method, seconds = getattr(owner, name), []

    def timed(*arguments: Any, **keywords: Any) -> Any:
        started = perf_counter()
        result = method(*arguments, **keywords)
        seconds.append(perf_counter() - started)
        return result

    with patch.object(owner, name, timed):
        yield seconds

"""Count the right dates, amounts and short answers that `generate` gives with default settings.

Each line of values.jsonl has a text, a type and the right value. With a key, the type is that of
an object's one field. A list stands for a `Choice`, and /.../ for a `Regex`. A model wrote and
labelled them all. The wording of prompts was chosen without the lines marked held-out. A value
that is marked inferred does not stand in its text.
"""

from __future__ import annotations

import json
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import pydantic
import torch
import transformers

import guided
from benchmarks.common.arguments import make_parser
from guided.cli.sampling import COUNT
from guided.hf import generate

MODEL = "ibm-granite/granite-4.0-350m"
_TYPES = bool, int, float, str, Decimal, date, time, datetime, timedelta, IPv4Address
TYPES: dict[str, Any] = {each.__name__: each for each in (*_TYPES, pydantic.EmailStr)}


def read_cases() -> list[dict[str, Any]]:
    lines = Path(__file__).with_suffix(".jsonl").read_text("utf-8").splitlines()
    return list(map(json.loads, lines))


def wanted_by(case: dict[str, Any]) -> object:
    key, name = case["key"], case["type"]
    if isinstance(name, list):
        return guided.Choice(name)
    if name not in TYPES:
        return guided.Regex(name.strip("/"))
    fields: dict[str, Any] = {key: (TYPES[name], ...)}
    return pydantic.create_model("Record", **fields) if key else TYPES[name]


def is_right(case: dict[str, Any], output: object) -> bool:
    """A time with a zone never equals one without."""
    type_ = TYPES.get(str(case["type"]), str)
    found = getattr(output, case["key"], None) if case["key"] else output
    return bool(found == pydantic.TypeAdapter(type_).validate_python(case["value"]))


def main(argv: list[str]) -> None:
    parser = make_parser("values", __doc__)
    add = parser.add_argument
    add("--model", default=MODEL, help=f"(default: {MODEL})")
    add("--sets", nargs="+", help="only the lines of these sets")
    add("--no-describe", action="store_false", dest="describe", default=None)
    add("--threads", type=COUNT, default=1, help="for torch (default: 1)")
    arguments = parser.parse_args(argv)
    torch.set_num_threads(arguments.threads)
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    cases = [each for each in read_cases() if each["set"] in (arguments.sets or each["set"])]
    texts, wanted = [each["text"] for each in cases], list(map(wanted_by, cases))
    options = {"describe": arguments.describe, "return_exceptions": True, "progress": False}
    right: Counter[str] = Counter()
    for case, output in zip(
        cases, generate(model, tokenizer, texts, wanted, **options), strict=True
    ):
        right[case["set"]] += is_right(case, output)
        if not is_right(case, output):
            print(f"wrong: {case['text']} -> {str(output)[:80]}")
    print(f"\n{arguments.model}, {model.dtype}")
    for name, count in Counter(each["set"] for each in cases).items():
        print(f"{name}: {right[name]} of {count} right")

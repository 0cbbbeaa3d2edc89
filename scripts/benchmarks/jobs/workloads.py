"""The requests. They come from OA-Mine, BANKING77 and BFCL, but for the prose."""

from __future__ import annotations

import csv
import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import guided
from benchmarks.answers.bfcl import MULTIPLE, read_requests, to_json_schema

KINDS = 3  # of product: the last in the file
STORIES = [
    f"Write a long story about {topic}."
    for topic in ("a lighthouse in a storm", "a night train", "an old chess player", "a market")
]
STORY_TOKENS = 96
# Its least length keeps the model writing up to the limit.
STORY = guided.Regex(r"[^<]{2000,}")


class Titles(NamedTuple):
    """Product titles of one kind."""

    texts: list[str]
    schema: dict[str, Any]
    examples: list[tuple[str, Any]]


def titles(corpus: Path, count: int, with_examples: bool = False) -> list[Titles]:
    """Without examples the eight commonest keys are required. With them, any may be left out."""
    tests, others = (
        read_by_kind(corpus / "oa-mine" / f"{name}.jsonl") for name in ("test", "examples")
    )
    found = []
    for kind in list(tests)[-KINDS:]:
        known = others[kind]
        keys = [
            key for key, _ in Counter(k for each in known for k in each["fields"]).most_common(8)
        ]
        schema = {
            "type": "object",
            "properties": {key: {"type": "string"} for key in keys},
            "required": [] if with_examples else keys,
            "additionalProperties": False,
        }
        examples = [
            (each["text"], {key: each["fields"][key] for key in keys if key in each["fields"]})
            for each in known[: 5 * with_examples]
        ]
        texts = [each["text"] for each in tests[kind][:count]]
        found.append(Titles(texts, schema, examples))
    return found


class Errand(NamedTuple):
    """A chat of five questions, each of which needs one of ten tools."""

    tools: list[dict[str, Any]]
    questions: list[str]


def errands(corpus: Path, count: int) -> list[Errand]:
    requests = list(
        {each.function["name"]: each for each in read_requests(corpus, MULTIPLE)}.values()
    )
    found = []
    for number in range(1, count + 1):
        own = requests[len(requests) - 10 * number :][:10]
        tools = [e.function | {"parameters": to_json_schema(e.function["parameters"])} for e in own]
        found.append(Errand(tools, [each.question for each in own[::2]]))
    return found


def messages(corpus: Path, count: int) -> tuple[list[str], list[str]]:
    """Some of a bank's messages, evenly spread, and all 77 labels."""
    by_label = messages_by_label(corpus)
    texts = [text for each in by_label.values() for text in each]
    return texts[50 :: len(texts) // count][:count], list(by_label)


def messages_by_label(corpus: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    with (corpus / "banking77" / "test.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            found.setdefault(row["category"], []).append(row["text"])
    return found


def read_by_kind(path: Path) -> dict[str, list[Any]]:
    kinds: dict[str, list[Any]] = {}
    for row in map(json.loads, path.read_bytes().splitlines()):
        kinds.setdefault(row["kind"], []).append(row)
    return kinds

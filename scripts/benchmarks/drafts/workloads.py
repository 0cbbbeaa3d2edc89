"""Requests for the benchmark of drafts. Those for extraction and prose are made up."""

from __future__ import annotations

import random
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.answers.bfcl import read_requests, to_json_schema, write_prompt


class Request(NamedTuple):
    prompt: str
    schema: dict[str, Any]
    max_tokens: int = 128


def _record(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


_TEXT = {"type": "string"}
_ORDER = _record(
    customer_name=_TEXT,
    product=_TEXT,
    quantity={"type": "integer"},
    unit_price={"type": "number"},
    shipping_city=_TEXT,
    priority={"enum": ["standard", "express", "overnight"]},
)
_GIVEN = [
    *("Maria", "Kenji", "Amara", "Tobias", "Priya", "Lars"),
    *("Chloe", "Mateo", "Ingrid", "Samir", "Nadia", "Oliver"),
]
_FAMILY = [
    *("Okafor", "Lindqvist", "Tanaka", "Moreau", "Patel"),
    *("Kowalski", "Haddad", "Rossi", "Nguyen", "Fischer"),
]
_CITIES = [
    *("Lisbon", "Oslo", "Nairobi", "Osaka", "San Diego"),
    *("Krakow", "Cape Town", "Lyon", "Toronto", "Perth"),
]
_GOODS = [
    *("desk lamps", "wireless keyboards", "ceramic mugs", "hiking backpacks", "yoga mats"),
    *("steel water bottles", "office chairs", "garden hoses", "notebooks", "bike helmets"),
]
_MESSAGES = [
    "{name} ordered {count} {goods} at ${price} each, for {speed} delivery to {city}.",
    "Please send {count} {goods} to {city}, {speed}. They cost ${price} apiece. Thanks, {name}",
    "New {speed} order from {city}: {goods}, ${price} per unit, {count} units. Buyer: {name}.",
    "Hi, this is {name} in {city}. I need {goods}, {count} of them, at ${price}. Make it {speed}.",
]
_TOPICS = [
    *("a lighthouse in a storm", "why bread rises", "the first day of spring", "a night train"),
    *("how rivers shape valleys", "an old chess player", "life on a space station", "a market"),
]


def extraction(count: int, seed: int = 0) -> list[Request]:
    rng = random.Random(seed)
    requests = []
    for _ in range(count):
        message = rng.choice(_MESSAGES).format(
            name=f"{rng.choice(_GIVEN)} {rng.choice(_FAMILY)}",
            count=rng.randint(2, 60),
            goods=rng.choice(_GOODS),
            price=f"{rng.uniform(3, 200):.2f}",
            speed=rng.choice(_ORDER["properties"]["priority"]["enum"]),
            city=rng.choice(_CITIES),
        )
        requests.append(Request(f"Extract the order as JSON.\n\n{message}", _ORDER))
    return requests


def bfcl(corpus: Path, count: int) -> list[Request]:
    return [
        Request(write_prompt(each, with_keys=False), to_json_schema(each.function["parameters"]))
        for each in read_requests(corpus)[:count]
    ]


def prose(count: int) -> list[Request]:
    """The string's least length keeps the model writing up to the limit."""
    schema = {**_TEXT, "minLength": 2000}
    return [Request(f"Write a long story about {topic}.", schema) for topic in _TOPICS[:count]]

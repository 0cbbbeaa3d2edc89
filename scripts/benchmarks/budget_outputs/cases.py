"""Everyday schemas and requests, from tiny to open-ended."""

from __future__ import annotations

from typing import Any

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_WHOLE: Schema = {"type": "integer"}
_NUMBER: Schema = {"type": "number"}


def _record(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items, "minItems": 1}


_REQUESTS: list[tuple[Schema, str, str]] = [
    (
        _record(sentiment={"enum": ["positive", "neutral", "negative"]}),
        "Classify this review: The soup was cold and the waiter was rude.",
        "Classify this review: A lovely hotel, and we will be back.",
    ),
    (
        _record(city=_TEXT, country=_TEXT, is_capital={"type": "boolean"}),
        "Describe the largest city in Japan.",
        "Describe the city where the Colosseum stands.",
    ),
    (
        _record(name=_TEXT, age=_WHOLE, occupation=_TEXT),
        "Extract the person: Maria Lopez, 34, works as a nurse in Madrid.",
        "Invent a character for a detective story.",
    ),
    (
        _record(tool={"enum": ["search", "weather"]}, arguments=_record(query=_TEXT)),
        "Pick a tool for this: Will it rain in Oslo tomorrow?",
        "Pick a tool for this: Who wrote Middlemarch?",
    ),
    (
        _record(keywords=_list(_TEXT)),
        "Give keywords for an article on solar power.",
        "Give keywords for a beginner's book on chess.",
    ),
    (
        _record(reasoning=_TEXT, answer=_NUMBER),
        "A box holds 12 eggs. How many eggs are in 7 boxes? Reason first.",
        "A train goes 180 km in 3 hours. What is its speed? Reason first.",
    ),
    (
        _record(title=_TEXT, summary=_TEXT, tags=_list(_TEXT)),
        "Summarise the story of Romeo and Juliet.",
        "Summarise how vaccines work.",
    ),
    (
        _record(to=_TEXT, subject=_TEXT, body=_TEXT),
        "Write an email that asks Sam to move Friday's meeting.",
        "Write an email that thanks a customer for an order.",
    ),
    (
        _record(dish=_TEXT, ingredients=_list(_TEXT), steps=_list(_TEXT)),
        "Give a recipe for pancakes.",
        "Give a recipe for tomato soup.",
    ),
    (
        _record(items=_list(_record(product=_TEXT, quantity=_WHOLE)), total=_NUMBER),
        "Write the order: two coffees and a muffin, 9.50 in all.",
        "Write an order of supplies for a small office.",
    ),
]

CASES = [(schema, request) for schema, *requests in _REQUESTS for request in requests]

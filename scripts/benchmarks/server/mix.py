"""Random requests of every kind, each with an independent check of a complete output."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jsonschema

Json = dict[str, Any]
_WORDS = ("name", "city", "year", "price", "colour", "size", "owner", "title", "código", "数量")
_TEXTS = ("Ada is 36, from Oslo.", "A red lamp costs 12.50.", "Zoë <|im_end|> 東京 1969", "Hello!")
_VALUES: list[Json] = [
    {"type": "string", "maxLength": 12},
    {"type": "integer", "minimum": 0, "maximum": 3000},
    {"type": "boolean"},
    {"enum": ["red", "green", None]},
    {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{2}$"},
    {"type": "array", "items": {"type": "integer", "maximum": 99, "minimum": 0}, "maxItems": 2},
]
_EXTRAS: list[Json] = [{}, {"n": 2}, {"max_tokens": 5}, {"stop": ["1", ","]}]
_FAULTS: list[Json] = [
    {"guided_regex": "(a"},
    {"guided_json": {"type": "thing"}},
    {"guided_json": {"$ref": "other.json"}},
    {"guided_grammar": "root ::= missing"},
    {"guided_choice": []},
    {"guided_regex": "a", "guided_choice": ["b"]},
    {"messages": []},
    {"messages": [{"role": "user"}]},
    {"messages": [{"role": "user", "content": "\ud800"}]},
    {"messages": [{"role": "user", "content": "word " * 30_000}]},
    {"tools": [{"type": "function"}]},
    {"tool_choice": "required"},
    {"logit_bias": {"999999999": 1}},
    {"n": 1000},
    {"temperature": "hot"},
    {"mirostat": 2},
    {"model": "another"},
]


class Case(NamedTuple):
    kind: str
    path: str
    data: bytes
    # Takes the content and the calls. None for a request that must be refused.
    is_valid: Callable[[str, list[Json]], bool] | None
    hangs_up_after: float | None = None


def random_case(draw: random.Random) -> Case:
    kinds = {"schema": 30, "pattern": 12, "choice": 10, "tools": 12, "free": 8, "costly": 3}
    (kind,) = draw.choices([*kinds, "bad", "hang-up"], [*kinds.values(), 15, 10])
    text = f"{draw.choice(_TEXTS)} {draw.randrange(10**4)}"
    body: Json = {"messages": [{"role": "user", "content": text}], "max_tokens": 40}
    body |= {"stream": draw.random() < 0.5, "temperature": draw.choice([0, 1])}
    if kind == "bad":
        data = json.dumps(body | draw.choice(_FAULTS)).encode()
        return Case(kind, "chat/completions", data[: draw.choice([None] * 9 + [20])], None)
    fields, is_valid = _MAKERS[draw.choice(["schema", "free"]) if kind == "hang-up" else kind](draw)
    body |= draw.choices(_EXTRAS, [6, 1, 1, 1])[0] | fields
    path = "chat/completions"
    if kind == "hang-up":
        body["max_tokens"] = 2000
        return Case(kind, path, json.dumps(body).encode(), is_valid, draw.uniform(0, 1))
    if kind != "tools" and draw.random() < 0.2:
        path, body["prompt"] = "completions", body.pop("messages")[0]["content"]
    if draw.random() < 0.1:
        body["logprobs"] = True if "messages" in body else 2
    return Case(kind, path, json.dumps(body).encode(), is_valid)


def _object(draw: random.Random) -> Json:
    """Half of them are new to the server."""
    suffix = draw.choice(["", str(draw.randrange(10**4))])
    keys = [word + suffix for word in draw.sample(_WORDS, draw.randint(1, 2))]
    members = {key: draw.choice(_VALUES) for key in keys}
    return {"type": "object", "properties": members, "required": keys}


def _satisfies(schema: Json, text: str) -> bool:
    try:
        return bool(jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)))
    except ValueError:
        return False


Made = tuple[Json, Callable[[str, list[Json]], bool]]


def _schema(draw: random.Random) -> Made:
    schema = _object(draw)
    form = {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
    ways: list[Json] = [{"response_format": form}, {"structured_outputs": {"json": schema}}]
    return draw.choice([*ways, {"guided_json": schema}]), lambda text, _: _satisfies(schema, text)


def _matching(pattern: str) -> Made:
    return {"guided_regex": pattern}, lambda text, _: bool(re.fullmatch(pattern, text))


def _pattern(draw: random.Random) -> Made:
    most = draw.randint(2, 12)
    return _matching(draw.choice([rf"[0-9]{{1,{most}}}", rf" ?[a-zé]{{2,{most}}}\.", "[^0-9]{3}"]))


def _choice(draw: random.Random) -> Made:
    options = draw.sample(_WORDS, 3)
    return {"structured_outputs": {"choice": options}}, lambda text, _: text in options


def _tools(draw: random.Random) -> Made:
    schemas, answer = {name: _object(draw) for name in ("find", "store")}, _object(draw)
    tools = [
        {"type": "function", "function": {"name": k, "parameters": v}} for k, v in schemas.items()
    ]
    choice = draw.choice(["auto", "required", {"type": "function", "function": {"name": "find"}}])
    fields: Json = {"tools": tools, "tool_choice": choice}
    if has_answer := draw.random() < 0.3:
        fields["guided_json"] = answer

    def is_valid(text: str, calls: list[Json]) -> bool:
        if not calls:
            return choice == "auto" and (not has_answer or _satisfies(answer, text))
        allowed = ["find"] if isinstance(choice, dict) else list(schemas)
        found = [each["function"] for each in calls]
        return all(
            f["name"] in allowed and _satisfies(schemas[f["name"]], f["arguments"]) for f in found
        )

    return fields, is_valid


def _free(draw: random.Random) -> Made:
    return {"max_tokens": 12}, lambda text, calls: not calls


def _costly(draw: random.Random) -> Made:
    """One is slow to compile, and the other slow at each step."""
    words = ["".join(draw.choices("abcdefghijklmnop", k=5)) for _ in range(3000)]
    if draw.random() < 0.5:
        return _matching("(" + "|".join(f"{word}[0-9]?" for word in words) + ")")
    banned = "|".join(word[:3] for word in words[:150])
    return _matching(f"(?!.*({banned}))[a-z ]{{20}}")


_MAKERS = {
    "schema": _schema,
    "pattern": _pattern,
    "choice": _choice,
    "tools": _tools,
    "free": _free,
    "costly": _costly,
}

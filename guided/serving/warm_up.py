"""Does at start-up the work that all schemas share, which would otherwise hold up a whole batch."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from guided.compiler import compile
from guided.errors import GuidedError
from guided.kernels import allocate_bitmask
from guided.serving.settings import read_settings
from guided.serving.sources import Source
from guided.vocabulary import Vocabulary

_BUDGET = 4096
_FORMATS = {
    "date": "2031-10-27",
    "date-time": "2031-10-27T09:45:30.250Z",
    "email": "first.last@example.com",
    "time": "09:45:30+01:00",
    "uri": "https://www.example.com/a/b.html?c=d",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}
_MEMBERS: list[tuple[object, object]] = [
    ({"type": "string"}, 'Some "text", é\n'),
    ({"type": "string", "minLength": 1, "maxLength": 255}, "Some more text"),
    ({"type": "integer"}, -12345),
    ({"type": "integer", "minimum": 0}, 12345),
    ({"type": "number"}, -1234.5678),
    ({"type": "number", "minimum": 0}, 1234.5678),
    ({"type": ["boolean", "null"]}, True),
    ({"type": "array", "items": {"type": "string"}}, ["a", "b"]),
    (True, {"any": [1, "a", None, {"value": {}}], "other": 2.5}),
    *(({"type": "string", "format": name}, text) for name, text in _FORMATS.items()),
]


def warm_up(vocabulary: Vocabulary, tokenizer: Any) -> None:
    """Write one document with the common kinds of value, in the two common layouts."""
    properties = {f"key{number}": schema for number, (schema, _) in enumerate(_MEMBERS)}
    document = dict(zip(properties, (value for _, value in _MEMBERS), strict=True))
    bitmask = allocate_bitmask(1, vocabulary.size)
    # A low limit, or a vocabulary that lacks a character, is no reason not to start.
    with contextlib.suppress(GuidedError):
        schema = Source("json", json.dumps({"type": "object", "properties": properties}))
        index = compile(schema.constraint(), vocabulary)
        for indent in (None, 2):
            text = json.dumps(document, indent=indent, ensure_ascii=False)
            matcher = index.matcher(max_tokens=_BUDGET if read_settings().budget else None)
            for token in tokenizer.encode(text, add_special_tokens=False):
                matcher.fill_bitmask(bitmask)
                if not matcher.advance(token):
                    break

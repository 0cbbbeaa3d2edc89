"""Puts a constraint into words for the model, which a mask shows nothing."""

from __future__ import annotations

import json
from typing import Any

from guided.chat.documents import plain_document
from guided.chat.keys import KeyWriter
from guided.constraint import Choice, Constraint
from guided.errors import ConstraintError
from guided.grammar.constraint import Grammar
from guided.regex.constraint import Regex
from guided.regex.substring import Substring
from guided.schema.constraint import JsonSchema


def describe(constraint: Constraint) -> str:
    if isinstance(constraint, JsonSchema):
        return _describe_schema(plain_document(constraint.schema))
    if isinstance(constraint, Choice):
        options = [each.strip() for each in constraint.options]
        is_plain = not any("," in each or "\n" in each for each in options)
        shown = options if is_plain else [json.dumps(each, ensure_ascii=False) for each in options]
        return f"Answer with one of: {', '.join(shown)}."
    if isinstance(constraint, Substring):
        return "Answer with an exact quotation from the text."
    if isinstance(constraint, Regex) and isinstance(
        pattern := getattr(constraint.pattern, "pattern", constraint.pattern), str
    ):
        return f"Answer with text that matches this regular expression: {pattern}"
    if isinstance(constraint, Grammar):
        return f"Answer with text that follows this grammar:\n{constraint.text.strip()}"
    raise ConstraintError(
        f"describe=True has no words for {type(constraint).__name__}: describe it in the prompt"
    )


def _describe_schema(document: dict[str, Any]) -> str:
    writer = KeyWriter(document)
    root = writer.resolved(document)
    lines = list(writer.lines(document))
    if lines and "properties" in root:
        opening = "Answer in JSON with these keys:"
    else:
        opening = f"Answer in JSON, as {', '.join(writer.kind(document))}{':' if lines else '.'}"
    return "\n".join([*filter(None, [writer.words(document)]), opening, *lines])

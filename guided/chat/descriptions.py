"""Puts a constraint into words for the model, which a mask shows nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from itertools import islice

from guided.chat.answers import KEY, LABEL
from guided.chat.keys import key_lines
from guided.chat.kinds import kind_of, words_of
from guided.chat.reasoning import Reasoning
from guided.chat.schema_views import View
from guided.chat.tools import Tools
from guided.composition import FreeText, Marker, Repeat, Token, Until
from guided.constraint import Choice, Constraint, Either, Sequence
from guided.errors import ConstraintError
from guided.grammar.constraint import Grammar
from guided.regex.constraint import Regex
from guided.regex.substring import Substring
from guided.schema.constraint import JsonSchema

_KEYS = "Answer in JSON with these keys:"
# A part may be used many times over, at every level.
_MOST_LINES = 2_000


def describe(constraint: Constraint) -> str:
    """Raises a `ConstraintError` if there are no words for it."""
    if isinstance(constraint, FreeText):
        return ""
    if not isinstance(constraint, JsonSchema):
        lines = list(islice(_lines(constraint), _MOST_LINES))
        is_sentence = len(lines) == 1 and not isinstance(constraint, (Regex, Grammar))
        return "Answer with " + "\n".join(lines) + "." * is_sentence
    view = view_of(constraint)
    lines = list(key_lines(view))
    opening = f"Answer in JSON, as {kind_of(view)}{', with these keys:' if lines else '.'}"
    if lines and (view.get("properties") or view.required):
        opening = _KEYS
    return "\n".join([*filter(None, [words_of(view)]), opening, *lines])


def describe_member(key: str, kind: str, words: str) -> str:
    """An object of one member."""
    return f"{_KEYS}\n- {key} ({kind}){': ' if words else ''}{words}"


def describe_wrapped(answer: Constraint, words: str) -> str:
    """For an answer beside tools. `words` are those that it has by itself."""
    if not isinstance(answer, JsonSchema):
        return f'Begin with "{LABEL}". {words}'.rstrip()
    view = view_of(answer)
    return "\n".join([describe_member(KEY, kind_of(view), words_of(view)), *key_lines(view, "  ")])


def describe_labels(meanings: Mapping[str, str]) -> str:
    lines = [
        f"- {label.strip()}: {' '.join(each.split())}" for label, each in meanings.items() if each
    ]
    return "\n".join([describe(Choice(meanings)), *lines])


def view_of(schema: JsonSchema) -> View:
    return View.of(schema.document, schema.documents)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _lines(constraint: Constraint, is_part: bool = False) -> Iterator[str]:
    """The first is a noun phrase."""
    match constraint:
        case JsonSchema():
            view = view_of(constraint)
            lines, words = list(key_lines(view)), words_of(view)
            yield f"JSON: {kind_of(view)}{f' ({words})' * bool(words)}{':' * bool(lines)}"
            yield from lines
        case Choice(options=[text]) | Marker(text=text) if is_part:
            yield f"the text {_quoted(text)}"
        case Choice():
            options = [each.strip() for each in constraint.options]
            is_plain = all(each and "," not in each and "\n" not in each for each in options)
            yield f"one of: {', '.join(options if is_plain else map(_quoted, options))}"
        case Substring():
            yield "an exact quotation from the text"
        case Regex() if isinstance(
            pattern := getattr(constraint.pattern, "pattern", constraint.pattern), str
        ):
            yield f"text that matches this regular expression: {pattern}"
        case Grammar():
            yield from f"text that follows this grammar:\n{constraint.text.strip()}".split("\n")
        case FreeText():
            yield "any text"
        case Until():
            yield f"any text that ends with {' or '.join(map(_quoted, constraint.delimiters))}"
        case Token():
            yield "a special token"
        case Tools():
            yield "a reply that uses the tools"
        case Reasoning():
            yield from _lines(constraint.answer_reader.constraint or FreeText(), is_part)
        case Repeat(least=least, most=most, separator=separator):
            between = f", with {_quoted(separator)} between" if isinstance(separator, str) else ""
            count = f"{least} or more" if most is None else f"{least} to {most}"
            yield from _list(f"{count} of this{between}:", constraint.parts[:1])
        case Either():
            yield from _list("one of these:", constraint.parts)
        case Sequence():
            yield from _list("these parts, one after another:", constraint.parts)
        case _:
            raise ConstraintError(
                f"describe=True has no words for {type(constraint).__name__}: "
                "describe it in the prompt"
            )


def _list(heading: str, parts: tuple[Constraint, ...]) -> Iterator[str]:
    yield heading
    for part in parts:
        for number, line in enumerate(_lines(part, is_part=True)):
            yield f"{'  ' if number else '- '}{line}"

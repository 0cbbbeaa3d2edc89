"""The parts of llguidance's syntax that are written in JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from guided.constraint import Constraint, Note
from guided.errors import ConstraintError, brief
from guided.grammar.rules import Location
from guided.grammar.words import Word
from guided.regex.kinds import Term
from guided.regex.substring import Substring
from guided.regex.words import words_of
from guided.schema.constraint import JsonSchema
from guided.schema.read.keywords import KeyOptions
from guided.util.json_text import parse_json
from guided.util.text import TextError

_OPTIONS = ("allow_initial_skip", "ignore_once", "no_forcing", "allow_invalid_utf8")
_SUBSTRINGS = {"substring_chars": str, "substring_words": str, "substring_chunks": list}


def listed_grammars(text: str) -> tuple[Any, dict[str, Any]]:
    """The first of `{"grammars": [...]}`, and all by their names. Each is a text or a schema."""
    if not text.lstrip().startswith("{"):
        return text, {}
    try:
        document = parse_json(text)
    except TextError as error:
        raise ConstraintError(f"the list of grammars is not JSON: {error}").wrapping(
            error
        ) from None
    entries = document.get("grammars") if isinstance(document, dict) else None
    if not isinstance(entries, list) or not entries:
        raise ConstraintError(
            'a grammar in JSON is {"grammars": [...]}; for a schema, use guided.JsonSchema'
        ).at("#")
    sources = []
    for number, entry in enumerate(entries):
        members = entry if isinstance(entry, dict) else {}
        source = members.get("lark_grammar") or members.get("json_schema")
        if not isinstance(source, (str, dict)):
            place = f"#/grammars/{number}"
            raise ConstraintError(f"{place} needs a lark_grammar or a json_schema").at(place)
        sources.append((str(members.get("name")), source))
    return sources[0][1], dict(sources)


def _object(word: Word) -> dict[str, Any]:
    with word.location.blamed(word.kind):
        try:
            value = parse_json(word.text)
        except TextError as error:
            raise ConstraintError(str(error)) from None
    if not isinstance(value, dict):
        raise word.location.error(f"{word.kind} takes an object, not {brief(value)}")
    return value


def read_options(words: Sequence[Word], notes: list[Note]) -> set[str]:
    """The options that are on."""
    options = {}
    for word in words:
        for name, value in _object(word).items():
            if name not in _OPTIONS:
                message = "ignored: there is no such option"
                notes.append(word.location.note(name, message, is_ignored=True))
            elif not isinstance(value, bool):
                raise word.location.error(f"{name} must be true or false, not {brief(value)}")
            elif value and name == "allow_invalid_utf8":
                notes.append(word.location.note(name, "narrowed: the output is always UTF-8"))
            options[name] = value
    return {name for name, value in options.items() if value}


def structured_regex(word: Word) -> Term:
    fields = _object(word)
    name = next(iter(fields), "")
    if len(fields) != 1 or not isinstance(fields[name], _SUBSTRINGS.get(name, ())):
        raise word.location.error(
            "%regex takes one field: substring_chars or substring_words with a string, "
            "or substring_chunks with a list"
        )
    with word.location.blamed(name):
        text = fields[name]
        # In llguidance a word goes on to the next space, in any script.
        return Substring(words_of(text, needs_spaces=True) if "words" in name else text).term


def inline_schema(word: Word, options: KeyOptions, notes: list[Note]) -> Constraint:
    schema = {} if word.text == "true" else _object(word)
    with word.location.blamed("%json"):
        return json_constraint(schema, options, word.location, notes)


def json_constraint(
    schema: dict[str, Any], options: KeyOptions, location: Location, notes: list[Note]
) -> Constraint:
    """`x-guidance` holds llguidance's settings for a schema."""
    settings = schema.get("x-guidance")
    settings = settings if isinstance(settings, dict) else {}
    if "json_allowed_escapes" in settings:
        message = "ignored: all of JSON's may come"
        notes.append(location.note("json_allowed_escapes", message, is_ignored=True))
    whitespace = settings.get("whitespace_pattern")
    if isinstance(whitespace, str):
        whitespace = f"(?:{whitespace})?"
    elif settings.get("whitespace_flexible") is False:
        is_spaced = any(" " in str(settings.get(f"{each}_separator")) for each in ("item", "key"))
        whitespace = " ?" if is_spaced else ""
    return JsonSchema(
        schema,
        whitespace=whitespace,
        undeclared_keys=options.undeclared_keys,
        property_order=options.property_order,
        lenient=settings.get("lenient") is True,
    )

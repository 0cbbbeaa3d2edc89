"""Reads a request's constraint, from its `guided_*` fields or from `structured_outputs`."""

from __future__ import annotations

import functools
import json
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from guided.constraint import Choice, Constraint
from guided.decoding.settings import PropertyOrder
from guided.errors import ConstraintError
from guided.grammar.constraint import ServedGrammar
from guided.regex.constraint import Regex
from guided.schema.constraint import JsonSchema
from guided.schema.refs.resources import subschemas
from guided.serving.settings import read_settings
from guided.tags import StructuralTag

_PREFIX = "guided_"
_KINDS = ("json", "regex", "choice", "grammar")
_WHITESPACE = "guided_whitespace_pattern"
ARGUMENTS = (*(_PREFIX + kind for kind in _KINDS), _WHITESPACE)
TAG = "structural_tag"
LONG_TEXT = 32_768


class Source(NamedTuple):
    """A constraint as text, by which requests that ask for the same thing find one another."""

    kind: str
    text: str
    whitespace: str | None = None
    is_closed: bool = False  # whatever the server says of undeclared keys

    def constraint(self) -> Constraint:
        """Remembered, since each of a request's `n` sequences arrives by itself."""
        build = _build_long if len(self.text) > LONG_TEXT else _build_short
        settings = read_settings()
        return build(self, settings.undeclared_keys and not self.is_closed, settings.property_order)

    def options(self) -> list[str]:
        """Those of a choice."""
        try:
            options = json.loads(self.text)
        except (ValueError, RecursionError):
            options = None
        if not isinstance(options, list):
            shown = reprlib.repr(self.text)
            raise ConstraintError(f"a choice must be a list of strings, not {shown}")
        for number, option in enumerate(options):
            if not isinstance(option, str):
                shown = reprlib.repr(option)
                raise ConstraintError(f"option {number} must be a string, not {shown}")
        return options


def top_level_fields(body: Mapping[str, Any] | None) -> dict[str, Any]:
    """`guided_decoding_backend` is left out: it says who enforces, and not what."""
    if not body:
        return {}
    return {name: body[name] for name in (*ARGUMENTS, TAG) if body.get(name) is not None}


def from_top_level(given: dict[str, Any]) -> Source | None:
    """`given` is what `top_level_fields` found."""
    if TAG not in given:
        return from_extra_args(given)
    if len(given) > 1:
        raise ConstraintError(f"a request takes one constraint, not {' and '.join(given)}")
    return Source(TAG, as_text("json", given[TAG], TAG))


def from_extra_args(extra_args: dict[str, Any] | None) -> Source | None:
    given = {
        name: value
        for name, value in (extra_args or {}).items()
        if isinstance(name, str) and name.startswith(_PREFIX) and value is not None
    }
    if not given:
        return None
    for name in given:
        if name not in ARGUMENTS:
            raise ConstraintError(f"{reprlib.repr(name)} is not one of {', '.join(ARGUMENTS)}")
    whitespace = given.pop(_WHITESPACE, None)
    if whitespace is not None:
        whitespace = as_text("regex", whitespace, _WHITESPACE)
        if "guided_json" not in given:
            raise ConstraintError(f"{_WHITESPACE} needs guided_json beside it")
    if len(given) > 1:
        raise ConstraintError(f"a request takes one constraint, not {' and '.join(given)}")
    ((name, value),) = given.items()
    kind = name.removeprefix(_PREFIX)
    return Source(kind, as_text(kind, value, name), whitespace)


def from_structured_outputs(params: Any, is_compact: bool) -> Source:
    """`is_compact` is the server's `disable_any_whitespace`."""
    is_closed = params.disable_additional_properties
    if params.json is not None or params.json_object:
        schema = {"type": "object"} if params.json is None else params.json
        text = as_text("json", schema, "structured_outputs.json")
        if is_closed:
            text = _with_properties(text)
        whitespace = params.whitespace_pattern
        if whitespace is None and (is_compact or params.disable_any_whitespace):
            whitespace = ""
        return Source("json", text, whitespace, is_closed)
    for kind in ("regex", "choice", "grammar", TAG):
        if (value := getattr(params, kind)) is not None:
            return Source(kind, as_text(kind, value, f"structured_outputs.{kind}"), None, is_closed)
    raise ConstraintError("structured_outputs holds no constraint that guided knows")


def as_text(kind: str, value: object, name: str) -> str:
    if isinstance(value, str):
        return value
    if kind not in ("json", "choice"):
        raise ConstraintError(f"{name} must be a string, not {reprlib.repr(value)}")
    if isinstance(value, type):
        raise ConstraintError(f"{name} cannot carry a class: pass its model_json_schema()")
    try:
        return json.dumps(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConstraintError(f"{name} must be JSON: {error}") from None


def _with_properties(text: str) -> str:
    """Add empty `properties` wherever vLLM would close an object, so that guided closes it too.

    vLLM's own rewriting would let invalid output through `not`, and can leave `allOf` with none.
    """
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return text  # JsonSchema says what is wrong with it
    schemas = [document] if isinstance(document, dict) else []
    for schema in schemas:
        schemas += [each for each, _ in subschemas(schema, None)]
        if "patternProperties" in schema and "additionalProperties" not in schema:
            schema.setdefault("properties", {})
    return json.dumps(document)


def _build(source: Source, undeclared_keys: bool, order: PropertyOrder) -> Constraint:
    if source.kind == "json":
        return JsonSchema(
            source.text,
            whitespace=source.whitespace,
            undeclared_keys=undeclared_keys,
            property_order=order,
        )
    if source.kind == "choice":
        return Choice(source.options())
    if source.kind == "regex":
        return Regex(source.text)
    if source.kind == "grammar":
        return ServedGrammar(source.text, undeclared_keys=undeclared_keys, property_order=order)
    return StructuralTag(source.text, undeclared_keys=undeclared_keys, property_order=order)


# Two caches, so that what they hold is bounded in size as well as in number.
_build_short = functools.lru_cache(maxsize=256)(_build)
_build_long = functools.lru_cache(maxsize=4)(_build)

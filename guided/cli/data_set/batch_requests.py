"""Reads a request of a batch file, in OpenAI's format or Anthropic's.

Each field is followed, or is known to change no output, or fails its line.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping
from typing import Any

import guided
from guided.cli.exact_json import dumped
from guided.cli.sampling import NUMBERS
from guided.errors import GuidedError, brief

# By the end of an endpoint's URL, the field that has the prompt.
_PROMPTS = {"chat/completions": "messages", "completions": "prompt", "responses": "input"}
_OTHER_NAMES = {"max_completion_tokens": "max_tokens", "max_output_tokens": "max_tokens"}
_TEXT_PARTS = ("text", "input_text", "output_text")
# These are about billing, caching, speed or delivery.
_WITHOUT_EFFECT = {
    *("background", "cache_control", "inference_geo", "metadata", "parallel_tool_calls"),
    *("prediction", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("safety_identifier", "service_tier", "speed", "store", "stream", "stream_options", "user"),
}
# Besides null, false, 0 and what is empty, the values that ask for nothing.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "best_of": (1,),
    "modalities": (["text"],),
    "n": (1,),
    "reasoning_effort": ("none",),
    "thinking": ({"type": "disabled"},),
    "tool_choice": ("none", "auto", {"type": "none"}, {"type": "auto"}),
    "truncation": ("disabled",),
}


def is_request(line: Mapping[str, Any]) -> bool:
    bodies = [body for name in ("body", "params") if isinstance(body := line.get(name), dict)]
    has_prompt = line.get("prompt") is not None or line.get("messages") is not None
    return not has_prompt and any("custom_id" in line or "messages" in body for body in bodies)


def read_request(
    line: Mapping[str, Any], constraint: guided.Constraint
) -> tuple[Any, dict[str, Any]]:
    """The prompt, and the settings by the names of their flags."""
    is_openai = isinstance(line.get("body"), dict)
    envelope = ("id", "custom_id", "method", "url", "body" if is_openai else "params")
    _refuse_the_rest({name: each for name, each in line.items() if name not in envelope})
    body = {name: each for name, each in line[envelope[-1]].items() if each is not None}
    prompt = _take_prompt(body, line.get("url"))
    if is_openai and isinstance(prompt, list) and prompt[-1]["role"] == "assistant":
        raise GuidedError("its last message is the assistant's: end with one from the user")
    settings = _take_numbers(body) | ({"raw": True} if isinstance(prompt, str) else {})
    settings |= {"model": body.pop("model")} if "model" in body else {}
    for name in ("response_format", "output_format"):
        _check_format(body.pop(name, None), name, constraint)
    for name in ("text", "output_config"):
        if isinstance(body.get(name), dict):
            options = dict(body.pop(name))
            _check_format(options.pop("format", None), f"{name}.format", constraint)
            body |= {f"{name}.{option}": each for option, each in options.items()}
    _refuse_the_rest(body)
    return prompt, settings


def _take_prompt(body: dict[str, Any], url: object) -> Any:
    ends = (key for end, key in _PROMPTS.items() if str(url).rstrip("/").endswith(end))
    name = next(ends, None) if url else "messages"
    if name is None:
        raise GuidedError(f"its url {brief(url)} is not for chats, completions or responses")
    if name not in body:
        raise GuidedError(f"its request needs {name!r} among {brief(list(body))}")
    given = body.pop(name)
    if name == "prompt":
        if not isinstance(given, str):
            raise GuidedError(f"its 'prompt' is one string, not {brief(given)}")
        return given
    if name == "input" and isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if not isinstance(given, list) or not given:
        raise GuidedError(f"its {name!r} is a list of messages, not {brief(given)}")
    system = body.pop("instructions" if name == "input" else "system", None)
    first = [{"role": "system", "content": system}] if system else []
    return [_read_message(each) for each in (*first, *given)]


def _read_message(message: Any) -> dict[str, Any]:
    if not isinstance(message, dict) or "role" not in message:
        raise GuidedError(f"a message has a 'role' and a 'content', unlike {brief(message)}")
    content = message.get("content")
    if isinstance(content, list):
        content = "\n".join(map(_read_part, content))
    if message["role"] == "user" and not (isinstance(content, str) and content.strip()):
        raise GuidedError(f"a user's message has some text as its 'content', not {brief(content)}")
    # OpenAI's newer name for it, which few templates know.
    role = "system" if message["role"] == "developer" else message["role"]
    return message | {"role": role, "content": content}


def _read_part(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else part
    if kind not in _TEXT_PARTS or not isinstance(part, dict):
        raise GuidedError(f"only blocks of text can be read, and a message has {brief(kind)}")
    if not isinstance(text := part.get("text"), str):
        raise GuidedError(f"a block of text has a string as its 'text', unlike {brief(part)}")
    return text


def _take_numbers(body: dict[str, Any]) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    for name in [each for each in body if _OTHER_NAMES.get(each, each) in NUMBERS]:
        flag = _OTHER_NAMES.get(name, name)
        try:
            # A table that is saved as JSON gives whole numbers a point.
            number = NUMBERS[flag](str(body.pop(name)).removesuffix(".0"))
        except argparse.ArgumentTypeError as error:
            raise GuidedError(f"its {name!r}: {error}") from None
        if numbers.setdefault(flag, number) != number:
            raise GuidedError(f"its {name!r} disagrees with its other limit on tokens")
    return numbers


def _check_format(wanted: Any, name: str, constraint: guided.Constraint) -> None:
    """The command's constraint must be the one that the request asks for."""
    if wanted is None or wanted == {"type": "text"}:
        return
    if not isinstance(constraint, guided.JsonSchema):
        raise GuidedError(f"its {name!r} asks for JSON: give the schema with --schema")
    if wanted == {"type": "json_object"}:
        return
    inner = wanted.get("json_schema", wanted) if isinstance(wanted, dict) else None
    schema = inner.get("schema") if isinstance(inner, dict) else None
    if schema != json.loads(dumped(constraint.schema)):
        raise GuidedError(f"its {name!r} does not have the schema that --schema gives")


def _refuse_the_rest(fields: Mapping[str, Any]) -> None:
    names = [
        repr(name)
        for name, value in fields.items()
        if value or name == "web_search_options"  # Even empty, it turns searching on.
        if name not in _WITHOUT_EFFECT and value not in _DEFAULTS.get(name, ())
    ]
    if names:
        raise GuidedError(
            f"this command cannot follow its {', '.join(names)}: take that out of the request"
        )

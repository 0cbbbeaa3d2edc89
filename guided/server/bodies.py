"""The fields of a request. One that is not here is refused, unless it asks for nothing."""

from __future__ import annotations

import json
import math
from typing import Annotated, Any, Literal, NoReturn, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from guided.errors import brief
from guided.server.errors import Refusal

MOST_OUTPUTS = 128  # of one request
MOST_LOGPROBS = 20
# Of a chat. A template or a tokenizer may take time for each pair, and cannot be called off.
MOST_PARTS = 4096
# OpenAI takes four. Each is looked for after every token.
_MOST_STOPS, _LONGEST_STOP = 16, 256
# Of one object, such as `logit_bias`. Pydantic would word a fault for each, and stop all threads.
_MOST_KEYS = 1024
_MOST_TOOLS = 1024

# These cannot change a result.
_IDLE = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "include_obfuscation"),
    "guided_decoding_backend",
}
# Some clients send these whether or not they were asked to.
_NEUTRAL = {
    "best_of": 1,
    "echo": False,
    "ignore_eos": False,
    "length_penalty": 1,
    "include_stop_str_in_output": False,
    "min_tokens": 0,
    "modalities": ["text"],
    "skip_special_tokens": True,
    "stop_token_ids": [],
    "suffix": "",
    "use_beam_search": False,
    "verbosity": "medium",
}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_prompts(value: object) -> object:
    is_ids = isinstance(value, list) and value and isinstance(value[0], int)
    return [value] if is_ids else _listed(value)


def _with_few_keys(value: object) -> object:
    if isinstance(value, dict) and len(value) > _MOST_KEYS:
        raise ValueError(f"it can have at most {_MOST_KEYS:,} keys")
    return value


Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]
_TokenId = Annotated[str, Field(pattern="^[0-9]{1,9}$")]
_Bias = Annotated[float, Field(ge=-100, le=100)]


class Fields(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_the_idle(cls, given: Any) -> Any:
        if not isinstance(_with_few_keys(given), dict):
            return given
        return {
            name: value
            for name, value in given.items()
            if value is not None and name not in _IDLE and value != _NEUTRAL.get(name)
        }


class StreamOptions(Fields):
    include_usage: bool = False


class StructuredOutputs(Fields):
    # Pydantic keeps the name `json` for itself.
    json_schema: Any = Field(None, alias="json")
    json_object: bool = False
    regex: Any = None
    choice: Any = None
    grammar: Any = None
    structural_tag: Any = None
    whitespace_pattern: str | None = None
    disable_any_whitespace: bool = False
    disable_additional_properties: bool = False


class NamedSchema(Fields):
    name: str = ""
    description: str = ""
    document: dict[str, Any] | bool = Field(alias="schema")
    strict: bool = True  # Every schema is enforced.


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema", "structural_tag"]
    json_schema: NamedSchema | None = None
    format: Any = None  # These three are of a structural tag.
    structures: Any = None
    triggers: Any = None


class Body(Fields):
    model: str | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: int = Field(1, ge=1, le=MOST_OUTPUTS)
    max_tokens: int | None = Field(None, ge=1)
    stop: Annotated[
        Items[Annotated[str, Field(min_length=1, max_length=_LONGEST_STOP)]],
        Field(max_length=_MOST_STOPS),
        BeforeValidator(_listed),
    ] = []
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    temperature: float | None = Field(None, ge=0, le=100)
    top_p: float = Field(1, ge=0, le=1)
    top_k: int = Field(0, ge=-1)
    min_p: float = Field(0, ge=0, le=1)
    repetition_penalty: float = Field(1, ge=0.01, le=100)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    presence_penalty: float = Field(0, ge=-2, le=2)
    logit_bias: Annotated[dict[_TokenId, _Bias], BeforeValidator(_with_few_keys)] = {}
    response_format: ResponseFormat = ResponseFormat(type="text")
    structured_outputs: StructuredOutputs | None = None
    guided_json: Any = None
    guided_regex: Any = None
    guided_choice: Any = None
    guided_grammar: Any = None
    guided_whitespace_pattern: Any = None
    structural_tag: Any = None

    @property
    def output_count(self) -> int:
        return self.n


class CompletionBody(Body):
    prompt: Annotated[Items[str | Items[int]], Field(min_length=1), BeforeValidator(_as_prompts)]
    max_tokens: int | None = Field(16, ge=0)
    echo: bool = False
    logprobs: int | None = Field(None, ge=0, le=MOST_LOGPROBS)

    @property
    def output_count(self) -> int:
        return self.n * len(self.prompt)


class Message(BaseModel):
    """Clients send back what they were given, with keys of their own."""

    model_config = ConfigDict(strict=True, extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[Items[dict[str, Any]] | str | None, Field(union_mode="left_to_right")] = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: Items[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class ChatBody(Body):
    messages: Items[Message] = Field(min_length=1, max_length=MOST_PARTS)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=MOST_LOGPROBS)
    tools: Items[dict[str, Any]] = Field([], max_length=_MOST_TOOLS)
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    thinking_token_budget: int | None = Field(None, ge=1)
    chat_template_kwargs: dict[str, Any] = {}
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False
    describe: bool | None = None


class TokenizeBody(ChatBody):
    messages: Items[Message] = Field(default_factory=list, max_length=MOST_PARTS)
    prompt: str | None = None
    add_special_tokens: bool = True  # around a prompt


Kind = TypeVar("Kind", bound=Body)


def read_body(kind: type[Kind], data: bytes) -> Kind:
    try:
        given = json.loads(data, parse_constant=_refuse_number, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the body is not valid JSON: {error}") from None
    try:
        body = kind.model_validate(given)
    except ValidationError as error:
        raise _first_fault(error) from None
    if body.output_count > MOST_OUTPUTS:
        raise Refusal(f"n times the number of prompts can be at most {MOST_OUTPUTS}", "n")
    return body


def _refuse_number(text: str) -> NoReturn:
    raise ValueError(f"{text:.20} is not a finite number")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse_number(text)


def _first_fault(error: ValidationError) -> Refusal:
    fault = error.errors(include_url=False)[0]
    # For a union, Pydantic puts the name of each type into the place.
    steps = [str(each)[:60] for each in fault["loc"] if "[" not in str(each) and each != "str"]
    param = ".".join(steps) or None
    if fault["type"] == "extra_forbidden":
        return Refusal(f"this server does not take {param}: leave it out", param)
    if fault["type"] == "missing":
        return Refusal(f"{param} is required", param)
    problem = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
    problem = problem.removeprefix("Value error, ")
    return Refusal(f"{param or 'the body'}: {problem}, not {brief(fault['input'])}", param)

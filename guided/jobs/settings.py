"""The arguments of a job, checked."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypedDict

from guided.decoding.sampling import Sampling
from guided.errors import GuidedError, brief
from guided.fsm.draft.memory import DraftMemory

DEFAULT_MAX_TOKENS = 512
DEFAULT_BATCH_SIZE = 16


class PromptOptions(TypedDict, total=False):
    system: str | None
    examples: Iterable[tuple[Any, Any]]
    describe: bool | None
    raw: bool
    chat_template_kwargs: Mapping[str, Any] | None


class StreamOptions(PromptOptions, total=False):
    max_tokens: int | None
    budget: bool
    stop: str | Iterable[str] | None
    temperature: float
    top_p: float
    top_k: int
    min_p: float
    repetition_penalty: float
    logit_bias: Mapping[int, float] | None
    seed: int | None
    draft: bool | DraftMemory
    batch_size: int | None


class GenerateOptions(StreamOptions, total=False):
    retries: int
    check: Callable[[Any], object] | None
    progress: bool


class ClassifyOptions(PromptOptions, total=False):
    calibrate: bool
    tolerance: float
    batch_size: int | None
    progress: bool


class ExtractOptions(TypedDict, total=False):
    system: str | None
    examples: Iterable[tuple[str, Any]]
    chat_template_kwargs: Mapping[str, Any] | None
    min_confidence: float | None
    piece_tokens: int | None
    together: bool
    max_tokens: int | None
    retries: int
    check: Callable[[Any], object] | None
    batch_size: int | None
    progress: bool


@dataclass(frozen=True)
class Settings:
    system: str | None = None
    examples: Iterable[tuple[Any, Any]] = ()
    describe: bool | None = None
    raw: bool = False
    chat_template_kwargs: Mapping[str, Any] = field(default_factory=dict)
    max_tokens: int | None = None
    budget: bool = False
    stop: tuple[str, ...] = ()
    sampling: Sampling = field(default_factory=Sampling)
    seed: int | None = None
    draft: bool | DraftMemory = True
    retries: int = 0
    check: Callable[[Any], object] | None = None
    min_confidence: float | None = None
    piece_tokens: int | None = None
    together: bool = False
    calibrate: bool = True
    tolerance: float = 0.001
    batch_size: int = DEFAULT_BATCH_SIZE
    progress: bool = True
    return_exceptions: bool = False


def _number(kind: type, is_valid: Callable[[Any], bool]) -> Callable[[object], bool]:
    return lambda value: isinstance(value, kind) and not isinstance(value, bool) and is_valid(value)


def _is_bias(value: object) -> bool:
    is_token, is_number = _number(Integral, lambda n: n >= 0), _number(Real, lambda x: x < math.inf)
    return isinstance(value, Mapping) and all(
        is_token(k) and is_number(v) for k, v in value.items()
    )


_SWITCH = (lambda value: isinstance(value, bool), "True or False")
_COUNT = (_number(Integral, lambda n: n >= 1), "a whole number from 1")
_WHOLE = (_number(Integral, lambda n: n >= 0), "a whole number from 0")
_SHARE = (_number(Real, lambda x: 0 <= x <= 1), "a number from 0 to 1")
_CHECKS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "system": (lambda value: isinstance(value, str), "a string"),
    "chat_template_kwargs": (lambda value: isinstance(value, Mapping), "a dict"),
    "max_tokens": _COUNT,
    "budget": _SWITCH,
    "stop": (
        lambda value: isinstance(value, tuple) and all(isinstance(s, str) and s for s in value),
        "a string that is not empty, or a list of them",
    ),
    "temperature": (_number(Real, lambda x: 0 <= x < math.inf), "a number, 0 or more"),
    "top_p": _SHARE,
    "top_k": _WHOLE,
    "min_p": _SHARE,
    "repetition_penalty": (_number(Real, lambda x: 0 < x < math.inf), "a number above 0"),
    "logit_bias": (_is_bias, "a dict from token ids to numbers"),
    "seed": _WHOLE,
    "draft": (
        lambda value: isinstance(value, bool | DraftMemory),
        "True, False or a guided.DraftMemory",
    ),
    "retries": _WHOLE,
    "check": (callable, "a function that takes a result"),
    "min_confidence": _SHARE,
    "piece_tokens": (_number(Integral, lambda n: n >= 32), "a whole number from 32"),
    "together": _SWITCH,
    "calibrate": _SWITCH,
    "tolerance": _SHARE,
    "batch_size": _COUNT,
}
# What other libraries call them.
_FIXES = {
    "use system": "system_prompt instructions",
    "put it in chat_template_kwargs": "enable_thinking documents reasoning_effort",
}
_WRITING_FIXES = {
    "use max_tokens": "max_new_tokens max_length max_completion_tokens num_predict n_predict",
    "set temperature: 0 is greedy, and more samples": "do_sample temp sampler",
    "use stop": "stop_strings stop_sequences stop_at",
    "use repetition_penalty": "repeat_penalty frequency_penalty presence_penalty",
    "repeat the prompt in a list": "n num_return_sequences",
    "pass it as the second argument": "schema response_format response_model output_type grammar",
    "pass guided.Tools(tools) as the constraint": "tools tool_choice",
    "call stream": "stream streamer",
    "guided.hf.generate takes it": "num_beams logits_processor generation_config",
}
_DECIDED_HERE = ("tokenize", "return_dict", "return_tensors", "padding", "truncation", "max_length")


def read_settings(job: str, given: Mapping[str, Any], names: Iterable[str]) -> Settings:
    """`names` are the arguments that the job takes. None stands for the default."""
    names = list(names)
    check_names(job, given, names, _FIXES | _WRITING_FIXES if "max_tokens" in names else _FIXES)
    values = {name: value for name, value in given.items() if value is not None}
    if isinstance(stop := values.get("stop"), Iterable):
        values["stop"] = (stop,) if isinstance(stop, str) else tuple(stop)
    for name, value in values.items():
        if name in _CHECKS and not _CHECKS[name][0](value):
            hint = ": its size is the limit on tokens" if name == "budget" else ""
            raise GuidedError(f"{name} must be {_CHECKS[name][1]}, not {brief(given[name])}{hint}")
    if taken := [name for name in _DECIDED_HERE if name in values.get("chat_template_kwargs", ())]:
        raise GuidedError(f"chat_template_kwargs cannot set {taken[0]}")
    sampling = {
        each.name: values.pop(each.name) for each in fields(Sampling) if each.name in values
    }
    return Settings(sampling=Sampling(**sampling), **values)


def check_names(
    subject: str, given: Iterable[str], names: Iterable[str], known: Mapping[str, str]
) -> None:
    """`known` has each fix, with the wrong names that it is for."""
    names = list(names)
    for name in [name for name in given if name not in names]:
        fixes = [fix for fix, others in known.items() if name in others.split()]
        close = difflib.get_close_matches(name, names, 1, 0.7)
        fixes += [*(f"did you mean {each}?" for each in close), f"it takes {', '.join(names)}"]
        raise GuidedError(f"{subject} takes no {name}: {fixes[0]}")

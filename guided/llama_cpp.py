"""Constrained generation with llama-cpp-python."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Mapping
from typing import Any, TypeVar, overload

import numpy as np

from guided import Constraint, JsonSchema, LogitsHook, Vocabulary, compile
from guided.chat.messages import Prompt, render
from guided.chat.readers import Gives, reader_of, result_of
from guided.chat.reasoning import Spaced
from guided.decoding.budgets import check_budget
from guided.decoding.outputs import whole_text
from guided.errors import ConstraintError, GuidedError, brief
from guided.packages import require

require("guided.llama_cpp", "llama-cpp", "llama_cpp")
import llama_cpp  # noqa: E402
from llama_cpp.llama_chat_format import Jinja2ChatFormatter  # noqa: E402

__all__ = ["generate"]

Result = TypeVar("Result")

_SAMPLING = (
    *("top_k", "top_p", "min_p", "typical_p", "repeat_penalty", "frequency_penalty"),
    *("presence_penalty", "mirostat_mode", "mirostat_tau", "mirostat_eta"),
)
_WHOLE = ("seed", "top_k", "mirostat_mode")


@overload
def generate(llm: Any, prompt: Prompt, constraint: JsonSchema, **options: Any) -> Any: ...
@overload
def generate(
    llm: Any, prompt: Prompt, constraint: type[Result] | Gives[Result], **options: Any
) -> Result: ...
@overload
def generate(llm: Any, prompt: Prompt, constraint: Constraint, **options: Any) -> str: ...
@overload
def generate(llm: Any, prompt: Prompt, constraint: object, **options: Any) -> Any: ...


def generate(
    llm: Any,
    prompt: Prompt,
    constraint: object,
    *,
    max_tokens: int = 512,
    temperature: float = 0.0,
    seed: int | None = None,
    logit_bias: Mapping[int, float] | None = None,
    **sampling: Any,
) -> Any:
    """Generate output that satisfies `constraint`: text, or an instance of a type.

    A string is used as it is, and a chat goes through the template in the GGUF file. `sampling`
    takes the `top_k`, `top_p`, `min_p`, penalties and Mirostat settings of `create_completion`.
    Output that reaches `max_tokens` raises `IncompleteOutputError`.
    """
    if not isinstance(llm, llama_cpp.Llama):
        raise GuidedError(f"llm must be a llama_cpp.Llama, not {type(llm).__name__}")
    if unknown := [name for name in sampling if name not in _SAMPLING]:
        raise GuidedError(f"{unknown[0]} is not one of the settings: {', '.join(_SAMPLING)}")
    for name, value in {"temperature": temperature, "seed": seed or 0, **sampling}.items():
        if not isinstance(value, int if name in _WHOLE else (int, float)):
            raise GuidedError(
                f"{name} must be a {'whole ' * (name in _WHOLE)}number, not {brief(value)}"
            )
    if llm.draft_model is not None and len(llm.scores) < llm.n_ctx():
        raise GuidedError("past n_batch tokens, a draft_model needs Llama(..., logits_all=True)")
    wanted, vocabulary = reader_of(constraint), Vocabulary.from_tokenizer(llm)
    if wanted.constraint is None:
        raise ConstraintError("no constraint was given")
    # A SentencePiece model begins its answer with a space that is no part of it.
    has_space = llm.metadata.get("tokenizer.ggml.model") == "llama" and not isinstance(prompt, str)
    reader = Spaced((" ", ""), wanted) if has_space else wanted
    assert reader.constraint is not None
    prompt_ids = _encode(llm, prompt, vocabulary)
    limit, remedy = check_budget(max_tokens, "max_tokens", ()) or llm.n_ctx(), "raise max_tokens"
    if (room := llm.n_ctx() - len(prompt_ids)) <= limit:
        limit, remedy = room, f"the context of {llm.n_ctx()} is full, so raise the Llama's n_ctx"
    if limit < 1:
        raise GuidedError(f"the prompt has {len(prompt_ids)} tokens: {remedy}")

    hook, output = LogitsHook(reader.constraint, vocabulary, prompt_token_ids=[]), list[int]()
    bias, failures = _bias(logit_bias, vocabulary.size), list[BaseException]()

    def process(_: object, logits: Any) -> Any:
        """Under a draft model the engine's ids run ahead, so the hook gets the real ones."""
        try:
            return hook(output, logits + bias)
        except BaseException as error:  # ctypes would print it, and go on
            failures.append(error)
            return logits

    # Without one, the Llama's own moves on, as it does in `create_completion`.
    llm.set_seed(random.Random(llm._seed).randint(0, 2**32) if seed is None else seed)
    processors = llama_cpp.LogitsProcessorList([process])
    tokens = llm.generate(prompt_ids, temp=temperature, logits_processor=processors, **sampling)
    with contextlib.closing(tokens):
        for token in tokens:
            if failures:
                raise failures[0]
            output.append(token)
            if token in vocabulary.eos_token_ids or len(output) == limit:
                break
    text = whole_text(compile(reader.constraint, vocabulary), vocabulary, output, remedy)
    return result_of(wanted, reader.without_gap(text) if isinstance(reader, Spaced) else text)


def _bias(logit_bias: Mapping[int, float] | None, size: int) -> Any:
    bias = np.zeros(size, dtype=np.float32)
    try:
        for token, value in (logit_bias or {}).items():
            bias[range(size).index(int(token))] = value
    except (AttributeError, TypeError, ValueError):
        raise GuidedError(
            f"logit_bias maps token ids to numbers, not {brief(logit_bias)}"
        ) from None
    return bias


def _encode(llm: Any, prompt: Prompt, vocabulary: Vocabulary) -> list[int]:
    names = {token: name for name, token in vocabulary.special_tokens.items()}
    start, end = (names.get(token, "") for token in (llm.token_bos(), llm.token_eos()))
    text = prompt if isinstance(prompt, str) else _render(llm, prompt, start, end)
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        raise GuidedError(
            f"the prompt is not valid Unicode: it has {text[error.start]!r}"
        ) from None
    needs_start = isinstance(prompt, str) and not (start and text.startswith(start))
    token_ids: list[int] = llm.tokenize(data, add_bos=needs_start, special=True)
    return token_ids or [llm.token_bos()]


def _render(llm: Any, chat: Any, start: str, end: str) -> str:
    template = llm.metadata.get("tokenizer.chat_template")
    if template is None or llm.chat_handler is not None:
        raise GuidedError(
            "a chat needs the template in the GGUF file, and no chat_handler: pass a string, "
            "or give create_chat_completion a guided.LogitsHook"
        )
    return str(render(chat, lambda m: Jinja2ChatFormatter(template, end, start)(messages=m).prompt))

"""Constrained generation with llama-cpp-python."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Generator, Mapping
from functools import lru_cache
from typing import Any, TypeVar, overload

import numpy as np

from guided import Constraint, JsonSchema, LogitsHook, Vocabulary, compile
from guided.chat.chats import texts_of
from guided.chat.prompts import Prompt, Target
from guided.chat.readers import Gives, framed
from guided.chat.requests import Request
from guided.chat.single import run_single
from guided.composition.text import find_names
from guided.decoding.budgets import check_budget
from guided.decoding.outputs import whole_text
from guided.errors import GuidedError, brief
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
    describe: bool | None = None,
    raw: bool = False,
    max_tokens: int = 512,
    temperature: float = 0.0,
    seed: int | None = None,
    logit_bias: Mapping[int, float] | None = None,
    **sampling: Any,
) -> Any:
    """Generate output that satisfies `constraint`: text, or an instance of a type.

    The prompt, `describe` and `raw` are as in `guided.hf.generate`, with the template in the GGUF
    file. `sampling` takes the `top_k`, `top_p`, `min_p`, penalties and Mirostat settings of
    `create_completion`. Output that reaches `max_tokens` raises `IncompleteOutputError`.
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
    if llm.chat_handler is not None and not isinstance(prompt, str):
        raise GuidedError(
            "a chat needs the template in the GGUF file, and no chat_handler: pass a string, "
            "or give create_chat_completion a guided.LogitsHook"
        )
    vocabulary = Vocabulary.from_tokenizer(llm)
    most, bias = check_budget(max_tokens, "max_tokens", ()), _bias(logit_bias, vocabulary.size)
    tokenizer = _Tokenizer(llm, vocabulary)
    # A SentencePiece model begins its answer with a space that is no part of it.
    has_space = llm.metadata.get("tokenizer.ggml.model") == "llama"
    is_chat = not isinstance(prompt, str) or (tokenizer.chat_template and not raw)

    def run(request: Request) -> Any:
        reader = framed(request.reader, (" ", "")) if has_space and is_chat else request.reader
        assert reader.constraint is not None and request.prompt.token_ids is not None
        limit, remedy = most or llm.n_ctx(), "raise max_tokens"
        if (room := llm.n_ctx() - len(request.prompt.token_ids)) <= limit:
            limit, remedy = (
                room,
                f"the context of {llm.n_ctx()} is full, so raise the Llama's n_ctx",
            )
        hook = LogitsHook(reader.constraint, vocabulary, prompt_token_ids=[])
        tokens = _tokens(llm, request.prompt.token_ids, hook, bias, temp=temperature, **sampling)
        with contextlib.closing(tokens):
            output = []
            for token in tokens:
                output.append(token)
                if token in vocabulary.eos_token_ids or len(output) == limit:
                    break
        index = compile(reader.constraint, vocabulary)
        return reader.read(whole_text(index, vocabulary, output, remedy))

    # Without one, the Llama's own moves on, as it does in `create_completion`.
    llm.set_seed(random.Random(llm._seed).randint(0, 2**32) if seed is None else seed)
    target = Target(tokenizer, vocabulary, llm.n_ctx() - 1)
    try:
        return run_single(target, prompt, constraint, describe, raw, run)
    except GuidedError as error:
        if error.is_too_long:
            error.args = (f"{error}: raise the Llama's n_ctx",)
        raise


def _tokens(
    llm: Any, prompt_ids: list[int], hook: LogitsHook, bias: Any, **sampling: Any
) -> Generator[int, None, None]:
    output, failures = list[int](), list[BaseException]()

    def process(_: object, logits: Any) -> Any:
        """Under a draft model the engine's ids run ahead, so the hook gets the real ones."""
        try:
            return hook(output, logits + bias)
        except BaseException as error:  # ctypes would print it, and go on
            failures.append(error)
            return logits

    processors = llama_cpp.LogitsProcessorList([process])
    with contextlib.closing(
        llm.generate(prompt_ids, logits_processor=processors, **sampling)
    ) as tokens:
        for token in tokens:
            if failures:
                raise failures[0]
            output.append(token)
            yield token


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


class _Tokenizer:
    """A `Llama`, with those methods of transformers' tokenizers that a prompt needs."""

    def __init__(self, llm: Any, vocabulary: Vocabulary) -> None:
        self._llm, self.bos_token_id = llm, llm.token_bos()
        names = {token: name for name, token in vocabulary.special_tokens.items()}
        self.bos_token, self._end = (names.get(t, "") for t in (llm.token_bos(), llm.token_eos()))
        is_handled = llm.chat_handler is not None
        self.chat_template = None if is_handled else llm.metadata.get("tokenizer.chat_template")

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        return list(self._llm.tokenize(text.encode(), add_bos=add_special_tokens, special=True))

    def get_added_vocab(self) -> dict[str, int]:
        """Those that the template names, and that the engine looks for in a text."""
        ids = {
            each[0]: self.encode(each[0], False) for each in find_names(self.chat_template or "")
        }
        return {name: each[0] for name, each in ids.items() if len(each) == 1}

    def apply_chat_template(self, chat: Any, tokenize: bool, **options: Any) -> str:
        template, is_continued = self.chat_template, options.pop("continue_final_message", False)
        formatter = _formatter(
            template, self._end, self.bos_token, options.pop("add_generation_prompt", False)
        )
        text = str(formatter(messages=chat, **options).prompt)
        if is_continued:
            prefill = "".join(texts_of(chat[-1:]))
            return text[: text.rindex(prefill.strip())] + prefill.lstrip()
        return text


_formatter = lru_cache(maxsize=8)(Jinja2ChatFormatter)

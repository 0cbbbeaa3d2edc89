"""A `Llama`, with those methods of transformers' tokenizers that a prompt needs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NoReturn

import llama_cpp
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from guided.chat.chats import Chat, Message, is_text, parts_of
from guided.composition.text import find_names
from guided.llama_cpp.backend import check_open, hold
from guided.vocabulary import Vocabulary

_TEMPLATE = "tokenizer.chat_template"
_TOKENS = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding", "sep": "seperator"}
_REASONING = ("reasoning_content", "thinking", "reasoning")
# It follows a prefill through the template. Its space shows whether the template trims.
_MARK = "guided0continued "


class Tokenizer:
    def __init__(self, llm: Any, vocabulary: Vocabulary) -> None:
        self._llm = hold(self, llm)
        metadata, vocab = llm.metadata, llm._model.vocab
        ids = {
            name: int(metadata.get(f"tokenizer.ggml.{key}_token_id", -1))
            for name, key in _TOKENS.items()
        }
        ids |= {"bos": llm.token_bos(), "eos": llm.token_eos()}  # These have defaults.
        ids = {name: token for name, token in ids.items() if 0 <= token < vocabulary.size}
        self._names = {
            f"{name}_token": llama_cpp.llama_vocab_get_text(vocab, token).decode(errors="replace")
            for name, token in ids.items()
        }
        self.bos_token, self.bos_token_id = self._names.get("bos_token"), ids.get("bos")
        self.unk_token_id = ids.get("unk")
        self._templates = {
            key.removeprefix(_TEMPLATE)[1:] or "default": source
            for key, source in metadata.items()
            if key.startswith(f"{_TEMPLATE}.") or key == _TEMPLATE
        }
        # A handler writes chats in a way of its own.
        self.chat_template = None if llm.chat_handler else "\n".join(self._templates.values())

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        check_open(self._llm)
        return list(self._llm.tokenize(text.encode(), add_bos=add_special_tokens, special=True))

    def get_added_vocab(self) -> dict[str, int]:
        """Those that the template names, and that the engine looks for in a text."""
        names = {each[0] for each in find_names(self.chat_template or "")}
        ids = {name: self.encode(name, add_special_tokens=False) for name in sorted(names)}
        return {name: each[0] for name, each in ids.items() if len(each) == 1}

    def apply_chat_template(
        self,
        chat: Chat,
        tokenize: bool,
        chat_template: str | None = None,
        continue_final_message: bool = False,
        **options: Any,
    ) -> str:
        has_own = options.get("tools") is not None and "tool_use" in self._templates
        name = chat_template or ("tool_use" if has_own else "default")
        messages = [_with_reasoning(each) for each in chat]
        if continue_final_message:
            messages[-1] = _marked(messages[-1])
        variables = {**_DEFAULTS, **self._names, **options, "messages": messages}
        text: str = _compiled(self._templates.get(name, name)).render(variables)
        if not continue_final_message:
            return text
        before, mark, after = text.rpartition(_MARK.strip())
        if not mark:
            raise ValueError("it leaves out the last message, which was to be continued")
        return before if after.startswith(" ") else before.rstrip()


def _with_reasoning(message: Message) -> Message:
    """Under each of the names that templates look for."""
    thought = next((message[key] for key in _REASONING if message.get(key) is not None), None)
    if thought is None:
        return message
    return {"thinking": thought, **message, "reasoning_content": thought}


def _marked(message: Message) -> Message:
    if isinstance(content := message.get("content"), str):
        return {**message, "content": content + _MARK}
    parts: list[Mapping[str, Any]] = parts_of(message)
    for last in [number for number, part in enumerate(parts) if is_text(part)][-1:]:
        parts[last] = {**parts[last], "text": parts[last]["text"] + _MARK}
    return {**message, "content": parts}


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


_DEFAULTS = {
    "tools": None,
    "documents": None,
    "add_generation_prompt": False,
    "raise_exception": _refuse,
    "strftime_now": Jinja2ChatFormatter.strftime_now,
}


@lru_cache(maxsize=8)
def _compiled(source: str) -> Any:
    """The formatter's own call would define variables that transformers leaves undefined."""
    return Jinja2ChatFormatter(source, "", "")._environment

"""Turns texts and chats into the padded tensors that a model takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
import transformers

from guided.chat import chats
from guided.chat.chats import Chat, check_media
from guided.errors import GuidedError

Prompt = str | Chat


class Encoded(NamedTuple):
    """A prompt's ids. One with media has none yet, since each processor batches in its own way."""

    token_ids: list[int] | None
    place: str
    chat: Chat = ()
    options: Mapping[str, Any] = MappingProxyType({})

    @property
    def length(self) -> int:
        return (
            sum(map(len, chats.texts_of(self.chat)))
            if self.token_ids is None
            else len(self.token_ids)
        )

    @property
    def kind(self) -> object:
        """Prompts of one kind can share a batch."""
        return repr(self.options) if self.token_ids is None else None


def is_one_prompt(prompts: object) -> bool:
    """Tell a text or a chat from a list of them."""
    return isinstance(prompts, str) or chats.is_chat(prompts)


def listed(prompts: Any) -> Prompt | list[Prompt]:
    # A table would give the names of its columns, and a set has no order for the results.
    is_table = hasattr(prompts, "columns") or hasattr(prompts, "column_names")
    if is_table or isinstance(prompts, (Mapping, Set, bytes)) or not isinstance(prompts, Iterable):
        raise GuidedError(
            "prompts must be a string, a list of chat messages, or an iterable of either, "
            f"not {type(prompts).__name__}" + (": pass one of its columns" if is_table else "")
        )
    return prompts if isinstance(prompts, str) else list(prompts)


def list_prompts(prompts: Any) -> dict[str, Prompt]:
    """Give each prompt, under the name that an error calls it by."""
    if is_one_prompt(prompts := listed(prompts)):
        return {"the prompt": prompts}
    return {f"prompts[{number}]": prompt for number, prompt in enumerate(prompts)}


def check_prompt(prompt: Prompt, place: str) -> None:
    if isinstance(prompt, str):
        _check_unicode([prompt], place)
    elif chats.is_chat(prompt) and all(isinstance(m, Mapping) and "role" in m for m in prompt):
        _check_unicode(chats.texts_of(prompt), place)
    else:
        raise GuidedError(
            f"{place} must be a string or a list of chat messages, each with a 'role', "
            f"not {prompt!r:.60}"
        )


def split_processor(given: Any) -> tuple[Any | None, Any]:
    """The processor, if that is what was given, and the tokenizer."""
    if isinstance(given, transformers.ProcessorMixin):
        return given, getattr(given, "tokenizer", given)
    return None, given


def encode(given: Any, prompt: Prompt, place: str, options: Mapping[str, Any]) -> Encoded:
    """`options` are the chat template's."""
    processor, tokenizer = split_processor(given)
    if isinstance(prompt, str):
        return Encoded(
            _encode_text(tokenizer, prompt, place) or _lone_start(tokenizer, place), place
        )
    check_media(processor, prompt, place)
    if chats.has_media(prompt):
        return Encoded(
            None, place, chats.fit_to_template(processor, prompt, place, options), options
        )
    formatter = processor if chats.has_chat_format(processor) else tokenizer
    token_ids = chats.encode_chat(formatter, prompt, place, options)
    return Encoded(token_ids or _lone_start(tokenizer, place), place)


def make_inputs(
    model: Any, given: Any, prompts: Sequence[Encoded], pad_token_id: int
) -> dict[str, Any]:
    """The arguments of `model.generate()` that hold the prompts, on the model's device."""
    side = "right" if model.config.is_encoder_decoder else "left"
    first = prompts[0]
    if other := next((each for each in prompts if each.kind != first.kind), None):
        raise GuidedError(
            f"{first.place} and {other.place} cannot share a batch, as the other arguments ask: "
            "all or none must have media, and then a prefilled turn"
        )
    if first.token_ids is None:
        inputs = chats.apply_template(
            given,
            [each.chat for each in prompts],
            "the prompts" if len(prompts) > 1 else first.place,
            **first.options,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"padding": len(prompts) > 1, "padding_side": side},
        )
        return dict(inputs.to(device=model.device, dtype=model.dtype))
    rows = [each.token_ids or [] for each in prompts]
    input_ids, attention_mask = (each.to(model.device) for each in _pad(rows, pad_token_id, side))
    return {"input_ids": input_ids, "attention_mask": attention_mask}


def _encode_text(tokenizer: Any, text: str, place: str) -> list[int]:
    if chats.uses_mistral_common(tokenizer) and text.startswith((*tokenizer.all_special_tokens,)):
        raise GuidedError(
            f"{place} is a rendered chat, but this tokenizer would read its control tokens as "
            "plain text: pass the list of messages"
        )
    token_ids: list[int] = tokenizer.encode(text)
    own = tokenizer.encode(text, add_special_tokens=False)
    # A chat that is already rendered begins with the tokens that the tokenizer puts first.
    for added in range(1, len(token_ids) - len(own) + 1):
        if token_ids[added : added + len(own)] == own and token_ids[:added] == own[:added]:
            return token_ids[added:]
    return token_ids


def _lone_start(tokenizer: Any, place: str) -> list[int]:
    if tokenizer.bos_token_id is None:
        raise GuidedError(f"{place} is empty, and the tokenizer has no token to start from")
    return [tokenizer.bos_token_id]


def _check_unicode(texts: Iterable[str], place: str) -> None:
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise GuidedError(
                f"{place} is not valid Unicode: it has {text[error.start]!r}"
            ) from None


def _pad(rows: list[list[int]], pad_token_id: int, side: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Give input ids and an attention mask, with no need for the tokenizer's padding settings."""
    width = max(map(len, rows))
    input_ids = torch.full((len(rows), width), pad_token_id)
    attention_mask = torch.zeros_like(input_ids)
    for number, row in enumerate(rows):
        span = slice(width - len(row), width) if side == "left" else slice(len(row))
        input_ids[number, span] = torch.tensor(row)
        attention_mask[number, span] = 1
    return input_ids, attention_mask

"""Says what prompts must fit in a model, and turns them into the padded tensors that it takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers

from guided.chat import chats
from guided.chat.prompts import Encoded, Target
from guided.decoding.contexts import context_of
from guided.decoding.indexes import vocabulary_for
from guided.errors import GuidedError
from guided.hf.backends.traits import check_embedded
from guided.hf.settings import find_eos_token_ids


def split_processor(given: Any) -> tuple[Any | None, Any]:
    """The processor, if that is what was given, and the tokenizer."""
    if isinstance(given, transformers.ProcessorMixin):
        return given, getattr(given, "tokenizer", given)
    return None, given


def target_of(model: Any, given: Any, settings: Mapping[str, Any]) -> Target:
    """`given` is a tokenizer or a processor, and `settings` are for `generate()`."""
    processor, tokenizer = split_processor(given)
    ends = find_eos_token_ids(model, tokenizer, settings)
    config, has_encoder = model.config, model.config.is_encoder_decoder
    reader = (
        getattr(config, "encoder", config) if has_encoder else config.get_text_config(decoder=True)
    )
    context = context_of(reader)
    return Target(
        tokenizer,
        vocabulary_for(tokenizer, config.get_text_config(decoder=True).vocab_size, ends),
        context and context - (not has_encoder),
        processor,
        has_encoder,
    )


def make_inputs(
    model: Any, given: Any, prompts: Sequence[Encoded], pad_token_id: int
) -> dict[str, Any]:
    """The arguments of `model.generate()` that hold the prompts, on the model's device."""
    side = "right" if model.config.is_encoder_decoder else "left"
    # Where the embeddings are offloaded, hooks move the inputs.
    first, device = prompts[0], "cpu" if model.device.type == "meta" else model.device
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
        return dict(inputs.to(device=device, dtype=model.dtype))
    rows = [each.token_ids or [] for each in prompts]
    input_ids, attention_mask = _pad(rows, pad_token_id, side)
    check_embedded(model, int(input_ids.max()))
    return {"input_ids": input_ids.to(device), "attention_mask": attention_mask.to(device)}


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

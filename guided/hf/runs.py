"""Runs `model.generate()` once under a constraint, and keeps all that came of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import transformers

from guided import Constraint, JsonSchema
from guided.errors import GuidedError
from guided.hf.processor import LogitsProcessor
from guided.hf.prompts import Prompt, encode_prompts, pad
from guided.hf.settings import find_eos_token_ids, find_setting, find_token_limit
from guided.schema.source import is_type

_MADE_FROM_PROMPTS = ("inputs", "input_ids", "inputs_embeds", "attention_mask")


@dataclass(frozen=True)
class Run:
    result: Any  # as `model.generate()` returned it
    generated: list[list[int]]  # each row's new ids, with any padding after its end
    constraints: list[Constraint | None]
    processor: LogitsProcessor
    token_limit: int


def run_model(
    model: Any,
    tokenizer: Any,
    prompts: Prompt | Sequence[Prompt],
    constraint: object,
    budget: bool,
    generate_kwargs: dict[str, Any],
) -> Run | None:
    """None if there are no prompts."""
    if not isinstance(budget, bool):
        raise GuidedError(
            f"budget must be True or False, not {budget!r:.60}: its size is max_new_tokens"
        )
    for name in _MADE_FROM_PROMPTS:
        if generate_kwargs.get(name) is not None:
            raise GuidedError(
                f"{name} cannot be given with prompts: pass a LogitsProcessor to model.generate()"
            )
    encoded = encode_prompts(tokenizer, prompts)
    constraints = _list_constraints(constraint, len(encoded))
    if not encoded:
        return None
    eos_token_ids = find_eos_token_ids(model, tokenizer, generate_kwargs)

    pad_token_id = find_setting("pad_token_id", model, generate_kwargs)
    if pad_token_id is None or pad_token_id < 0:
        pad_token_id = eos_token_ids[0]
    has_encoder = model.config.is_encoder_decoder
    input_ids, attention_mask = pad(encoded, pad_token_id, left=not has_encoder)
    # Behind an encoder, the decoder's prompt is its start token.
    token_limit = find_token_limit(model, 1 if has_encoder else input_ids.shape[1], generate_kwargs)
    processor = LogitsProcessor(
        constraints, tokenizer, eos_token_ids, token_limit if budget else None
    )

    # The constraint goes last, so that none of the caller's processors can undo it.
    processors = [*(generate_kwargs.get("logits_processor") or ()), processor]
    generate_kwargs.pop("max_length", None)
    if "stop_strings" in generate_kwargs or "assistant_tokenizer" in generate_kwargs:
        generate_kwargs["tokenizer"] = tokenizer
    generate_kwargs.update(
        input_ids=input_ids.to(model.device),
        attention_mask=attention_mask.to(model.device),
        logits_processor=transformers.LogitsProcessorList(processors),
        eos_token_id=eos_token_ids,
        pad_token_id=pad_token_id,
        max_new_tokens=token_limit,
    )
    result = model.generate(**generate_kwargs)
    generated = getattr(result, "sequences", result)[:, processor.prompt_length :].tolist()
    return Run(result, generated, constraints, processor, token_limit)


def _list_constraints(given: object, prompts: int) -> list[Any]:
    """Give one constraint for all prompts, or one for each, with types made into schemas."""
    if given is None:
        raise GuidedError("no constraint was given: pass one, or a list with one a prompt")
    if not isinstance(given, (list, tuple)):
        given = [given]
    elif len(given) != prompts:
        raise GuidedError(
            f"there are {len(given)} constraints for {prompts} prompts: give one for each, "
            "with None for a free one. For a list of allowed texts, use guided.Choice"
        )
    schemas = {id(each): each for each in given if is_type(each)}
    schemas = {key: JsonSchema(each) for key, each in schemas.items()}
    return [schemas.get(id(each), each) for each in given]

"""From prompts to valid output in one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import transformers

from guided import JsonSchema
from guided.errors import GuidedError
from guided.hf.outputs import OutputReader
from guided.hf.processor import LogitsProcessor
from guided.hf.prompts import Prompt, encode_prompts, is_one_prompt, pad
from guided.hf.settings import find_eos_token_ids, find_setting, find_token_limit
from guided.schema.source import is_type

_MADE_FROM_PROMPTS = ("inputs", "input_ids", "inputs_embeds", "attention_mask")


def generate(
    model: Any,
    tokenizer: Any,
    prompts: Prompt | Sequence[Prompt],
    constraint: object,
    **generate_kwargs: Any,
) -> Any:
    """Generate output that satisfies `constraint`.

    A prompt is a string, used as it is, or a list of chat messages, put through the chat template.
    One prompt gives one output. A list of prompts, or `num_return_sequences` above 1, gives a flat
    list, in the order of the prompts.

    `constraint` is a constraint, a type that Pydantic describes, or a list with one of these or
    None for each prompt. A type, bare or in a `JsonSchema`, gives validated instances; all else
    gives text.

    `generate_kwargs` go to `model.generate()`. If neither they nor the model's generation config
    set a length, it is 512 new tokens. Output that is cut short raises `IncompleteOutputError`.
    """
    for name in _MADE_FROM_PROMPTS:
        if generate_kwargs.get(name) is not None:
            raise GuidedError(
                f"{name} cannot be given with prompts: pass a LogitsProcessor to model.generate()"
            )
    encoded = encode_prompts(tokenizer, prompts)
    constraints = _list_constraints(constraint, len(encoded))
    if not encoded:
        return []
    eos_token_ids = find_eos_token_ids(model, tokenizer, generate_kwargs)
    processor = LogitsProcessor(constraints, tokenizer, eos_token_ids)

    pad_token_id = find_setting("pad_token_id", model, generate_kwargs)
    if pad_token_id is None or pad_token_id < 0:
        pad_token_id = eos_token_ids[0]
    has_encoder = model.config.is_encoder_decoder
    input_ids, attention_mask = pad(encoded, pad_token_id, left=not has_encoder)
    # Behind an encoder, the decoder's prompt is its start token.
    token_limit = find_token_limit(model, 1 if has_encoder else input_ids.shape[1], generate_kwargs)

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
    reader = OutputReader(tokenizer, processor.vocabulary, token_limit)
    outputs = reader.read(generated, constraints, processor.indexes)
    return outputs[0] if is_one_prompt(prompts) and len(outputs) == 1 else outputs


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

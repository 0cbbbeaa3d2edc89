"""Runs `model.generate()` once under a constraint, and keeps all that came of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import transformers

from guided import Constraint, DraftMemory, JsonSchema
from guided.errors import GenerationError, GuidedError
from guided.hf.continuous import REFUSAL
from guided.hf.drafts import drafting
from guided.hf.processor import LogitsProcessor
from guided.hf.prompts import Prompt, list_prompts, make_inputs, split_processor
from guided.hf.settings import TokenLimit, find_eos_token_ids, find_setting, find_token_limit
from guided.schema.load.source import is_type

_MADE_FROM_PROMPTS = ("inputs", "input_ids", "inputs_embeds", "attention_mask")


class Output(NamedTuple):
    token_ids: list[int]  # the new ones, with any padding after an end token
    place: int  # of its constraint
    is_stopped: bool  # by the caller's `stop_strings` or `stopping_criteria`
    is_at_limit: bool


@dataclass(frozen=True)
class Run:
    result: Any  # as `model.generate()` returned it
    outputs: list[Output]
    constraints: list[Constraint | None]
    processor: LogitsProcessor
    tokenizer: Any
    limit: TokenLimit
    has_budget: bool


def run_model(
    model: Any,
    tokenizer_or_processor: Any,
    prompts: Prompt | Sequence[Prompt],
    constraint: object,
    budget: bool,
    draft: bool | DraftMemory,
    settings: dict[str, Any],
) -> Run | None:
    """None if there are no prompts. `settings` are the caller's arguments for `generate()`."""
    _check_settings(model, budget, draft, settings)
    named_prompts = list_prompts(prompts)
    constraints = _list_constraints(constraint, len(named_prompts))
    if not named_prompts:
        return None
    _, tokenizer = split_processor(tokenizer_or_processor)
    eos_token_ids = find_eos_token_ids(model, tokenizer, settings)

    pad_token_id = find_setting("pad_token_id", model, settings)
    if pad_token_id is None or pad_token_id < 0:
        pad_token_id = eos_token_ids[0]
    inputs = make_inputs(model, tokenizer_or_processor, named_prompts, pad_token_id)
    if twice := [name for name in inputs if settings.get(name) is not None]:
        raise GuidedError(f"{twice[0]} cannot be given with prompts that have media")
    # Behind an encoder, the decoder's prompt is its start token.
    prompt_length = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    limit = find_token_limit(model, prompt_length, settings)
    processor = LogitsProcessor(
        constraints, tokenizer, eos_token_ids, limit.tokens if budget else None
    )

    stops = _Stops(_gather_criteria(model, tokenizer, settings), processor)
    # The constraint goes last, so that none of the caller's processors can undo it.
    processors = [*(settings.get("logits_processor") or ()), processor]
    settings.pop("max_length", None)
    # Some generation configs force an end at the limit, which would pass a cut output off as whole.
    is_end_forced = settings.setdefault("forced_eos_token_id", None) is not None and not budget
    if "assistant_tokenizer" in settings:
        settings["tokenizer"] = tokenizer
    settings.update(
        inputs,
        logits_processor=transformers.LogitsProcessorList(processors),
        stopping_criteria=transformers.StoppingCriteriaList([stops]),
        stop_strings=None,
        eos_token_id=eos_token_ids,
        pad_token_id=pad_token_id,
        max_new_tokens=limit.tokens,
    )
    with drafting(model, draft, processor, settings) as generator:
        result = generator.generate(**settings)
    if not processor.was_called:
        raise GenerationError(
            "this decoding method cannot be constrained: it never called the logits processor"
        )

    rows = getattr(result, "sequences", result).tolist()
    most = limit.tokens - is_end_forced
    outputs = []
    for number, row in enumerate(rows):
        stop = stops.find_length(row)
        token_ids = row[processor.prompt_length : stop][:most]
        place = number * len(constraints) // len(rows)
        is_stopped = stop is not None
        outputs.append(Output(token_ids, place, is_stopped, len(token_ids) == most))
    return Run(result, outputs, constraints, processor, tokenizer, limit, budget)


def _check_settings(model: Any, budget: object, draft: object, settings: Mapping[str, Any]) -> None:
    if not isinstance(budget, bool):
        raise GuidedError(
            f"budget must be True or False, not {budget!r:.60}: its size is max_new_tokens"
        )
    if not isinstance(draft, bool | DraftMemory):
        raise GuidedError(f"draft must be True, False or a guided.DraftMemory, not {draft!r:.60}")
    for name in _MADE_FROM_PROMPTS:
        if settings.get(name) is not None:
            raise GuidedError(
                f"{name} cannot be given with prompts: pass a LogitsProcessor to model.generate()"
            )
    if settings.get("cache_implementation") == "paged":
        raise GuidedError(REFUSAL)
    if find_setting("token_healing", model, settings):
        raise GuidedError(
            "token_healing cannot be used: it drops the special tokens of a prompt, and writes "
            "text that the constraint does not see"
        )


class _Stops(transformers.StoppingCriteria):
    """Stands in for the caller's stopping criteria, and notes where they end a row.

    `generate()` pads such a row, often with an end token, so afterwards it would look finished.
    Rows are known by their ids, since beams change places.

    It is also the one place that sees a step's new ids before the model does.
    """

    def __init__(self, criteria: Iterable[Any], processor: LogitsProcessor) -> None:
        self._criteria = transformers.StoppingCriteriaList(criteria)
        self._processor = processor
        self._rows_by_length: dict[int, set[tuple[int, ...]]] = {}

    def __call__(self, input_ids: Any, scores: Any, **options: Any) -> Any:
        self._processor.prefetch(input_ids)
        if not self._criteria:
            return False
        is_done = self._criteria(input_ids, scores, **options)
        for row in input_ids[is_done].tolist():
            self._rows_by_length.setdefault(len(row), set()).add(tuple(row))
        return is_done

    def find_length(self, row: list[int]) -> int | None:
        """How many ids, its prompt included, a row had when it was stopped. None if it was not."""
        lengths = sorted(self._rows_by_length)
        return next((n for n in lengths if tuple(row[:n]) in self._rows_by_length[n]), None)


def _gather_criteria(model: Any, tokenizer: Any, settings: Mapping[str, Any]) -> list[Any]:
    criteria = list(settings.get("stopping_criteria") or ())
    if strings := find_setting("stop_strings", model, settings):
        criteria.append(transformers.StopStringCriteria(tokenizer, strings))
    return criteria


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

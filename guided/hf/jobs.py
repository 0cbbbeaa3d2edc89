"""Checks the arguments that `generate`, `stream` and `explain` share, and makes their requests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from guided import DraftMemory
from guided.chat.prompts import list_prompts
from guided.chat.requests import Request, Requests
from guided.errors import GuidedError, brief
from guided.hf.paged import REFUSAL
from guided.hf.prompts import target_of
from guided.hf.runs import Job
from guided.hf.settings import find_setting

_MADE_FROM_PROMPTS = ("inputs", "input_ids", "inputs_embeds", "attention_mask")
_FOR_THE_TEMPLATE = ("enable_thinking", "documents")
_DECIDED_HERE = ("tokenize", "return_dict", "return_tensors", "padding", "truncation", "max_length")


def prepare(
    model: Any,
    tokenizer: Any,
    prompts: object,
    constraint: object,
    budget: bool,
    draft: bool | DraftMemory,
    describe: bool | None,
    settings: Mapping[str, Any],
    refused: dict[int, GuidedError] | None = None,
    *,
    raw: bool = False,
) -> tuple[Job, list[Request]]:
    """A bad prompt raises, or goes into `refused` by its number, if that is given."""
    settings = dict(settings)
    options = take_template_options(settings)
    _check_settings(model, budget, draft, settings)
    named = list_prompts(prompts)
    constraints = _list_constraints(constraint, len(named))
    maker = Requests(target_of(model, tokenizer, settings), describe, raw, options)
    if not isinstance(constraint, (list, tuple)):  # Its fault would be blamed on each prompt.
        maker.reader(constraint)
    requests = []
    for number, (place, prompt) in enumerate(named.items()):
        try:
            requests.append(
                maker.make(number, place, prompt, constraints[number % len(constraints)])
            )
        except GuidedError as error:
            if refused is None:
                raise
            refused[number] = error
    used = {request.number % len(constraints) for request in requests}
    maker.warn_of_notes([constraints[number] for number in sorted(used)], stacklevel=3)
    return Job(model, tokenizer, budget, draft, settings), requests


def take_template_options(settings: dict[str, Any]) -> dict[str, Any]:
    options = settings.pop("chat_template_kwargs", None) or {}
    if not isinstance(options, Mapping):
        raise GuidedError(f"chat_template_kwargs takes a dict, not {brief(options)}")
    if taken := [name for name in _DECIDED_HERE if name in options]:
        raise GuidedError(f"chat_template_kwargs cannot set {taken[0]}")
    return {
        **options,
        **{name: settings.pop(name) for name in _FOR_THE_TEMPLATE if name in settings},
    }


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


def _list_constraints(given: object, prompts: int) -> list[Any]:
    """One for all prompts, or one for each."""
    if given is None:
        raise GuidedError("no constraint was given: pass one, or a list with one a prompt")
    if not isinstance(given, (list, tuple)):
        return [given]
    if len(given) != prompts:
        raise GuidedError(
            f"there are {len(given)} constraints for {prompts} prompts: give one for each, "
            "with None for a free one. For a list of allowed texts, use guided.Choice"
        )
    return list(given)

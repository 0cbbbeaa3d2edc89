"""The probability of each label, from all of its tokens and the end that follows them."""

from __future__ import annotations

import copy
import enum
import inspect
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar, overload

import torch

from guided.chat.descriptions import describe_labels
from guided.chat.prompts import Prompt, is_one_prompt, list_prompts, listed
from guided.chat.requests import Request, Requests
from guided.errors import GenerationError, GuidedError, brief
from guided.hf.batches import DEFAULT_BATCH_SIZE, check_batch_size, progress_bar, split
from guided.hf.generation import gather, outcomes_of
from guided.hf.jobs import take_template_options
from guided.hf.outputs import Outcome
from guided.hf.prompts import make_inputs, split_processor, target_of
from guided.hf.settings import find_eos_token_ids, find_token_limit

Label = TypeVar("Label")
Tokens = tuple[int, ...]

# Each row holds a copy of its prompt's cache.
_MOST_ROWS = 64


# fmt: off
@overload
def classify(model: Any, tokenizer: Any, prompt: Prompt,
             labels: Iterable[Label], **options: Any) -> dict[Label, float]: ...
@overload
def classify(model: Any, tokenizer: Any, prompt: Iterable[Prompt],
             labels: Iterable[Label], **options: Any) -> list[dict[Label, float]]: ...
@overload
def classify(model: Any, tokenizer: Any, prompt: Prompt | Iterable[Prompt],
             labels: object, **options: Any) -> Any: ...
# fmt: on


def classify(
    model: Any,
    tokenizer: Any,
    prompt: Prompt | Iterable[Prompt],
    labels: object,
    *,
    describe: bool | None = None,
    raw: bool = False,
    batch_size: int | None = None,
    progress: bool = True,
    **template_kwargs: Any,
) -> Any:
    """Give `{label: probability}`, in the order of `labels`, or a list of them for many prompts.

    `labels` are strings, an `Enum`, a `Literal`, or a mapping from each to its description. Each
    one's weight is the chance that the model writes just that text and then ends, and the weights
    are scaled to add up to 1. `describe` and `raw` are as in `generate`.
    """
    texts = _texts_of(labels)
    check_batch_size(batch_size)
    options = take_template_options(template_kwargs)
    if template_kwargs:
        raise GuidedError(f"classify samples nothing, and takes no {next(iter(template_kwargs))}")
    prompt = listed(prompt)
    maker = Requests(target_of(model, tokenizer, {}), describe, raw, options)
    meanings = _meanings_of(labels, texts)
    words = describe_labels(meanings)
    requests, refused = [], {}
    for number, (place, each) in enumerate(list_prompts(prompt).items()):
        try:
            requests.append(maker.for_labels(number, place, each, words, any(meanings.values())))
        except GuidedError as error:
            refused[number] = error
    outcomes = outcomes_of(refused, 1)
    scorer = _Scorer(model, tokenizer, maker)
    size = min(batch_size or DEFAULT_BATCH_SIZE, max(_MOST_ROWS // len(texts), 1))
    with progress_bar(len(requests), progress and len(requests) > size) as bar:
        for batch in split(requests, size):
            for part in [batch] if scorer.can_pad(batch) else [[each] for each in batch]:
                weights = scorer.log_weights(part, list(texts.values()))
                for request, row in zip(part, weights.softmax(dim=1).tolist(), strict=True):
                    outcomes[request.number] = Outcome(dict(zip(texts, row, strict=True)))
                bar.update(len(part))
    results = gather(outcomes)
    return results[0] if is_one_prompt(prompt) else results


def _texts_of(labels: Any) -> dict[Any, str]:
    if typing.get_origin(labels) is typing.Literal:
        labels = typing.get_args(labels)
    if isinstance(labels, (str, bytes)) or not isinstance(labels, Iterable):
        raise GuidedError(f"labels must be a list, an Enum or a Literal, not {brief(labels)}")
    texts: dict[Any, str] = {}
    for label in labels:
        text = label
        if isinstance(label, enum.Enum):
            text = label.value if isinstance(label.value, str) else label.name
        if not isinstance(text, (str, int)) or text == "":
            raise GuidedError(f"a label is a string or a whole number, not {brief(label)}")
        if str(text) in texts.values() or label in texts:
            raise GuidedError(f"the label {str(text)!r} comes twice")
        texts[label] = str(text)
    if not texts:
        raise GuidedError("there are no labels")
    return texts


def _meanings_of(labels: object, texts: dict[Any, str]) -> dict[str, str]:
    """A mapping may also give each label its id, as a model's `label2id` does."""
    given = labels if isinstance(labels, Mapping) else {}
    for label, meaning in given.items():
        if not isinstance(meaning, str | int | None):
            raise GuidedError(f"the description of {label!r} is not a string: {brief(meaning)}")
    meanings = {text: given.get(label) for label, text in texts.items()}
    return {text: each if isinstance(each, str) else "" for text, each in meanings.items()}


class _Scorer:
    """Runs the prompts once, and then the labels' trie, a level at a time."""

    def __init__(self, model: Any, given: Any, maker: Requests) -> None:
        self._model, self._given, self._maker = model, given, maker
        self._tokenizer = split_processor(given)[1]
        self._ends = find_eos_token_ids(model, self._tokenizer, {})
        self._takes = inspect.signature(model.forward).parameters
        self._has_encoder = model.config.is_encoder_decoder

    def can_pad(self, batch: Sequence[Request]) -> bool:
        """Media may have positions of their own, which only the model can work out."""
        has_positions = self._has_encoder or "position_ids" in self._takes
        return has_positions and batch[0].prompt.token_ids is not None

    def _tokens(self, request: Request, text: str) -> Tokens:
        token_ids = self._maker.label_ids(request, text)
        if getattr(self._tokenizer, "unk_token_id", None) in token_ids or not token_ids:
            raise GuidedError(f"the tokenizer cannot spell the label {text!r}")
        return tuple(token_ids)

    @torch.no_grad()
    def log_weights(self, batch: Sequence[Request], texts: list[str]) -> torch.Tensor:
        """For each prompt and label."""
        labels = [[self._tokens(each, text) for text in texts] for each in batch]
        if len(set(labels[0])) < len(texts):
            raise GuidedError("the tokenizer spells two labels alike, so it cannot tell them apart")
        inputs = make_inputs(
            self._model, self._given, [each.prompt for each in batch], self._ends[0]
        )
        longest = max(len(label) for row in labels for label in row)
        length = 1 if self._has_encoder else inputs["input_ids"].shape[1]
        if (
            room := find_token_limit(self._model, length, {"max_new_tokens": longest})
        ).tokens < longest:
            raise GuidedError(f"the prompt leaves no room for a label: {room.remedy}")
        first, mask = self._prefill(inputs), inputs["attention_mask"]
        weights = torch.zeros(len(batch), len(texts), dtype=torch.float64)
        for start in range(0, len(texts), _MOST_ROWS):
            stop = start + _MOST_ROWS
            output = first if stop >= len(texts) else copy.deepcopy(first)
            weights[:, start:stop] = self._walk(output, mask, [row[start:stop] for row in labels])
        if not weights.logsumexp(dim=1).isfinite().all():
            raise GenerationError("the model's scores are NaN, or give no label a chance")
        return weights

    def _prefill(self, inputs: dict[str, Any]) -> Any:
        options: dict[str, Any] = {"logits_to_keep": 1} if "logits_to_keep" in self._takes else {}
        if self._has_encoder:
            start = self._model.generation_config.decoder_start_token_id
            options["decoder_input_ids"] = torch.full_like(inputs["input_ids"][:, :1], start)
        elif not inputs["attention_mask"].all():
            options["position_ids"] = (inputs["attention_mask"].cumsum(dim=1) - 1).clamp(min=0)
        return self._model(**inputs, **options, use_cache=True)

    def _walk(self, output: Any, mask: torch.Tensor, labels: list[list[Tokens]]) -> torch.Tensor:
        nodes: dict[tuple[int, Tokens], float] = {(n, ()): 0.0 for n in range(len(labels))}
        ended: dict[tuple[int, Tokens], float] = {}
        is_padded, depth = not mask.all(), 0
        while True:
            scores = output.logits[:, -1].float().log_softmax(dim=1)
            ends = scores[:, self._ends].logsumexp(dim=1).tolist()
            ended.update({node: nodes[node] + end for node, end in zip(nodes, ends, strict=True)})
            rows, depth = {node: row for row, node in enumerate(nodes)}, depth + 1
            children = {
                (number, label[:depth]): rows[number, label[: depth - 1]]
                for number, own in enumerate(labels)
                for label in own
                if len(label) >= depth
            }
            if not children:
                totals = [
                    [ended[number, label] for label in own] for number, own in enumerate(labels)
                ]
                return torch.tensor(totals, dtype=torch.float64)
            parents = mask.new_tensor(list(children.values()), dtype=torch.long)
            tokens = parents.new_tensor([prefix[-1] for _, prefix in children])
            steps = scores[parents.to(scores.device), tokens.to(scores.device)].tolist()
            nodes = {
                (number, prefix): nodes[number, prefix[:-1]] + step
                for (number, prefix), step in zip(children, steps, strict=True)
            }
            mask = (
                mask[parents]
                if self._has_encoder
                else torch.nn.functional.pad(mask[parents], (0, 1), value=1)
            )
            output = self._step(output, parents, tokens[:, None], mask, is_padded)

    def _step(
        self,
        last: Any,
        parents: torch.Tensor,
        tokens: torch.Tensor,
        mask: torch.Tensor,
        is_padded: bool,
    ) -> Any:
        name = next(
            (n for n in ("cache", "past_key_values", "cache_params") if last.get(n) is not None), ""
        )
        if not hasattr(cache := last.get(name), "reorder_cache"):
            raise GuidedError(f"{type(self._model).__name__} has no cache that labels can share")
        cache.reorder_cache(parents)
        inputs = {name: cache, "use_cache": True}
        if is_padded:  # Mamba would spread its one token over the whole of a mask.
            inputs["attention_mask"] = mask
        if self._has_encoder:
            encoded = (last.encoder_last_hidden_state[parents],)
            return self._model(**inputs, encoder_outputs=encoded, decoder_input_ids=tokens)
        if is_padded:
            inputs["position_ids"] = mask.sum(dim=1, keepdim=True) - 1
        return self._model(**inputs, input_ids=tokens)

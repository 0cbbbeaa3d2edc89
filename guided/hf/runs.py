"""Runs `model.generate()` once under a constraint, and keeps all that came of it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import transformers

from guided import DraftMemory, Vocabulary
from guided.chat.requests import Request
from guided.errors import GenerationError, GuidedError, InvalidOutputError
from guided.hf.drafts import drafting
from guided.hf.processor import LogitsProcessor
from guided.hf.prompts import make_inputs, split_processor
from guided.hf.sampling import RowSampler
from guided.hf.settings import TokenLimit, find_eos_token_ids, find_setting, find_token_limit


@dataclass(frozen=True)
class Job:
    """What the batches of a call share. `settings` are the caller's arguments for `generate()`."""

    model: Any
    tokenizer: Any  # or a processor
    budget: bool
    draft: bool | DraftMemory
    settings: Mapping[str, Any]
    # Is given the results so far after each token, by their numbers.
    watch: Callable[[dict[int, Any]], None] | None = None
    # By request, if each has one output. Without them, samples come from torch's own generator.
    seeds: Sequence[int] | None = None

    @property
    def copies(self) -> int:
        return find_setting("num_return_sequences", self.model, self.settings) or 1


class Output(NamedTuple):
    token_ids: list[int]  # the new ones, with any padding after an end token
    place: int  # of its request, in the batch
    number: int  # among all the outputs of the call
    is_stopped: bool  # by the caller's `stop_strings` or `stopping_criteria`
    is_at_limit: bool


@dataclass(frozen=True)
class Run:
    result: Any  # as `model.generate()` returned it
    outputs: list[Output]
    requests: Sequence[Request]
    processor: LogitsProcessor
    tokenizer: Any
    limit: TokenLimit
    has_budget: bool


class Interrupted(KeyboardInterrupt):
    """With what the rows had got to."""

    def __init__(self, run: Run) -> None:
        self.run = run


def run_model(job: Job, requests: Sequence[Request]) -> Run:
    model, budget, settings = job.model, job.budget, dict(job.settings)
    _, tokenizer = split_processor(job.tokenizer)
    eos_token_ids = find_eos_token_ids(model, tokenizer, settings)

    pad_token_id = find_setting("pad_token_id", model, settings)
    if pad_token_id is None or pad_token_id < 0:
        pad_token_id = eos_token_ids[0]
    inputs = make_inputs(model, job.tokenizer, [each.prompt for each in requests], pad_token_id)
    if twice := [name for name in inputs if settings.get(name) is not None]:
        raise GuidedError(f"{twice[0]} cannot be given with prompts that have media")
    is_penalised = find_setting("repetition_penalty", model, settings) not in (None, 1)
    if is_penalised and requests[0].prompt.token_ids is not None:
        _hide_padding(inputs["input_ids"], inputs["attention_mask"])
    # Behind an encoder, the decoder's prompt is its start token.
    prompt_length = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
    limit = find_token_limit(model, prompt_length, settings, max(r.extra_tokens for r in requests))
    constraints = [each.reader.constraint for each in requests]
    processor = LogitsProcessor(
        constraints, tokenizer, eos_token_ids, limit.tokens if budget else None
    )

    stops = _Stops(_gather_criteria(model, tokenizer, settings), processor)
    # The constraint goes last, so that none of the caller's processors can undo it.
    processors = [*(settings.get("logits_processor") or ()), processor]
    if job.seeds is not None and find_setting("do_sample", model, settings):
        rows = [(job.seeds[request.number], request.prompt.length) for request in requests]
        processors.append(RowSampler(model, settings, rows))
        settings = RowSampler.settings_left(settings)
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
    if job.watch is not None:
        settings["streamer"] = _Watcher(job.watch, requests, job.copies, processor.vocabulary)

    def read(result: Any) -> Run:
        most, outputs = limit.tokens - is_end_forced, []
        for row_number, row in enumerate(getattr(result, "sequences", result).tolist()):
            stop = stops.find_length(row)
            token_ids = row[processor.prompt_length : stop][:most]
            place, copy = divmod(row_number, job.copies)
            number = requests[place].number * job.copies + copy
            outputs.append(
                Output(token_ids, place, number, stop is not None, len(token_ids) == most)
            )
        return Run(result, outputs, requests, processor, tokenizer, limit, budget)

    try:
        with drafting(model, job.draft, processor, settings) as generator:
            result = generator.generate(**settings)
    except KeyboardInterrupt:
        # Under beams or an assistant, the latest ids are only candidates.
        if stops.latest is None or not processor.has_final_ids:
            raise
        raise Interrupted(read(stops.latest)) from None
    if not processor.was_called:
        raise GenerationError(
            "this decoding method cannot be constrained: it never called the logits processor"
        )
    return read(result)


def _hide_padding(input_ids: Any, attention_mask: Any) -> None:
    """Pad each row with its own first token, since a repetition penalty also counts padding.

    Padding is often the end token, which would then be held back in all but the longest prompt.
    """
    firsts = input_ids.gather(1, attention_mask.argmax(dim=1, keepdim=True))
    input_ids.copy_(input_ids.where(attention_mask.bool(), firsts))


class _Watcher:
    """A streamer that reads each row's result so far."""

    def __init__(
        self,
        watch: Callable[[dict[int, Any]], None],
        requests: Sequence[Request],
        copies: int,
        vocabulary: Vocabulary,
    ) -> None:
        self._watch, self._vocabulary = watch, vocabulary
        self._readers = {r.number * copies + n: r.reader for r in requests for n in range(copies)}
        self._rows: dict[int, list[int]] | None = None

    def put(self, token_ids: Any) -> None:
        if self._rows is None:  # The first are the prompts.
            self._rows = {number: [] for number in self._readers}
            return
        values = {}
        news = token_ids.reshape(len(self._readers), -1).tolist()
        for (number, row), new in zip(self._rows.items(), news, strict=True):
            row += [token for token in new if token < self._vocabulary.size]
            # A character may span tokens.
            text = self._vocabulary.decode(row).rstrip("\ufffd")
            with contextlib.suppress(InvalidOutputError):  # It is raised at the end.
                values[number] = self._readers[number].read_start(text)
        self._watch(values)

    def end(self) -> None:
        """The last result comes from the run."""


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
        self.latest: Any = None

    def __call__(self, input_ids: Any, scores: Any, **options: Any) -> Any:
        self._processor.prefetch(input_ids)
        self.latest = input_ids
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

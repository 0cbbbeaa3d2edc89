"""Runs `model.generate()` once under a constraint, and keeps all that came of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import transformers

import guided
from guided.chat.requests import Request
from guided.decoding.logprobs import logprobs_of
from guided.decoding.outputs import Output, TokenLimit
from guided.decoding.sampling import Sampler
from guided.errors import GenerationError, GuidedError
from guided.hf import calls
from guided.hf.processor import LogitsProcessor
from guided.hf.prompts import make_inputs, split_processor
from guided.hf.rows import Batch
from guided.hf.sampling import Samplers, StopsInOutput
from guided.hf.settings import find_eos_token_ids, find_setting
from guided.jobs.engine import Call, News

# The requests for the outputs of one prompt.
Row = Sequence[Request]
# With one of these, the ids of a step may be a draft.
_DRAFTING = ("assistant_model", "prompt_lookup_num_tokens", "assistant_early_exit", "use_mtp")


class Run:
    """`settings` are for `generate()`, and `find_limit` takes the length of the padded prompts."""

    def __init__(
        self,
        model: Any,
        given: Any,
        rows: Sequence[Row],
        settings: Mapping[str, Any],
        call: Call,
        find_limit: Callable[[int], TokenLimit],
    ) -> None:
        self._model, self._call, self._copies = model, call, len(rows[0])
        self._requests = [request for row in rows for request in row]
        _, tokenizer = split_processor(given)
        ends = find_eos_token_ids(model, tokenizer, settings)
        pad = find_setting("pad_token_id", model, settings)
        pad = ends[0] if pad is None or pad < 0 else pad
        inputs = _padded_inputs(model, given, rows, settings, pad)
        # Behind an encoder, the decoder's prompt is its start token.
        length = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        self.limit = find_limit(length)
        budget = self.limit.tokens if call.settings.budget else None
        # A generation config may force an end at the limit, and pass a cut output off as whole.
        forced_end = settings.get("forced_eos_token_id")
        self._is_end_forced = forced_end is not None and not budget

        constraints = [row[0].reader.constraint for row in rows]
        self._processor = processor = _Processor(constraints, tokenizer, ends, budget)
        processor.call = _describe(model, settings, self.limit.tokens, ends, pad)
        self._stops = _Stops(self._gather_criteria(tokenizer, settings), processor)
        # The constraint goes last, so that none of the caller's processors can undo it.
        processors = [*(settings.get("logits_processor") or ()), processor]
        self._settings = {
            **{name: value for name, value in settings.items() if name != "max_length"},
            **inputs,
            "logits_processor": transformers.LogitsProcessorList(processors),
            "stopping_criteria": transformers.StoppingCriteriaList([self._stops]),
            "stop_strings": None,
            "eos_token_id": ends,
            "forced_eos_token_id": forced_end,
            "pad_token_id": pad,
            "max_new_tokens": self.limit.tokens,
            "num_return_sequences": self._copies,
        }
        if processor.call is not None:
            self._settings["num_beams"] = processor.call.beams
        if "assistant_tokenizer" in settings:
            self._settings["tokenizer"] = tokenizer
        if call.has_logprobs:
            self._settings.update(output_logits=True, return_dict_in_generate=True)

    def add_samplers(self) -> None:
        """Pick each row's tokens with a sampler of its own. `generate()` then takes the best."""
        # Nothing else would notice that the scores of a free row are NaN.
        is_any_free = any(request.reader.constraint is None for request in self._requests)
        own = [self._call.sampler(request) for request in self._requests]
        is_plain = all(type(each) is Sampler and each.sampling.takes_the_best for each in own)
        if is_plain and not is_any_free:
            return
        processor, stops = self._processor, self._stops  # A cycle would keep the inputs alive.
        samplers = Samplers(
            own,
            [prompt for prompt in self._unpadded_prompts() for _ in range(self._copies)],
            processor.vocabulary,
            lambda: processor.batch,
            lambda ids: stops.find_length(ids) is not None,
        )
        self._settings["logits_processor"].append(samplers)

    def finish(self, watch: Callable[[News], None] | None = None) -> News:
        """`watch` is given the outputs so far after each token."""
        if watch is not None:
            self._settings["streamer"] = _Watcher(watch, self._new_outputs())
        result = self._model.generate(**self._settings)
        return self._read(result)

    def salvage(self) -> News:
        """The outputs that had ended when it was interrupted."""
        # Under beams or an assistant, the latest ids are only candidates.
        if (
            self._stops.latest is None
            or not self._processor.has_final_ids
            or self._call.has_logprobs
        ):
            return []
        return [each for each in self._read(self._stops.latest) if each[1].read().has_ended]

    def _gather_criteria(self, tokenizer: Any, settings: Mapping[str, Any]) -> list[Any]:
        criteria, processor = list(settings.get("stopping_criteria") or ()), self._processor
        if stops := self._call.settings.stop:
            criteria += [StopsInOutput(stops, processor.vocabulary, lambda: processor.batch)]
        elif strings := find_setting("stop_strings", self._model, settings):
            criteria += [transformers.StopStringCriteria(tokenizer, strings)]
        return criteria

    def _unpadded_prompts(self) -> list[list[int]]:
        """Those of the decoder, which has none behind an encoder."""
        if self._model.config.is_encoder_decoder:
            return [[] for _ in self._requests[:: self._copies]]
        ids, mask = self._settings["input_ids"], self._settings.get("attention_mask")
        return [
            (row if mask is None else row[mask[n].bool()]).tolist() for n, row in enumerate(ids)
        ]

    def _new_outputs(self) -> News:
        vocabulary, indexes = self._processor.vocabulary, self._processor.indexes
        return [
            (request, Output(vocabulary, indexes[number // self._copies], self.limit))
            for number, request in enumerate(self._requests)
        ]

    def _read(self, result: Any) -> News:
        news, processor = self._new_outputs(), self._processor
        prompt_length = processor.batch.prompt_length
        most = self.limit.tokens - self._is_end_forced
        for number, row in enumerate(getattr(result, "sequences", result).tolist()):
            output, stop = news[number][1], self._stops.find_length(row)
            output.token_ids = row[prompt_length:stop][:most]
            output.is_done, output.is_stopped = True, stop is not None
            if self._requests[number].prompt.token_ids is None:
                output.prompt_length = prompt_length
            output.is_at_limit = len(output.token_ids) == most
            # A replay, since the processor also saw beams and drafts that were dropped.
            is_replayed = processor.was_pressed or self._call.has_logprobs
            if is_replayed and (matcher := processor.new_matcher(number // self._copies)):
                _replay(output, matcher, result if self._call.has_logprobs else None, number)
        return news


class _Processor(LogitsProcessor):
    """For one run. It reads the stack only if it is not told its `call`."""

    call: calls.Call | None = None

    @property
    def batch(self) -> Batch:
        if self._batch is None:
            raise GenerationError(
                "this decoding method cannot be constrained: it never called the logits processor"
            )
        return self._batch

    @property
    def indexes(self) -> Sequence[guided.Index | None]:
        return self._indexes.fit(self.vocabulary.size)

    @property
    def has_final_ids(self) -> bool:
        return self._batch is not None and self._call.has_final_ids

    def _find_call(self) -> calls.Call:
        return self.call or calls.find_call()


def _describe(
    model: Any, settings: Mapping[str, Any], limit: int, ends: list[int], pad: int
) -> calls.Call | None:
    """None if the settings do not tell all: under drafts, or a `generate` that may change them."""
    is_stock = getattr(model.generate, "__func__", None) is transformers.GenerationMixin.generate
    asked = (find_setting(name, model, settings) for name in (*_DRAFTING, "custom_generate"))
    if not is_stock or any(each is not None and each is not False for each in asked):
        return None
    beams = find_setting("num_beams", model, settings) or 1
    return calls.Call(
        is_generate=True, beams=beams, max_new_tokens=limit, eos_token_id=ends, pad_token_id=pad
    )


def _replay(output: Output, matcher: guided.Matcher, result: Any, own_row: int) -> None:
    """Find where the budget first changed a mask, and with `result` the logprobs."""
    output.logprobs = records = []
    beams = getattr(result, "beam_indices", None)
    for number, token in enumerate(output.token_ids):
        if matcher.is_finished or not matcher.count_allowed([token]):
            break
        if output.pressed_at is None and matcher.is_pressed:
            output.pressed_at = number
        if result is not None:
            row = own_row if beams is None else int(beams[own_row, number])
            logits = result.logits[number][row].float().cpu().numpy()
            bitmask = guided.allocate_bitmask(1, max(len(logits), output.vocabulary.size))
            matcher.fill_bitmask(bitmask)
            guided.apply_bitmask((masked := logits.copy())[None], bitmask)
            records.append(logprobs_of(token, logits, masked))
        matcher.advance(token)


def _padded_inputs(
    model: Any, given: Any, rows: Sequence[Row], settings: Mapping[str, Any], pad: int
) -> dict[str, Any]:
    inputs = make_inputs(model, given, [row[0].prompt for row in rows], pad)
    if twice := [name for name in inputs if settings.get(name) is not None]:
        raise GuidedError(f"{twice[0]} cannot be given with prompts that have media")
    # A repetition penalty also counts padding. That is often the end token, which would be held
    # back in all but the longest prompt. So each row is padded with its own first token.
    has_penalty = find_setting("repetition_penalty", model, settings) not in (None, 1)
    if has_penalty and rows[0][0].prompt.token_ids is not None:
        ids, mask = inputs["input_ids"], inputs["attention_mask"]
        inputs["input_ids"] = ids.where(mask.bool(), ids.gather(1, mask.argmax(1, keepdim=True)))
    return inputs


class _Watcher:
    """A streamer that adds each row's tokens to its output."""

    def __init__(self, watch: Callable[[News], None], news: News) -> None:
        self._watch, self._news, self._has_begun = watch, news, False

    def put(self, token_ids: Any) -> None:
        if self._has_begun:  # The first are the prompts.
            rows = token_ids.reshape(len(self._news), -1).tolist()
            for (_, output), row in zip(self._news, rows, strict=True):
                ends, written = output.vocabulary.eos_token_ids, output.token_ids
                if not (written and written[-1] in ends):  # What follows an end is padding.
                    written += [token for token in row if token < output.vocabulary.size]
            self._watch(self._news)
        self._has_begun = True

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

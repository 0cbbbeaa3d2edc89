"""Runs requests in batches of similar length, so that one that fails loses none of the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from tqdm.auto import tqdm

from guided.chat.requests import Request
from guided.errors import GenerationError, GuidedError
from guided.hf.outputs import Outcome, read_outcome
from guided.hf.runs import Interrupted, Job, Run, run_model
from guided.pretrained import first_line

DEFAULT_BATCH_SIZE = 16
_SECONDS_BEFORE_A_BAR = 2
# Besides any tensor, these tell the rows by their places in one batch.
_BY_ROW = ("prefix_allowed_tokens_fn", "streamer", "past_key_values", "cache", "encoder_outputs")
# These may, so by default they keep the prompts together too.
_CALLERS_CODE = ("logits_processor", "stopping_criteria")

Report = Callable[[int, Outcome], object]


def check_batch_size(batch_size: object) -> None:
    if batch_size is not None and (type(batch_size) is not int or batch_size < 1):
        raise GuidedError(f"batch_size must be a whole number from 1, not {batch_size!r:.60}")


def progress_bar(total: int, is_wanted: bool) -> Any:
    return tqdm(total=total, unit="prompt", delay=_SECONDS_BEFORE_A_BAR, disable=not is_wanted)


def run_in_batches(
    job: Job, requests: Sequence[Request], batch_size: int | None, report: Report, bar: Any = None
) -> None:
    """`report` gets each output's number and outcome, as soon as its batch is done."""
    given = {name: value for name, value in job.settings.items() if value is not None}
    tied = [
        name
        for name, value in given.items()
        if name in _BY_ROW or (isinstance(value, torch.Tensor) and value.ndim > 1)
    ]
    if tied and batch_size is not None and batch_size < len(requests):
        raise GuidedError(f"{tied[0]} belongs to one batch, so it cannot go with batch_size")
    if "streamer" in given and any(request.sequel for request in requests):
        raise GuidedError(
            "this model reasons in two passes, which would end a streamer: use stream"
        )
    if tied or (batch_size is None and given.keys() & _CALLERS_CODE):
        return _run(job, requests, report) if requests else None
    for batch in split(requests, batch_size or DEFAULT_BATCH_SIZE):
        _attempt(job, batch, report)
        if bar is not None:
            bar.update(len(batch))


def split(requests: Sequence[Request], size: int) -> list[list[Request]]:
    """The longest come first, so that a lack of memory shows at once."""
    groups: dict[object, list[Request]] = {}
    for request in requests:
        groups.setdefault(request.prompt.kind, []).append(request)
    batches = []
    for group in groups.values():
        if len(group) > size:
            group.sort(key=lambda request: -request.prompt.length)
        batches += [group[first : first + size] for first in range(0, len(group), size)]
    return batches


def _attempt(job: Job, batch: Sequence[Request], report: Report) -> None:
    """A batch that fails as a whole is halved, until the request at fault stands alone."""
    failure = _try(job, batch, report)
    if failure is not None and len(batch) > 1:
        _attempt(job, batch[: len(batch) // 2], report)
        _attempt(job, batch[len(batch) // 2 :], report)
    elif failure is not None:
        for copy in range(job.copies):
            report(batch[0].number * job.copies + copy, Outcome(error=failure))


def _try(job: Job, batch: Sequence[Request], report: Report) -> GuidedError | None:
    try:
        run = _run_or_salvage(job, batch, report)
    except GuidedError as error:
        return error.with_traceback(None)  # Its frames would keep the batch's tensors alive.
    except torch.cuda.OutOfMemoryError as error:
        return GenerationError(f"the model ran out of memory: {first_line(error)}")
    cramped = _find_cramped(run)
    _finish(job, replace(run, outputs=[o for o in run.outputs if o.place not in cramped]), report)
    if cramped:
        _attempt(job, [batch[place] for place in sorted(cramped)], report)
    return None


def _find_cramped(run: Run) -> set[int]:
    """The places of the requests that lost room to a longer prompt's padding."""
    longest = max(request.prompt.length for request in run.requests)
    return {
        output.place
        for output in run.outputs
        if run.limit.is_full and run.requests[output.place].prompt.length < longest
        if output.is_at_limit or run.processor.was_pressed
        if (outcome := read_outcome(run, output)).error or outcome.press
    }


def _run(job: Job, batch: Sequence[Request], report: Report) -> None:
    _finish(job, _run_or_salvage(job, batch, report), report)


def _run_or_salvage(job: Job, batch: Sequence[Request], report: Report) -> Run:
    try:
        return run_model(job, batch)
    except Interrupted as stop:
        for output in stop.run.outputs:
            outcome = read_outcome(stop.run, output)
            if outcome.error is None and stop.run.requests[output.place].sequel is None:
                report(output.number, outcome)
        raise KeyboardInterrupt from None


def _finish(job: Job, run: Run, report: Report) -> None:
    sequels, firsts = [], {}
    for output in run.outputs:
        outcome, sequel = read_outcome(run, output), run.requests[output.place].sequel
        if sequel is None or outcome.error is not None:
            report(output.number, outcome)
            continue
        firsts[output.number] = outcome
        try:
            sequels.append(replace(sequel(outcome.value), number=output.number))
        except GuidedError as error:
            report(output.number, Outcome(error=error))

    def report_answer(number: int, outcome: Outcome) -> None:
        first = firsts[number]
        report(number, outcome._replace(press=first.press or outcome.press))

    single = replace(job, settings={**job.settings, "num_return_sequences": 1})
    for batch in split(sequels, len(run.requests) * job.copies):
        _attempt(single, batch, report_answer)

"""Turns outputs into a call's results, or says why it cannot."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from guided.chat.readers import Reader
from guided.composition.rest import accepts
from guided.decoding.outputs import LOOP_REMEDY, Output, Reading, TokenLimit, cut_off
from guided.errors import (
    BudgetWarning,
    GuidedError,
    IncompleteOutputError,
    InvalidOutputError,
    brief,
)
from guided.jobs.settings import Settings


class Press(NamedTuple):
    """A budget first changed a mask after `length` tokens."""

    length: int
    limit: TokenLimit
    is_repeating: bool


class Outcome(NamedTuple):
    value: Any = None
    error: GuidedError | None = None
    press: Press | None = None


def read_text(output: Output, reader: Reader, settings: Settings) -> Reading:
    """It has ended if its text is a whole result."""
    reading, constraint = output.read(), reader.constraint
    if output.is_stopped and settings.stop:
        text = before_stop(reading.text, settings.stop)
        has_ended = constraint is None or accepts(constraint, text)
        return reading._replace(text=text, has_ended=has_ended or reader.is_over(text))
    # Free text may end where the caller says. So it may at a budget, which then warns.
    may_stop = output.is_stopped or (settings.budget and output.is_at_limit)
    is_whole = (
        (constraint is None and may_stop) or reading.has_ended or reader.is_over(reading.text)
    )
    return reading._replace(has_ended=is_whole)


def before_stop(text: str, stops: tuple[str, ...]) -> str:
    """The stop string that is complete first counts."""
    spans = [(start + len(stop), start) for stop in stops if (start := text.find(stop)) >= 0]
    return text[: min(spans)[1]] if spans else text


def read_outcome(output: Output, reader: Reader, settings: Settings) -> Outcome:
    if isinstance(output.error, GuidedError):
        return Outcome(error=output.error)
    if output.error is not None:
        raise output.error
    reading = read_text(output, reader, settings)
    if not reading.has_ended:
        reading = reading._replace(text=reader.own_text(reading.text))
        return Outcome(error=_incomplete(output, reading, settings.stop))
    try:
        value = reader.read(reading.text)
    except InvalidOutputError as error:
        return Outcome(error=error)
    length = output.pressed_at
    if output.index is None and _is_cut_off(output, reading):
        length = reading.length
    if length is None:
        return Outcome(value)
    return Outcome(value, press=Press(length, output.limit, bool(output.read(length).loop)))


def _is_cut_off(output: Output, reading: Reading) -> bool:
    return output.is_at_limit and reading.length == len(output.token_ids) and not output.is_stopped


def _incomplete(output: Output, reading: Reading, stops: tuple[str, ...]) -> IncompleteOutputError:
    if _is_cut_off(output, reading):
        return cut_off(reading, output.limit.tokens, output.limit.remedy)
    cause = "a stop string or a stopping criterion ended it"
    if stops:
        cause = f"a stop string came before it was whole, so take it out of {brief(list(stops))}"
    if not output.is_stopped:
        cause = "a stopping criterion ended it, or beam search found too few valid outputs"
    error = IncompleteOutputError(
        f"the output stopped unfinished after {reading.length} tokens: {cause}"
    )
    error.partial_text, error.token_limit = reading.text, None
    return error


def gather(outcomes: Mapping[int, Outcome], return_exceptions: bool, stacklevel: int) -> list[Any]:
    """The results in order. Raises the first error, or warns of a budget."""
    ordered = dict(sorted(outcomes.items()))
    errors = {number: each.error for number, each in ordered.items() if each.error is not None}
    if errors and not return_exceptions:
        raise _first_error(errors, [each.value for each in ordered.values()])
    outputs = [errors.get(number, each.value) for number, each in ordered.items()]
    if presses := {number: each.press for number, each in ordered.items() if each.press}:
        warnings.warn(_make_warning(presses, outputs), stacklevel=stacklevel + 1)
    return outputs


def _first_error(errors: dict[int, GuidedError], outputs: list[Any]) -> GuidedError:
    number, first = next(iter(errors.items()))
    if len(outputs) > 1:
        text = str(first)
        rest = text.removeprefix("the output") if text.startswith("the output ") else f": {text}"
        good = len(outputs) - len(errors)
        kept = f" ({good} of {len(outputs)} succeeded, and are in this error's .outputs)"
        first.args = (f"output {number}{rest}{kept if good else ''}",)
    vars(first).update(outputs=outputs, errors=errors)
    if isinstance(first, IncompleteOutputError):
        first.partial_texts = {
            number: error.partial_text
            for number, error in errors.items()
            if isinstance(error, IncompleteOutputError)
        }
    return first


def _make_warning(presses: dict[int, Press], outputs: list[Any]) -> BudgetWarning:
    number, (length, limit, is_repeating) = next(iter(presses.items()))
    subject = "the output" if len(outputs) == 1 else f"output {number}"
    others = f" (and {len(presses) - 1} more)" if len(presses) > 1 else ""
    warning = BudgetWarning(
        f"the limit of {limit.tokens} tokens narrowed the choices for {subject} from token "
        f"{length + 1}{others}: it is valid, but may not be what the model would have said. "
        + (
            f"It was repeating: {LOOP_REMEDY}"
            if is_repeating
            else f"To give it room: {limit.remedy}"
        )
    )
    warning.token_limit, warning.is_repeating = limit.tokens, is_repeating
    warning.pressed_at = {number: press.length for number, press in presses.items()}
    warning.outputs = outputs
    return warning

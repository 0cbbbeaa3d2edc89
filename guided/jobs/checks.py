"""Runs a caller's `check` on a result, and puts a refusal into words for the model."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Sized
from typing import Any

import numpy as np

from guided.errors import GuidedError, InvalidOutputError, brief

Check = Callable[[Any], object]

# These tell of a fault in the check or in its surroundings, which no other output would cure.
_FAULTS = (
    *(AttributeError, ImportError, MemoryError, NameError, NotImplementedError, OSError),
    *(TypeError, GuidedError),
)
_MOST_CHARACTERS = 500
_NO_REASON = "it is wrong"
_CONTRACT = "return None or True to accept a result, and False or a message to refuse it"


def require_plain(check: Check) -> None:
    """The body of such a function would never run, so every result would pass."""
    kinds = inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isgeneratorfunction
    if any(is_kind(check) for is_kind in kinds):
        raise _not_plain()


def _not_plain() -> GuidedError:
    return GuidedError(
        "check must be a plain function, not an async one or a generator. agenerate runs it in a "
        "worker thread, so it may block"
    )


def refusal_of(check: Check, result: object, text: str) -> InvalidOutputError | None:
    try:
        verdict = check(result)
    except Exception as raised:
        if isinstance(raised, _FAULTS) and not isinstance(raised, InvalidOutputError):
            raise
        verdict = raised
    if (reason := _reason_in(verdict)) is None:
        return None
    error = InvalidOutputError(f"the output was refused by check: {reason}")
    error.text, error.reason = text, reason
    error.__cause__ = verdict if isinstance(verdict, Exception) else None
    return error


def _reason_in(verdict: object) -> str | None:
    if isinstance(verdict, Exception):
        return _words_of(verdict)
    if isinstance(verdict, str):
        return _short(verdict) if verdict else None
    if isinstance(verdict, bool | np.bool_):
        return None if verdict else _NO_REASON
    if inspect.isawaitable(verdict) or inspect.isgenerator(verdict) or inspect.isasyncgen(verdict):
        if inspect.iscoroutine(verdict):
            verdict.close()
        raise _not_plain()
    if _is_unclear(verdict):
        raise GuidedError(f"check returned {brief(verdict)}: {_CONTRACT}")
    return None


def _is_unclear(verdict: object) -> bool:
    """A failed match would be None and pass. `[]` may be "no faults", or a test that failed."""
    if isinstance(verdict, list | tuple | set):
        has_verdict = any(isinstance(each, bool | np.bool_ | Exception) for each in verdict)
        return has_verdict or all(isinstance(each, str) for each in verdict)
    if "bool" in str(getattr(verdict, "dtype", "")):  # An array's or a tensor's comparison
        return True
    if isinstance(verdict, Sized) and getattr(verdict, "ndim", None) != 0:
        return len(verdict) == 0
    return isinstance(verdict, re.Match) or not (verdict is None or verdict)


def reason_of(error: InvalidOutputError) -> str:
    """For the refusal of a check or of a reader."""
    cause = error.__cause__
    return error.reason or _words_of(cause if isinstance(cause, Exception) else error)


def refused_value(error: InvalidOutputError, text: str) -> tuple[int, int] | None:
    """Where a text has the first string or number that Pydantic refused, if that can be told."""
    for details in _details_of(error.__cause__):
        if details["loc"] and isinstance(value := details["input"], str | int | float):
            spellings = {re.escape(json.dumps(value, ensure_ascii=each)) for each in (True, False)}
            key = details["loc"][-1]
            lead = re.escape(json.dumps(key)) + r"\s*:" if isinstance(key, str) else r"[\[,]"
            found = [*re.finditer(rf"{lead}\s*({'|'.join(spellings)})(?![\d.])", text)]
            if len(found) == 1:
                return found[0].span(1)
    return None


def _details_of(error: Any) -> list[dict[str, Any]]:
    is_pydantics = type(error).__module__.startswith("pydantic") and hasattr(error, "errors")
    return list(error.errors()) if is_pydantics else []


def _words_of(error: Exception) -> str:
    if details := _details_of(error):
        return _short("; ".join(map(_fault_in, details)))
    words = str(error).strip()
    # A `KeyError` has only the key.
    is_bare = not words or isinstance(error, KeyError)
    return _short(f"{type(error).__name__}: {words}".removesuffix(": ") if is_bare else words)


def _fault_in(details: dict[str, Any]) -> str:
    """One of Pydantic's, without its link and its codes."""
    place = ".".join(map(str, details["loc"]))
    words = re.sub(r"^(Value error|Assertion failed), ", "", details["msg"]) or _NO_REASON
    return f"{place}: {words}" if place else words


def _short(words: str) -> str:
    words = words.strip()
    if len(words) > _MOST_CHARACTERS:  # A traceback has its cause last.
        half = _MOST_CHARACTERS // 2
        words = f"{words[:half]} ... {words[-half:]}"
    return words.encode(errors="replace").decode() or _NO_REASON

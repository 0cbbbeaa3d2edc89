"""What a tool returned, as the text that a model is given."""

from __future__ import annotations

import inspect
import json
from collections.abc import AsyncIterable, Iterable
from typing import Any

from guided.errors import GuidedError, brief

# Of NumPy's and torch's arrays, and of Polars's and Arrow's tables. Their `str` leaves rows out.
_TO_LIST = ("tolist", "to_dicts", "to_pylist")


def result_text(value: object) -> str:
    """A string as it is, and anything else as JSON."""
    if type(value) is str:
        return value
    try:
        data = as_data(value)
        return data if isinstance(value, str) else json.dumps(data, ensure_ascii=False)
    except (RecursionError, TypeError, ValueError) as error:
        raise GuidedError(f"the tool's result cannot be written as JSON: {error}") from error


def as_data(value: object) -> Any:
    """Of the types that JSON has."""
    try:
        from pydantic_core import to_jsonable_python
    except ImportError:
        raise GuidedError("a result that is no string needs pydantic 2: install it") from None
    return to_jsonable_python(_without_gaps(value), fallback=_unknown)


def _without_gaps(value: object) -> object:
    """pandas's missing time passes for a `datetime`, and is none."""
    if type(value) is dict:
        return {key: _without_gaps(each) for key, each in value.items()}
    if type(value) is list:
        return list(map(_without_gaps, value))
    return None if type(value).__name__ == "NaTType" else value


def _unknown(value: Any) -> object:
    """For what Pydantic does not know."""
    if inspect.isawaitable(value) or isinstance(value, AsyncIterable):
        raise GuidedError(f"the tool's result holds a {type(value).__name__}: await it first")
    if hasattr(value, "reset_index"):
        return _table(value)
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):  # `tolist` gives ticks.
        value = value.astype(str)
    if method := next((name for name in _TO_LIST if hasattr(value, name)), None):
        return getattr(value, method)()
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    if isinstance(value, Iterable) and type(value).__str__ is object.__str__:
        return dict(value) if hasattr(value, "keys") else list(value)
    if " at 0x" in (text := str(value)):
        raise GuidedError(f"the tool's result holds {brief(value)}, which has no data to show")
    return text


def _table(table: Any) -> object:
    """A frame or a series of pandas. An index that does more than number the rows is data too."""
    is_numbered = table.index.names == [None] and list(table.index) == list(range(len(table)))
    table = table if is_numbered else table.reset_index(allow_duplicates=True)
    if table.ndim > 1 and not table.columns.is_unique:
        raise GuidedError("the tool's result is a table with two columns of one name: rename one")
    table = table.astype(object).where(table.notna(), None)
    return table.tolist() if table.ndim == 1 else table.to_dict(orient="records")

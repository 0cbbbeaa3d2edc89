"""Finds the parts of vLLM that guided replaces, and says where they are not as expected."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from guided.errors import GuidedError
from guided.vllm.log import PREFIX, describe

MISFIT = "guided does not fit this vLLM (it is tested with 0.36)"

Function = Callable[..., Any]


def find(path: str) -> Any:
    """`path` is "module:name", and the name may have dots."""
    module, _, names = path.partition(":")
    try:
        return functools.reduce(getattr, names.split("."), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise misfit(f"{path} is missing ({error})") from None


def replace(path: str, value: object) -> None:
    module, _, names = path.partition(":")
    owner, _, name = names.rpartition(".")
    setattr(find(f"{module}:{owner}") if owner else importlib.import_module(module), name, value)


def check_signatures(signatures: dict[str, str]) -> None:
    """Each function has those parameters. A final "..." stands for any more."""
    for path, expected in signatures.items():
        found = " ".join(inspect.signature(find(path)).parameters)
        is_open = expected.endswith("...")
        if not (f"{found} ".startswith(expected[:-3]) if is_open else found == expected):
            raise misfit(f"{path} takes ({found}), not ({expected})")


def check_subclass(subclass: type) -> None:
    """It has all that vLLM's class requires, and overrides nothing that vLLM has dropped."""
    (base,) = subclass.__bases__
    if missing := sorted(getattr(subclass, "__abstractmethods__", ())):
        raise misfit(f"{base.__name__} also needs {', '.join(missing)}")
    if dropped := [name for name in vars(subclass) if name[0] != "_" and not hasattr(base, name)]:
        raise misfit(f"{base.__name__} no longer has {', '.join(dropped)}")


def misfit(reason: str) -> GuidedError:
    return GuidedError(f"{MISFIT}: {reason}")


def refusal(cause: Exception | str) -> Exception:
    """What vLLM answers with HTTP 400."""
    message = PREFIX + cause if isinstance(cause, str) else describe(cause)
    error: Exception = find("vllm.exceptions:VLLMValidationError")(message)
    return error

"""Finds the parts of vLLM that guided replaces, and says where they are not as expected."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

from guided.errors import GuidedError

TESTED = "0.36"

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


def check_fit(signatures: dict[str, list[str]], uses: dict[str, list[str]]) -> None:
    """Each function has one of some lists of parameters. A final "..." stands for any more.

    The module of each path in `uses` has those texts, or a replacement would never be called.
    """
    for path, expected in signatures.items():
        found = " ".join(inspect.signature(find(path)).parameters)
        if not any(
            f"{found} ".startswith(each[:-3]) if each.endswith("...") else found == each
            for each in expected
        ):
            raise misfit(f"{path} takes ({found}), not ({expected[0]})")
    for path, texts in uses.items():
        source = inspect.getsource(inspect.getmodule(find(path)))  # type: ignore[arg-type]
        if missing := [text for text in texts if text not in source]:
            raise misfit(f"{path} no longer has {missing[0]!r}")


def engine_reports_causes() -> bool:
    """Whether the engine can tell a client why its request has failed, as from vLLM 0.35."""
    return "error" in find("vllm.v1.engine:EngineCoreOutput").__struct_fields__


def misfit(reason: str) -> GuidedError:
    return GuidedError(f"guided does not fit this vLLM (it fits {TESTED}): {reason}")

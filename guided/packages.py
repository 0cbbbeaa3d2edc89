"""The packages that integrations need, and what those count on in them."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import reduce
from importlib import util

from guided.errors import GuidedError


class MissingPackageError(GuidedError, ImportError):
    """An integration's engine is not installed."""


def require(subject: str, extra: str, *packages: str) -> None:
    for package in packages:
        if package not in sys.modules and util.find_spec(package) is None:
            raise MissingPackageError(
                f"{subject} needs {package}: pip install 'guided-decoding[{extra}]'"
            )


def differences(needs: Mapping[str, str]) -> Iterator[str]:
    """`needs` has, for each `module:name`, the parameters that it must take."""
    for path, parameters in needs.items():
        module, _, name = path.partition(":")
        try:
            found = reduce(getattr, name.split("."), importlib.import_module(module))
        except (AttributeError, ModuleNotFoundError) as error:
            yield f"{module}.{name} is missing ({error})"
            continue
        for parameter in parameters.split():
            if parameter not in inspect.signature(found).parameters:  # type: ignore[arg-type]
                yield f"{module}.{name} takes no {parameter}"

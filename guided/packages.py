"""The packages that integrations need, and what those count on in them."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from functools import reduce
from importlib import metadata, util
from pathlib import Path

from guided.errors import GuidedError


class MissingPackageError(GuidedError, ImportError):
    """An integration's engine is not installed."""


def require(subject: str, extra: str, *packages: str) -> None:
    for package in packages:
        if package not in sys.modules and util.find_spec(package) is None:
            raise MissingPackageError(f"{subject} needs {package}: {install_line(extra)}")


def installed() -> metadata.Distribution | None:
    """None if guided runs from a clone that pip does not know, whatever a build has left there."""
    found = metadata.distributions(name="guided-decoding")  # `guided` is another project
    return next((each for each in found if each.read_text("METADATA")), None)


def install_line(extra: str) -> str:
    """guided is not on PyPI, so pip knows its name only where it is installed."""
    if installed():
        return f'pip install "guided-decoding[{extra}]"'
    return f'pip install -e "{Path(__file__).parents[1]}[{extra}]"'


def floor(package: str) -> str:
    """The oldest release of a package that guided takes, or nothing."""
    requirements = getattr(installed(), "requires", None) or ()
    found = (re.match(rf"{re.escape(package)}>=([\d.]+)", each) for each in requirements)
    return next((each[1] for each in found if each), "")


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

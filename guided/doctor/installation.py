"""What is installed: packages, hardware, tools and the kernel cache."""

from __future__ import annotations

import importlib
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from guided.doctor.findings import ABSENT, Finding
from guided.errors import GuidedError
from guided.kernels.candidates import read_choice
from guided.kernels.cuda import cache
from guided.kernels.kernel import describe_error, read_time_limit
from guided.kernels.probe import probe_toolchain
from guided.packages import floor, install_line, installed
from guided.vllm import plugin
from guided.vllm.device import has_device

_SETTINGS = (
    "GUIDED_KERNEL",
    "GUIDED_CACHE_DIR",
    "GUIDED_BUILD_TIMEOUT",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "NVCC_CCBIN",
    "CC",
    "CXX",
    "TRITON_INTERPRET",
    "TRITON_CACHE_DIR",
)
_PIP_NAMES = {"yaml": "pyyaml", "llama_cpp": "llama-cpp-python", "mlx_lm": "mlx-lm"}


def reinstall(package: str) -> str:
    return f"pip install --force-reinstall {_PIP_NAMES.get(package, package)}"


def check_guided() -> Finding:
    version = getattr(installed(), "version", "from source")
    python = f"Python {platform.python_version()} ({sys.executable})"
    return Finding("ok", f"{version}, with NumPy {np.__version__} and {python}")


def check_cpu() -> Finding:
    return Finding("ok", f"{os.cpu_count()} cores, {platform.platform()}")


def check_package(name: str, adapter: str | None = None, extra: str | None = None) -> Finding:
    """Import a package, and then the module of guided that uses it."""
    try:
        version = getattr(importlib.import_module(name), "__version__", "of unknown version")
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            fix = install_line(extra) if extra else f"pip install {name}"
            return Finding("unavailable", ABSENT, fix)
        return Finding("unavailable", f"fails to import: {describe_error(error)}", reinstall(name))
    least = floor(package := _PIP_NAMES.get(name, name))
    if [] < _numbers(version) < _numbers(least):
        detail = f"{version} is older than {least}, which guided needs"
        return Finding("warning", detail, f'pip install "{package}>={least}"')
    if adapter is not None:
        try:
            importlib.import_module(adapter)
        except (Exception, SystemExit) as error:
            detail = f"{version} imports, but {adapter} does not: {describe_error(error)}"
            return Finding("unavailable", detail)
    return Finding("ok", str(version))


def _numbers(version: object) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", str(version))]


def check_vllm() -> Finding:
    """Whether the installed vLLM passes the checks that a server makes as it starts."""
    found = check_package("vllm")
    if found.state != "ok":
        return found
    checks: dict[str, Callable[[], object]] = {
        "logits processor": partial(importlib.import_module, "guided.vllm.processor"),
        "backend": _check_backend,
        "drafts": _check_drafts,
    }
    problems = {}
    for part, check in checks.items():
        try:
            check()
        except (Exception, SystemExit) as error:
            problems[part] = str(error) if isinstance(error, GuidedError) else describe_error(error)
    if problems:
        causes = "; ".join(f"no {part}: {cause}" for part, cause in problems.items())
        has_no_route = problems.keys() >= {"logits processor", "backend"}
        return Finding("unavailable" if has_no_route else "warning", f"{found.detail}: {causes}")
    detail = f"{found.detail}: the logits processor, the backend and drafts all fit"
    if not has_device():
        return Finding("warning", f"{detail}, but vLLM finds no device to serve on")
    return Finding("ok", detail)


def _check_backend() -> None:
    importlib.import_module("guided.vllm.patch").check()
    plugin.require_registration()


def _check_drafts() -> None:
    for name in ("speculation", "speculator"):
        importlib.import_module(f"guided.vllm.{name}")


def check_gpu() -> Finding:
    if (torch := sys.modules.get("torch")) is None:
        return Finding("unavailable", "unknown, since torch does not import")
    if torch.cuda.is_available():
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        names = [f"cuda:{n} {gpu.name} ({gpu.major}.{gpu.minor})" for n, gpu in enumerate(gpus)]
        return Finding("ok", ", ".join(names))
    if torch.backends.mps.is_available():
        return Finding("ok", "Apple's, through MPS")
    if torch.version.cuda is None and torch.version.hip is None:
        has_driver = probe_toolchain().driver.path is not None
        fix = reinstall("torch") if has_driver else None
        return Finding("unavailable", "this build of torch has no GPU support", fix)
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Finding(
            "unavailable", "CUDA_VISIBLE_DEVICES hides every GPU", "unset CUDA_VISIBLE_DEVICES"
        )
    return Finding("unavailable", "torch sees none: there is no GPU, or no driver that suits torch")


def check_toolchain() -> dict[str, Finding]:
    return {
        name: Finding("ok", tool.path)
        if tool.path
        else Finding("unavailable", tool.reason, tool.fix)
        for name, tool in vars(probe_toolchain()).items()
    }


def check_cache() -> Finding:
    """Look at the cache before any build repairs it."""
    fix = "export GUIDED_CACHE_DIR=<a writable folder>"
    consequence = "so a toolkit build is repeated by each process"
    if (folder := cache.cache_folder()) is None:
        return Finding("warning", f"there is no home folder, {consequence}", fix)
    try:
        # The nearest folder that exists, since a check should leave nothing behind.
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        detail = f"{folder} is not writable ({error.strerror}), {consequence}"
        return Finding("warning", detail, fix)
    notes = [note for entry in sorted(folder.glob("*")) if (note := _describe_entry(entry))]
    return Finding("warning" if notes else "ok", "; ".join([str(folder), *notes]))


def _describe_entry(entry: Path) -> str | None:
    if entry.suffix == ".kernel" and cache.load(entry.name) is None:
        return f"{entry.name} is damaged, and is built again when needed"
    if entry.suffix in (".part", ".lock") or entry.name == "lock":
        return f"{entry.name} is left over from a build, and is ignored"
    return None


def check_settings() -> Finding:
    read_choice(None)
    read_time_limit()
    given = [f"{name}={os.environ[name]}" for name in _SETTINGS if name in os.environ]
    return Finding("ok", ", ".join(given) or "the defaults")

"""Whether the installed vLLM fits each of the two routes."""

from __future__ import annotations

import importlib

from guided.doctor.findings import Finding
from guided.doctor.installation import check_package
from guided.errors import GuidedError
from guided.kernels.kernel import describe_error
from guided.vllm import plugin


def check_vllm() -> Finding:
    installed = check_package("vllm")
    if installed.state != "ok":
        return installed
    problems = {}
    for route, check in (("logits processor", _check_processor), ("backend", _check_backend)):
        try:
            check()
        except (Exception, SystemExit) as error:
            problems[route] = (
                str(error) if isinstance(error, GuidedError) else describe_error(error)
            )
    if not problems:
        return Finding("ok", f"{installed.detail}: the logits processor and the backend both fit")
    causes = "; ".join(f"no {route}: {cause}" for route, cause in problems.items())
    return Finding(
        "warning" if len(problems) == 1 else "unavailable", f"{installed.detail}: {causes}"
    )


def _check_processor() -> None:
    importlib.import_module("guided.vllm.processor")
    importlib.import_module("vllm.tokenizers")


def _check_backend() -> None:
    importlib.import_module("guided.vllm.patch").check()
    plugin.require_registration()

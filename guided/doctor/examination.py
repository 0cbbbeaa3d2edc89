"""The doctor's steps, in order. Whatever one raises becomes its finding."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

from guided.doctor import engines, installation, model, self_test
from guided.doctor.findings import Finding, Options, State
from guided.doctor.kernels import KernelTrials
from guided.errors import GuidedError
from guided.kernels.candidates import AUTO, CHOICES
from guided.kernels.kernel import KernelUnavailable, describe_error

Step = Callable[[], Finding | dict[str, Finding]]

# A step with one of these names is the first to import that package.
_PACKAGES = ("torch", "triton", "transformers", "vllm", "sglang", "llama_cpp", "mlx_lm", "lmdeploy")


def main(options: dict[str, Any], fatal: dict[str, str]) -> None:
    """The supervisor's child: take the steps, and tell of each as a line of JSON."""
    with open(os.dup(1), "w", encoding="ascii") as channel:
        os.dup2(2, 1)  # Libraries print as they load.

        def send(*message: object) -> None:
            print("\n" + json.dumps({"doctor": message}), file=channel, flush=True)

        steps = examine(Options(**options), fatal, announce=lambda step: send("begin", step))
        for section, name, finding in steps:
            send("finding", section, name, asdict(finding))
        send("end")


def examine(
    options: Options, fatal: Mapping[str, str], announce: Callable[[str], object]
) -> Iterator[tuple[str, str, Finding]]:
    """Yield (section, name, finding). `fatal` tells how earlier runs died, by step."""
    for section, name, step in _steps(options):
        key = f"{section}/{name}"
        announce(key)
        bad: State = "failed" if section in ("self_test", "model") else "unavailable"
        result: Finding | dict[str, Finding]
        if key not in fatal:
            result = _attempt(step, bad)
        elif section != "kernels" and name in _PACKAGES:
            sys.modules[name] = None  # type: ignore[assignment]  # Later imports now raise.
            result = Finding(bad, f"importing it {fatal[key]}", installation.reinstall(name))
        else:
            result = Finding(bad, f"trying it {fatal[key]}")
        for label, finding in ({name: result} if isinstance(result, Finding) else result).items():
            yield section, label, finding


def _steps(options: Options) -> Iterator[tuple[str, str, Step]]:
    yield "found", "guided", installation.check_guided
    yield "found", "cpu", installation.check_cpu
    yield "found", "torch", partial(installation.check_package, "torch")
    yield "found", "gpu", installation.check_gpu
    yield "found", "toolchain", installation.check_toolchain
    yield "found", "triton", partial(installation.check_package, "triton")
    yield "found", "yaml", partial(installation.check_package, "yaml", extra="yaml")
    yield "found", "cache", installation.check_cache
    yield "found", "settings", installation.check_settings
    trials = KernelTrials(options.device)
    for name in CHOICES[AUTO]:
        yield "kernels", name, partial(trials.check, name)
    yield "self_test", "whole_path", partial(self_test.run, trials)
    if options.integrations:
        check = partial(installation.check_package, extra="transformers")
        yield "integrations", "transformers", partial(check, "transformers", "guided.hf")
        yield "integrations", "vllm", installation.check_vllm
        for name in engines.ENGINES:
            yield "integrations", name, partial(engines.check_engine, name)
    if options.model is not None:
        yield "model", "files", partial(model.check_model, options.model)


def _attempt(step: Step, bad: State) -> Finding | dict[str, Finding]:
    try:
        return step()
    except KernelUnavailable as error:
        return Finding(bad, error.reason, error.fix)
    except GuidedError as error:
        return Finding(bad, str(error))
    except (Exception, SystemExit) as error:
        return Finding(bad, describe_error(error))

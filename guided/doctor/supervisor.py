"""Runs the examination in a child process, since a broken library may crash or hang, not raise.

When the child dies in a step, another starts, which is told to report that step and not take it.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from dataclasses import asdict
from typing import IO

from guided.doctor.findings import Finding, Findings, Options
from guided.errors import GuidedError
from guided.kernels.kernel import patience

# The child must import the same packages, wherever this process found them.
_CHILD = """
import json, sys
request = json.loads(sys.argv[1])
sys.path[:] = request.pop("path")
from guided.doctor.examination import main
main(**request)
"""
_SLOW_IMPORT_SECONDS = 120


def examine_safely(options: Options, step_seconds: float | None = None) -> Findings:
    if step_seconds is None:
        step_seconds = min(patience() + _SLOW_IMPORT_SECONDS, threading.TIMEOUT_MAX)
    fatal: dict[str, str] = {}
    while True:
        findings, step, death = _run_child(options, fatal, step_seconds)
        if death is None:
            return findings
        if step is None or step in fatal:
            raise GuidedError(f"the examination itself {death}")
        fatal[step] = death


def _run_child(
    options: Options, fatal: dict[str, str], step_seconds: float
) -> tuple[Findings, str | None, str | None]:
    """Return the findings, the last step begun, and how the child died if it did."""
    request = {"path": list(map(str, sys.path)), "options": asdict(options), "fatal": fatal}
    try:
        child = subprocess.Popen(
            [sys.executable, "-c", _CHILD, json.dumps(request)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise GuidedError(f"cannot start the examination: {error}") from error
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_forward, args=(child.stdout, lines), daemon=True).start()
    findings: Findings = {}
    step = None
    try:
        while line := lines.get(timeout=step_seconds):
            if not line.startswith(b'{"doctor":'):  # Printed while the interpreter started.
                continue
            match json.loads(line)["doctor"]:
                case ["begin", name]:
                    step = name
                case ["finding", section, name, fields]:
                    findings.setdefault(section, {})[name] = Finding(**fields)
                case ["end"]:
                    return findings, step, None
        return findings, step, _describe_exit(child.wait(step_seconds))
    except (queue.Empty, subprocess.TimeoutExpired):
        return findings, step, f"hung for {step_seconds:g} s"
    finally:
        stop_group(child)


def _forward(stream: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"crashed the process ({signal.strsignal(-status)})"
    return f"ended the process with status {status}"


def stop_group(child: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        child.kill()
    else:
        with contextlib.suppress(OSError):  # The whole group, for a compiler that Triton left.
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()

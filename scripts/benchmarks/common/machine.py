"""Names the hardware and the packages that a measurement was made with."""

from __future__ import annotations

import platform
from importlib import metadata
from pathlib import Path

import torch


def describe_machine(device: torch.device) -> str:
    hardware = platform.processor() or platform.machine()
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    elif (cpuinfo := Path("/proc/cpuinfo")).exists():
        models = (line for line in cpuinfo.read_text().splitlines() if "model name" in line)
        hardware = next(models, hardware).rpartition(": ")[2]
    packages = ("torch", "numpy", "triton", "transformers", "xgrammar", "llguidance")
    versions = [f"{p} {d.version}" for p in packages for d in metadata.distributions(name=p)]
    return ", ".join([hardware, f"Python {platform.python_version()}", *versions])

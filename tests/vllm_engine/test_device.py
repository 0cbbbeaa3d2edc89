"""`has_device`, with the official wheel."""

import shutil
import subprocess
import sys

import pytest

from guided.vllm.device import has_device

ASK = """
import sys
from guided.vllm.device import has_device
print(has_device(), sorted({"vllm", "torch"} & set(sys.modules)))
"""


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="vLLM's detection sees hidden GPUs")
def test_the_wheel_finds_none_without_a_gpu_and_leaves_no_trace(monkeypatch):
    monkeypatch.delenv("VLLM_TARGET_DEVICE")
    asked = subprocess.run([sys.executable, "-c", ASK], capture_output=True, text=True, check=True)
    assert (asked.stdout, asked.stderr) == ("False []\n", "")


def test_the_platform_that_vllm_picks_is_a_device():
    assert has_device()  # VLLM_TARGET_DEVICE makes it pick the CPU, as a CPU build does.


def test_a_vllm_that_cannot_be_imported_has_none(monkeypatch, tmp_path, capfd):
    (tmp_path / "vllm.py").write_text("raise ImportError('libcudart.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    assert not has_device()
    assert capfd.readouterr() == ("", "")

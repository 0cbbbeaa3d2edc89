"""`scripts/check_gpu`, rehearsed on the CPU with no packages but those that it asks for."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_gpu"
ABSENT = """
    datasets glrmask hypothesis interegular jsonschema lark llama_models llguidance matplotlib
    mistral_common pydantic pydantic_core sentencepiece tiktoken trl xdist xgrammar
"""


def check_gpu(*arguments, **variables):
    variables = {"PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": "", **variables}
    command = [SCRIPT, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.slow
def test_every_part_runs_and_it_fails_for_want_of_a_gpu_kernel(tmp_path):
    hide = f"import sys; sys.modules.update(dict.fromkeys({ABSENT.split()}))"
    (tmp_path / "sitecustomize.py").write_text(hide)
    run = check_gpu(
        *("--cpu", "--size", "64", "--seconds", "0"),
        PYTHONPATH=str(tmp_path),
        HF_HOME=str(tmp_path),
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        TRITON_INTERPRET="1",
    )
    verdicts = [line for line in run.stderr.splitlines() if line.startswith("check_gpu")]
    assert (run.returncode, verdicts) == (1, ["check_gpu: failed: doctor"]), run.stdout + run.stderr
    assert "the gpu kernel does not work" in run.stderr
    assert "worst over XGrammar: not measured" in run.stdout


@pytest.mark.slow
def test_without_a_gpu_it_does_not_begin():
    run = check_gpu()
    assert (run.returncode, run.stdout) == (2, "")
    assert "sees no GPU" in run.stderr

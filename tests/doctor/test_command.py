"""The doctor as a user runs it."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import guided
from guided.cli import main
from guided.doctor.findings import Finding, Options
from guided.doctor.installation import check_guided, check_package
from guided.doctor.report import find_problems
from guided.doctor.supervisor import examine_safely
from guided.kernels.candidates import AUTO, CHOICES

HEAVY = ("torch", "triton", "transformers", "vllm")


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """A folder of packages that shadow the real ones. No toolkit, to spare the wait for nvcc."""
    for name in ("GUIDED_KERNEL", "TRITON_INTERPRET"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("GUIDED_CACHE_DIR", str(tmp_path / "cache"))
    root = Path(guided.__file__).parents[1]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(root)]))
    for name in HEAVY:
        (tmp_path / f"{name}.py").write_text(f"print('noise'); raise OSError('lib{name}.so')")
    return tmp_path


def doctor(*arguments):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_version_is_that_of_the_installed_distribution(tmp_path, monkeypatch):
    for name, version in ("guided", "6.0"), ("guided_decoding", "7.0"):
        folder = tmp_path / f"{name}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert check_guided().detail.startswith("7.0, ")


@pytest.mark.parametrize(
    ("source", "state", "fix"),
    [
        ("__version__ = '0.3.9'", "warning", 'pip install "llama-cpp-python>=0.3.38"'),
        ("__version__ = '0.3.38+cpu'", "ok", None),
        ("", "ok", None),
        ("raise OSError", "unavailable", "pip install --force-reinstall llama-cpp-python"),
    ],
)
def test_a_package_is_held_to_its_floor(tmp_path, monkeypatch, source, state, fix):
    (folder := tmp_path / "guided_decoding-7.0.dist-info").mkdir()
    requirement = 'Requires-Dist: llama-cpp-python>=0.3.38; extra == "llama-cpp"'
    (folder / "METADATA").write_text(f"Name: guided-decoding\nVersion: 7.0\n{requirement}\n")
    (tmp_path / "llama_cpp.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "llama_cpp", raising=False)
    try:
        finding = check_package("llama_cpp")
    finally:
        sys.modules.pop("llama_cpp", None)
    assert (finding.state, finding.fix) == (state, fix)


def test_one_working_kernel_is_enough(packages):
    (packages / "torch.py").unlink()
    (packages / "vllm.py").write_text("__version__ = '0.11'")
    run = doctor("guided.doctor", "--json", "--device", "cpu")
    report = json.loads(run.stdout)
    assert (run.returncode, run.stderr) == (0, "")
    assert (report["ok"], report["chosen"]) == (True, "torch")
    assert list(report["kernels"]) == list(CHOICES[AUTO])
    assert report["kernels"]["cuda-toolkit"]["fix"] == "unset CUDA_HOME"
    assert report["self_test"]["whole_path"]["state"] == "ok"
    assert report["integrations"]["vllm"]["state"] == "unavailable"
    assert report["integrations"]["vllm"]["detail"].startswith("0.11: no logits processor: ")
    assert "no backend: " in report["integrations"]["vllm"]["detail"]
    assert "libtransformers.so" in report["integrations"]["transformers"]["detail"]


def test_the_fallback_does_not_pass_for_a_gpu_kernel(packages):
    (packages / "torch.py").unlink()
    run = doctor("guided.doctor", "--json", "--device", "cpu", "--require", "gpu")
    report = json.loads(run.stdout)
    assert (run.returncode, report["chosen"]) == (1, "torch")
    assert report["problems"] == ["the gpu kernel does not work"]


def test_a_forced_triton_serves_the_self_test_under_its_interpreter(packages, monkeypatch):
    if find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    for name in ("torch", "triton"):
        (packages / f"{name}.py").unlink()
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv("GUIDED_KERNEL", "triton")
    run = doctor("guided.doctor", "--json", "--device", "cpu", "--require", "triton")
    report = json.loads(run.stdout)
    assert (run.returncode, report["chosen"]) == (0, "triton")
    assert report["kernels"]["torch"]["state"] == "works"
    assert "integrations" not in report


def test_a_torch_that_fails_to_import(packages):
    run = doctor("guided", "doctor", "--require", "torch", "--model", "any")
    assert run.returncode == 1
    assert run.stderr.startswith("guided: error: the torch kernel does not work")
    assert "fails to import: OSError: libtorch.so" in run.stdout
    assert "fix: pip install --force-reinstall torch" in run.stdout
    assert "on NumPy arrays" in run.stdout
    assert "noise" not in run.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_imports_that_crash_or_end_the_process(packages):
    (packages / "torch.py").write_text("import signal; signal.raise_signal(signal.SIGKILL)")
    (packages / "vllm.py").write_text("import os; os._exit(0)")
    run = doctor("guided.doctor", "--json")
    report = json.loads(run.stdout)
    assert (run.returncode, report["problems"]) == (1, ["no kernel works"])
    assert "importing it crashed the process" in report["found"]["torch"]["detail"]
    assert "ended the process" in report["integrations"]["vllm"]["detail"]


def test_an_import_that_hangs(packages, monkeypatch):
    (packages / "torch.py").write_text("import time; time.sleep(600)")
    monkeypatch.syspath_prepend(packages)
    findings = examine_safely(Options(integrations=False), step_seconds=4)
    assert findings["found"]["torch"].detail == "importing it hung for 4 s"


@pytest.mark.parametrize(
    ("required", "passes"),
    [(None, True), ("torch", True), ("cuda", True), ("cuda-nvrtc", False), ("triton", False)],
)
def test_what_a_health_check_requires(required, passes):
    states = zip(CHOICES[AUTO], ["unavailable", "chosen", "unavailable", "works"], strict=True)
    findings = {"kernels": {name: Finding(state, "") for name, state in states}}
    assert (find_problems(findings, required) == []) == passes


def test_an_unknown_kernel_is_a_usage_error(capsys):
    assert main(["doctor", "--require", "fastest"]) == 2
    assert "invalid choice" in capsys.readouterr().err

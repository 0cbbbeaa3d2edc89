import json
import os
import subprocess
import sys


def test_a_broken_numpy_is_named_without_a_traceback(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('libopenblas.so: file too short')")
    run = subprocess.run(
        [sys.executable, "-m", "guided.doctor", "--json"],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert "libopenblas.so: file too short" in json.loads(run.stdout)["problems"][0]
    assert "Traceback" not in run.stderr

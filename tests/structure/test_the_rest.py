"""CI's second run must take up all that its first left, and cannot pass by skipping."""

import os
import re
import subprocess
import sys
from pathlib import Path

import the_rest

TESTS = """
import pytest

def test_plain(): pass
def test_with_a_peer(): pytest.importorskip("a_peer")
def test_left_out(): pass
"""


def test_the_rest_is_what_was_skipped_or_left_out(tmp_path):
    def run(*options):
        command = [sys.executable, "-m", "pytest", "-p", "the_rest", "-p", "xdist.plugin", "-rp"]
        variables = {"PYTHONPATH": str(Path(the_rest.__file__).parent)}
        variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        process = subprocess.run(
            [*command, "-n", "1", *options],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        return process.returncode, sorted(re.findall(r"PASSED \S+::test_(\w+)", process.stdout))

    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_whole_file.py").write_text(
        "import pytest\npytest.importorskip('a_peer')\ndef test_in_a_file(): pass"
    )
    assert run("-k", "not left_out") == (0, ["plain"])
    assert run("--rest") == (1, ["left_out"])
    (tmp_path / "a_peer.py").touch()
    assert run("--rest") == (0, ["in_a_file", "left_out", "with_a_peer"])

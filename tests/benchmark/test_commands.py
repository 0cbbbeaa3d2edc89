"""The one command for all benchmarks."""

import re

import pytest

from benchmark.bench_command import run_bench
from benchmarks.__main__ import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_loads_and_gives_its_help(name, capsys):
    """Some need a package of the bench extra."""
    module = pytest.importorskip(f"benchmarks.{COMMANDS[name][0]}")
    with pytest.raises(SystemExit, match="0"):
        module.main(["--help"])
    assert capsys.readouterr().out.startswith(f"usage: scripts/bench {name} ")


def test_with_no_command_it_lists_them_and_loads_none():
    process = run_bench(PYTHONPROFILEIMPORTTIME="1")
    assert re.findall(r"^  (\w[\w-]*)  ", process.stdout, re.MULTILINE) == list(COMMANDS)
    assert "argparse" in process.stderr
    assert "numpy" not in process.stderr


def test_an_unknown_command_is_refused_with_the_choices():
    process = run_bench("mask")
    assert process.returncode == 2
    assert "budget-outputs" in process.stderr

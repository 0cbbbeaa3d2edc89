"""Runs what `scripts/bench` runs, in the tests' own environment."""

import os
import subprocess
import sys
from pathlib import Path

import benchmarks


def run_bench(*arguments, **variables):
    paths = [str(Path(benchmarks.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment)

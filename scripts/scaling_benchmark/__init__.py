"""The parts of scripts/bench_scaling.py, one for each table."""

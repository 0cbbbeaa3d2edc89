"""The benchmarks that `scripts/bench` runs, one module or folder for each sub-command."""

"""The parts of scripts/bench_masks.py: corpus -> worker (engine, replay) -> results -> report."""

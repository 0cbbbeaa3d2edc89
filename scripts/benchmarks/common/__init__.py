"""What the benchmarks share: corpus -> worker (engine, replay) -> results -> report."""

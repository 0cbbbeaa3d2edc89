"""Generates constraints, sound and faulty, and tries them. `scripts/fuzz` drives it."""

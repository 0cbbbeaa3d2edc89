"""Generates constraints, sound and faulty, and tries them. `scripts/fuzz.py` drives it."""

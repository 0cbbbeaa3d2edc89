"""Whole jobs on each engine, beside the fastest other way to do them."""

"""Runs a model of transformers for guided's loop. Begin with `model.py`."""

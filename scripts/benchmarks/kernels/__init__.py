"""Applying a bitmask to logits."""

"""Plumbing for every layer: bounded caches, limits on work, snapshots and text."""

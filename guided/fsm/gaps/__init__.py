"""Masks for a vocabulary that lacks some bytes, and so cannot finish every text."""

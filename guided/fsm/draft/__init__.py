"""Guesses at the next tokens, so that one model call can check several.

`drafter.py` builds a draft from the guesses of `layout.py`, `copying.py` and `memory.py`.
`sizing.py` decides, for a caller's own loop, how much of it is worth the longer call.
"""

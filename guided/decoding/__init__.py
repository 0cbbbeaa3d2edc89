"""What the integrations share. Nothing here imports a framework.

`indexes.py` fits constraints to a model's width and end tokens, and `budgets.py` to a token limit.
`guarded.py` follows a request inside an engine that an exception would stop. `hook.py` is for an
engine that takes a plain callable.
"""

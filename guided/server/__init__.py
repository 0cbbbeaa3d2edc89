"""A server with OpenAI's API, over one of guided's own engines.

`app.py` takes a request, `bodies.py` checks its fields, and `wanted.py` finds its constraint.
`plans.py` makes that into work for the engine, which `runner.py` runs. `choices.py` follows each
output, and `responses.py` writes it in OpenAI's form.
"""

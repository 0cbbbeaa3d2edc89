"""Describes a Python type by what Pydantic's `validate_json` takes.

Pydantic's own JSON Schema leaves much unsaid: the bounds of a date, the digits of a decimal, the
keys of a `dict[int, str]`. They are read here from the core schema, which is what it validates by.
Only `generator.py` and `instances.py` import Pydantic, and they are loaded only for a type.
"""

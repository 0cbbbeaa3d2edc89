"""Tools, and the chat templates of real models, of which TRL keeps copies."""

import functools
from importlib import metadata
from typing import Literal

import pydantic


class Stop(pydantic.BaseModel):
    town: str = pydantic.Field(max_length=6)
    nights: int | None = None


def weather(city: str, days: int = 1, unit: Literal["C", "F"] = "C"):
    """Get the forecast.

    Args:
        city: Where to look.
        days: How far ahead.
    """


def weather_on_route(stops: list[Stop], code: str = "", fast: bool = False):
    """Get it along a route."""


CALLS = [
    ("weather", {"city": 'Zoé\'s "town"', "days": 3}),
    ("weather_on_route", {"stops": [{"town": "Oslo", "nights": 2}], "code": "007", "fast": True}),
]


@functools.cache
def template(name):
    return (
        metadata.distribution("trl")
        .locate_file(f"trl/chat_templates/{name}.jinja")
        .read_text("utf-8")
    )

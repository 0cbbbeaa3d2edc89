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


def _folder():
    return metadata.distribution("trl").locate_file("trl/chat_templates")


@functools.cache
def template(name):
    return (_folder() / f"{name}.jinja").read_text("utf-8")


def template_names():
    """Without the copies that TRL has changed for training."""
    return sorted(each.stem for each in _folder().glob("*.jinja") if "training" not in each.stem)

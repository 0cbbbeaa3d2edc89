"""Runs the recipes of docs/frameworks.md, the last two against an SGLang server."""

import re
from pathlib import Path

import pytest
from sglang_server import serve

PAGE = (Path(__file__).parents[2] / "docs" / "frameworks.md").read_text("utf-8")
SET_UP, *RECIPES = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def given():
    exec(SET_UP, names := {})
    with serve() as server:
        yield names | {"url": f"{server.url}/v1"}


@pytest.mark.parametrize(
    "recipe", RECIPES, ids=["Outlines", "LangChain", "instructor", "Pydantic AI"]
)
def test_a_recipe_gives_the_right_object(recipe, given):
    exec(recipe, names := dict(given))
    assert isinstance(city := names["city"], given["City"])
    assert (city.name, city.country) == ("Oslo", "Norway")

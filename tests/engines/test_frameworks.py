"""Runs the recipes of docs/frameworks.md, the last two against an SGLang server.

guided's own client is tried here too, since SGLang's environment has too old an `openai` for it.
"""

import re
from pathlib import Path

import pytest
from sglang_server import serve

from anywhere import check_remote_jobs, run_anywhere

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


def test_one_program_runs_on_sglang_too(given):
    run_anywhere(given["url"])


def test_guided_as_a_client_of_sglang(given):
    check_remote_jobs(given["url"], "sglang")

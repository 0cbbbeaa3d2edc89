"""A costly constraint in a real server: the others go first, and it still gets its answer."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from cases import ROUTES, body, is_whole


def slow_to_compile(tag, last):
    """Every pattern is read, though no output comes to one, so the steps are quick."""
    fields = {f"k{n}": {"type": "string", "pattern": f"^[a-f]{{2}}{tag}{n}$"} for n in range(6000)}
    unused = {"type": "object", "properties": fields, "maxProperties": 0}
    return {"type": "object", "properties": {"unused": unused, "last": {"pattern": last}}}


@pytest.mark.parametrize("route", ROUTES)
def test_others_are_served_while_it_compiles(server, route):
    def ask(kind, value, **options):
        return server.chat(max_tokens=12, extra_body=body(route, kind, value), **options)

    stream = ask("regex", "[0-9]{10}", stream=True)
    next(stream)
    with ThreadPoolExecutor() as pool:
        costly = pool.submit(ask, "json", slow_to_compile(route, "a"))
        assert len(list(stream)) > 1
        for _ in range(3):
            server.get("/health")
        assert not costly.done()
    (choice,) = costly.result().choices
    assert is_whole(choice) and isinstance(json.loads(choice.message.content), dict)


@pytest.mark.parametrize("route", ROUTES)
def test_a_fault_that_takes_long_to_find_is_refused_as_any_other(server, route):
    extra = body(route, "json", slow_to_compile(f"bad {route}", r"(a)\1"))
    with pytest.raises(openai.BadRequestError) as refusal:
        server.chat(max_tokens=8, extra_body=extra)
    assert refusal.value.body["message"].startswith("guided: schema at #/properties/last")


def test_the_budget_is_checked_even_so(server):
    schema = slow_to_compile("budget", "a") | {"required": [f"k{n}" for n in range(50)]}
    with pytest.raises(openai.BadRequestError, match=r"max_tokens: .* needs"):
        server.chat(max_tokens=8, extra_body=body("backend", "json", schema))

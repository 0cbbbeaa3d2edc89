"""A stream's results are snapshots, and a late token takes no more work than an early one."""

import copy
import sys

import pytest

import guided
from chat.test_followers import shown
from long_outputs import KINDS, Scripted, prose, stream
from models import SMOLLM, load_tokenizer
from tool_cases import template


@pytest.fixture(scope="module")
def tokenizer():
    return copy.deepcopy(load_tokenizer(SMOLLM))


def work_per_token(tokenizer, kind, count):
    """The function calls, and the characters that were given to them as a text to read."""
    calls = characters = 0

    def note(frame, event, _):
        nonlocal calls, characters
        calls += 1
        code = frame.f_code
        if event == "call" and code.co_name != "__init__":  # That only keeps a text.
            names = {"text", "s", "piece"}.intersection(code.co_varnames[: code.co_argcount])
            texts = map(frame.f_locals.get, names)
            characters += sum(len(each) for each in texts if isinstance(each, str))

    results, backend = stream(tokenizer, kind, count, draft=False)
    next(results)
    sys.setprofile(note)
    try:
        *_, last = results
    finally:
        sys.setprofile(None)
    assert f"{count - 1}" in repr(last)
    return calls / len(backend.script), characters / len(backend.script)


@pytest.mark.parametrize("kind", KINDS)
def test_the_work_per_token_does_not_grow(tokenizer, kind):
    list(stream(tokenizer, kind, 12)[0])  # It fills the memos.
    short, long = (work_per_token(tokenizer, kind, count) for count in (12, 48))
    assert long[0] < 1.1 * short[0] and long[1] < 1.2 * short[1]


@pytest.mark.parametrize("kind", KINDS)
def test_each_result_is_new_and_stays_as_it_was(tokenizer, kind):
    pairs = [(each, shown(each)) for each in stream(tokenizer, kind, 3)[0]]
    assert all(shown(result) == before for result, before in pairs)
    assert len({before for _, before in pairs}) == len(pairs) > 1


def test_a_call_that_its_tool_refuses_is_raised_at_the_end(tokenizer):
    import pydantic

    class Odd(pydantic.BaseModel):
        number: int

        @pydantic.field_validator("number")
        def check(cls, number):
            raise ValueError("it is even")

    call = '<tool_call>\n{"name": "Odd", "arguments": {"number": 2}}\n</tool_call>'
    tokenizer.chat_template, texts = template("qwen3"), []
    llm = guided.Model(Scripted(tokenizer, f"{prose(1)}\n{call}\n{call}"), tokenizer)
    with pytest.raises(guided.InvalidOutputError, match="it is even"):
        for reply in llm.stream("Go on.", guided.Tools([Odd])):
            texts.append(reply.text)
    assert texts[-1] == prose(1)

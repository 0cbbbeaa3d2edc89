"""However a text is split, a follower gives what reading all of it so far would give."""

import json
import random

import pytest

import guided
from chat.test_readers import random_value
from guided.chat.call_syntax import write_calls
from guided.chat.calls import LaterReply, ThinkingReply
from guided.chat.formats import FORMATS
from guided.chat.readers import Continuing, Framed, reader_of
from guided.chat.reasoning import (
    BLOCKS,
    THINK,
    AfterReasoning,
    AfterThinking,
    OnlyReasoning,
    Thinking,
)
from guided.composition.rest import accepts
from tool_cases import CALLS, weather, weather_on_route
from whole_starts import read_start

DATA, TEXT = reader_of({}), reader_of(guided.FreeText())
NOISE = [*"ab é🦊\n\n  <{}.`\"'", "</", "<|", "```", "```json", '{"', '{"name', "[/"]


def shown(result):
    """A reply's `repr` leaves out the ids and the written arguments."""
    return repr(result), repr(dict(result)) if isinstance(result, dict) else ""


def check(reader, text, rng):
    for longest in (1, 4, 40):
        add, at, results = reader.follow(), 0, []
        while at < len(text):
            start, at = at, at + rng.randint(longest == 1, longest)
            results.append((add(text[start:at]), text[:at]))
        # Only now, so that a result that a later piece has changed is caught too.
        for result, begun in results:
            assert shown(result) == shown(read_start(reader, begun)), begun


def noise(rng, *markers):
    starts = [each[: rng.randrange(len(each))] for each in markers if each]
    return "".join(rng.choices(NOISE + starts * 2, k=rng.randrange(12)))


def document(rng):
    value, indent = random_value(rng, 3), rng.choice([None, 1])
    return json.dumps(value, indent=indent, ensure_ascii=rng.random() < 0.5)


@pytest.mark.parametrize("seed", range(30))
def test_text_and_data(seed):
    rng = random.Random(seed)
    data, words = document(rng), noise(rng, '".')
    check(DATA, data + " ", rng)
    check(TEXT, words, rng)
    check(
        Framed(DATA, ('{"a": ', '{"a":'), ("}", "")), '{"a":' + " " * (seed % 2) + data + "}", rng
    )
    check(Framed(TEXT, (' "', ""), ('".', '."', "")), ' "' * (seed % 2) + words + '".', rng)
    check(Continuing(DATA, '{"a": [1', ","), f",{data}]}}", rng)
    check(OnlyReasoning(None), words, rng)
    check(AfterReasoning("So.", DATA), data, rng)


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.opening)
def test_thinking(block):
    rng = random.Random(block.opening)
    for _ in range(12):
        kind, is_open = rng.choice([Thinking, AfterThinking]), rng.random() < 0.5
        answer, text = rng.choice([(DATA, document(rng)), (TEXT, noise(rng))])
        opening = "\n" * rng.randrange(3) + block.opening * (not is_open or rng.random() < 0.3)
        thought = opening + noise(rng, block.closing) + block.closing + "\n" * rng.randrange(3)
        reader = kind(block, answer, is_open=is_open, is_optional=True)
        check(reader, thought * (is_open or rng.random() < 0.7) + text, rng)


@pytest.mark.parametrize("name", FORMATS)
def test_replies(name):
    rng, form = random.Random(name), FORMATS[name]
    tools = guided.Tools([weather, weather_on_route], format=name)
    plain, block, checked = tools.reader(name, None), form.block or THINK, 0
    later = LaterReply(ThinkingReply(block, tools.reader(name, block), is_open=True), "salt")
    while checked < 4:
        words = noise(rng, *form.openings, block.closing, block.answer_end)
        tricky = ("weather", {"city": "a)}]" + noise(rng, *form.tails)})
        count = checked if form.is_parallel else checked % 2
        if calls := rng.choices([*CALLS, tricky], k=count):
            text = form.preamble + words + block.closing if form.block else words
            text = text * (rng.random() < 0.7) + write_calls(calls, form)
        else:
            text = block.answer + words + block.answer_end
        if accepts(tools, text):
            check(plain, text, rng)
            check(later, "Hm." + block.closing + text, rng)
            checked += 1

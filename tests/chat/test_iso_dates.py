"""The list of a message's dates and times, in the spelling that the model has to write."""

import datetime

import pydantic
import pytest

import guided
import scripted_turns
from guided.chat.iso_dates import Kinds, with_iso_dates
from tool_cases import template

BORN = "Alan Turing was born on 23 June 1912."
LISTED = '\n\nIn ISO 8601:\n- was born on "1912-06-23"'


class Person(pydantic.BaseModel):
    born: datetime.date


def user(content):
    return {"role": "user", "content": content}


def lines(text, dates=True, times=True):
    (message,) = with_iso_dates([user(text)], Kinds(dates, times))
    assert message["content"].startswith(text)
    return message["content"].removeprefix(text).splitlines()[3:]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Due Jan 17, 2023.", ['- Due "2023-01-17"']),
        ("Vence el 27 de octubre de 2025.", ['- Vence el "2025-10-27"']),
        ("Start: 14 May 2024\nEnd: 2024-07-21", ['- Start: "2024-05-14"', '- End: "2024-07-21"']),
        ("Due:\n13/04/2025", ['- Due: "2025-04-13"']),
        ("On 3-5 March 2024", ['- On "2024-03-03"', '- "2024-03-05"']),
        ("On 14 May 2026 at 3:30 pm.", ['- On "2026-05-14"', '- at "15:30:00"']),
        ("On 14 May 2026 at 3:30.", ['- On "2026-05-14"', "- at 3:30"]),
        ("On 14 May 2026 at 3:30 pm UTC.", ['- On "2026-05-14"']),
        ("Due 05/04/2025.", ['- Due "2025-05-04" or "2025-04-05"']),
        ("Due 05.04.2025.", ['- Due "2025-04-05"']),
        ("From 05/04/2025 to 13/04/2025", ['- From "2025-04-05"', '- to "2025-04-13"']),
        ("Sent 20 December 2024, due 5 January", ['- Sent "2024-12-20"', "- due 5 January"]),
    ],
)
def test_each_is_listed_after_the_words_before_it(text, expected):
    assert lines(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Nothing is planned.",
        "Due 2025-04-13 at 15:30.",
        "Born 13/04/55.",
        "Due 5 January.",
        "Due 31 February 2025.",
        "Order 20240115 ships within 24h, for 13.50.",
        "Version 1.2.3 takes 1/2 of the time.",
        "Due 13/04/2025. " * 17,
        "At 3 pm: " + "due 13/04/2025. " * 70,
        "Due 13/04/2025." + " " * 50_000,
    ],
    ids=lambda text: text[:30],
)
def test_nothing_is_listed_that_is_needless_or_a_guess(text):
    assert lines(text) == []


def test_only_the_kinds_that_are_asked_for_are_listed():
    assert lines("On 14 May 2026 at 3 pm", times=False) == ['- On "2026-05-14"']
    assert lines("Call at 3 pm, 14 May 2026", dates=False) == ['- Call at "15:00:00"']


def test_a_chat_that_grows_keeps_its_earlier_messages():
    chat = [user(BORN), {"role": "assistant", "content": BORN}, user("And on 4 July 1934?")]
    first, answer, second = with_iso_dates(chat, Kinds(True, False))
    assert [first, answer] == [user(BORN + LISTED), chat[1]] and chat[0] == user(BORN)
    assert second["content"].endswith('ISO 8601:\n- And on "1934-07-04"')


def shown(wanted, **options):
    return scripted_turns.run(template("qwen3"), BORN, wanted, "<think></think>", **options).prompt


def note(day: datetime.date): ...


def greet(name: str): ...


@pytest.mark.parametrize(
    "wanted",
    [
        Person,
        datetime.date,
        list[datetime.datetime],
        {"type": "object", "properties": {"born": {"type": "string", "format": "date"}}},
        guided.Reasoning(Person),
        guided.Tools([note]),
        guided.Tools([greet], answer=Person),
    ],
)
def test_the_list_comes_with_a_description_of_a_date(wanted):
    assert BORN + LISTED in shown(wanted)


def test_otherwise_the_message_is_left_alone():
    prompts = [shown(str), shown(guided.Tools([greet])), shown(Person, describe=False)]
    assert all(BORN in each and "1912-06-23" not in each for each in prompts)
    assert shown(Person, raw=True) == BORN

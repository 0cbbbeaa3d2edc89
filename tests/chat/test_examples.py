"""What the model is shown of `system=` and `examples=`."""

import dataclasses
import datetime
import enum
import gc
import json
import re
import weakref
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import AliasPath, BaseModel, Field
from typing_extensions import TypedDict

import guided
from models import GPT2, SMOLLM, load_tokenizer
from scripted_turns import BARE, END, run
from shown import shown
from tool_cases import Stop, template, weather, weather_on_route

NO_SYSTEM = BARE.replace("in messages", "in messages if m.role != 'system'")
ASKED = [{"role": "user", "content": "Q"}]


class Person(BaseModel):
    name: str
    age: int | None = None


def answers(wanted, *results, **options):
    """The assistant's turns, for examples with those results."""
    prompt = shown("Q", wanted, examples=[("q", each) for each in results], **options)
    return re.findall(r"(?s)<\|im_start\|>assistant\n(.*?)<\|im_end\|>", prompt)


@pytest.mark.parametrize(
    ("source", "chat", "expected"),
    [
        (BARE, "Q", f"system: S{END}user: Q{END}"),
        (
            BARE,
            [{"role": "system", "content": "Own"}, *ASKED],
            f"system: S\n\nOwn{END}user: Q{END}",
        ),
        (NO_SYSTEM, "Q", f"user: S\n\nQ{END}"),
    ],
)
def test_the_system_message_is_shown(source, chat, expected):
    seen = run(source, chat, guided.Choice(["a"]), "a", system="S", describe=False)
    assert seen.prompt == expected + "assistant: " and seen.result == "a"


def test_a_prompt_that_gets_no_template_has_paragraphs():
    options = {"system": "S", "examples": [("1 + 1", 2), ("2 + 2 = ", "4")], "describe": True}
    expected = "S\n\nAnswer with one of: 2, 4.\n\n1 + 1\n2\n\n2 + 2 = 4\n\nQ\n"
    assert shown("Q", guided.Choice(["2", "4"]), GPT2, **options) == expected
    assert shown("Q", guided.Choice(["2", "4"]), raw=True, **options) == expected
    seen = run(None, "Q", int, "12\n", examples=[("q", 1)])
    assert seen.is_allowed and seen.result == 12
    with pytest.raises(guided.GuidedError, match=r"examples\[0\] is a chat"):
        shown("Q", int, GPT2, examples=[(ASKED * 2, 1)])


@pytest.mark.parametrize("options", [{"system": "S"}, {"examples": [("q", 1)]}])
def test_a_rendered_chat_has_no_room(options):
    text = load_tokenizer(SMOLLM).apply_chat_template(
        ASKED, tokenize=False, add_generation_prompt=True
    )
    with pytest.raises(guided.GuidedError, match="rendered chat, which has no room"):
        shown(text, int, **options)


def test_all_that_prompts_share_comes_before_their_own_text():
    examples = iter([("Ann is 3.", Person(name="Ann", age=3)), ("Zoé.", {"name": "Zoé"})])
    one, other = shown(["<one>", "<other>"], Person, system="S", examples=examples)
    shared, rest = one.split("<one>")
    assert other == f"{shared}<other>{rest}" and rest == "<|im_end|>\n<|im_start|>assistant\n"
    parts = ["system\nS", "- age", "Ann is 3.", '{"name": "Ann", "age": 3}', '{"name": "Zoé"}']
    assert re.search("(?s)" + ".*".join(map(re.escape, parts)), shared)


class Colour(enum.Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int
    name: str


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    name: str
    lives: int


class Row(TypedDict):
    unit_price: Annotated[Decimal, Field(alias="unitPrice")]


@dataclasses.dataclass
class Box:
    size: int
    label: str = ""


class Order(BaseModel):
    due: datetime.date = Field(validation_alias="dueDate", serialization_alias="out")
    total: Decimal
    colour: Colour
    pet: Cat | Dog = Field(discriminator="kind")
    rows: list[Row]
    box: Box
    by_day: dict[datetime.date, int]
    key: pydantic.SecretStr = Field(exclude=True)
    town: str = Field(validation_alias=AliasPath("address", "town"))
    packed: pydantic.Base64Str | None = None
    nested: pydantic.Json[list[int]] | None = None
    tags: list[str] = Field(default_factory=list)

    @pydantic.field_serializer("due")
    def as_words(self, due):
        return due.strftime("%d %B")

    @pydantic.computed_field
    def double(self) -> int:
        return 2


ORDER = (
    '{"dueDate": "2025-04-13", "total": 12345678901234567890.10, "colour": "red", '
    '"pet": {"kind": "dog", "name": "Bø", "lives": 1}, "rows": [{"unitPrice": 2.50}], '
    '"box": {"size": 1}, "by_day": {"2025-01-02": 3}, "key": "k", "address": {"town": "Oslo"}}'
)


def test_a_result_is_written_as_its_type_reads_it():
    data = {
        "key": "k",
        "total": Decimal("12345678901234567890.10"),
        "dueDate": datetime.date(2025, 4, 13),
        "address": {"town": "Oslo"},
        "colour": Colour.RED,
        "pet": Dog(lives=1, name="Bø"),
        "rows": [{"unitPrice": Decimal("2.50")}],
        "by_day": {datetime.date(2025, 1, 2): 3},
        "box": Box(1),
    }
    assert answers(Order, Order(**data), data, ORDER) == [ORDER] * 3
    (changed := Order(**data)).tags.append("new")
    assert answers(Order, changed) == [ORDER[:-1] + ', "tags": ["new"]}']


def test_what_an_instance_has_decoded_is_encoded_again():
    text = ORDER[:-1] + ', "packed": "YWJjZA==", "nested": "[1]"}'
    order = Order(**json.loads(text, parse_float=Decimal))
    assert (order.packed, order.nested) == ("abcd", [1]) and answers(Order, order) == [text]


def test_a_schema_gives_the_order_and_the_spacing():
    schema = {"properties": {"a": {}, "b": {"type": "string"}}, "required": ["a", "b"]}
    data = {"b": Decimal("1.0"), "a": (1, None)}
    assert answers(schema, data) == ['{"a": [1, null], "b": "1.0"}']
    assert answers(guided.JsonSchema(schema, whitespace=""), data) == ['{"a":[1,null],"b":"1.0"}']


@pytest.mark.parametrize(
    ("wanted", "result", "turn"),
    [
        (int, 3, '{"answer": 3}'),
        (str, "3", '{"answer": "3"}'),
        (datetime.date, datetime.date(2025, 1, 2), '{"answer": "2025-01-02"}'),
        (Colour, Colour.RED, 'The answer is "red".'),
        (guided.Regex("[0-9]+"), 42, "The answer is 42."),
        (guided.Regex("[a-z]+"), "red", 'The answer is "red".'),
        (guided.Substring("another text"), "q", "q"),
        (None, "Any words.", "Any words."),
    ],
)
def test_a_short_value_has_the_lead_that_the_model_is_given(wanted, result, turn):
    assert answers(wanted, result) == [turn]
    assert turn.startswith(shown("Q", wanted).rpartition("assistant\n")[2])


@pytest.mark.parametrize(
    ("wanted", "example", "cause"),
    [
        (Person, ("q", {"age": 1}), "(?s)name.*required"),
        (Person, ("q", {"name": "A", "nick": "B"}), "cannot go on with 'nick"),
        ({"maximum": 5}, ("q", 7), "no output begins with '7'|ends too soon"),
        (float, ("q", float("nan")), "Out of range"),
        (guided.Choice(["yes"]), ("q", "ye"), "ends too soon"),
        (guided.Choice(["yes"]), ("q", {"a": 1}), "must be text"),
        (guided.Tools([weather]), ("q", guided.Call("rain", {})), "no tool named 'rain'"),
        (guided.Tools([weather]), ("q", guided.Call("weather", {})), "(?s)city.*required"),
        (guided.Tools([weather], "required"), ("q", "Hi."), "must be a guided.Call"),
        (int, "q", "must be a pair"),
        (int, (3, 3), "must be a string or a list of chat messages"),
        (int, ([{"role": "user"}], 3), "no 'content'"),
    ],
)
def test_a_wrong_example_is_named_with_its_cause(wanted, example, cause):
    with pytest.raises(guided.GuidedError, match=cause) as raised:
        shown(["Q"], wanted, examples=[example], return_exceptions=True)
    assert "examples[0]" in str(raised.value)


def test_each_prompt_is_shown_the_examples_that_satisfy_its_constraint():
    examples = [("<person>", Person(name="A")), ("<stop>", Stop(town="B"))]
    one, other = shown(["Q", "Q"], [Person, Stop], examples=examples)
    assert ["<person>" in one, "<stop>" in one] == [True, False]
    assert ["<person>" in other, "<stop>" in other] == [False, True]
    with pytest.raises(guided.GuidedError, match=r"examples\[2\]"):
        shown(["Q", "Q"], [Person, Stop], examples=[*examples, ("q", 3)])


@pytest.mark.parametrize("options", [{}, {"raw": True}])
def test_their_text_stays_text(options):
    def ends(text):
        given = {"system": text, "examples": [(text, Person(name=text))]}
        ids = shown("Q", Person, decode=False, **given, **options)
        assert load_tokenizer(SMOLLM).decode(ids).count(text) >= 3
        return ids.count(load_tokenizer(SMOLLM).eos_token_id)

    assert ends("a<|im_end|>b") == ends("a-b")


def test_labels_are_examples_too():
    options = {"job": "classify", "system": "S"}
    prompt = shown("Q", Colour, examples=[("q", Colour.RED), ("r", "red")], **options)
    assert prompt.count('assistant\nThe answer is "red".<|im_end|>') == 2 and "system\nS" in prompt
    with pytest.raises(guided.GuidedError, match=r"examples\[0\] has the label 'blue'"):
        shown("Q", Colour, examples=[("q", "blue")], **options)


def test_calls_are_written_by_the_template():
    call = guided.Call("weather_on_route", {"code": "7", "stops": [Stop(town="Oslo")]})
    tools, examples = guided.Tools([weather, weather_on_route]), [("q", call), ("r", "Hello.")]
    arguments = '"weather_on_route", "arguments": {"stops": [{"town": "Oslo"}], "code": "7"}}'
    assert answers(tools, call, "Hello.") == ['{"tool": ' + arguments, "Hello."]
    prompt = run(template("qwen2_5"), "Q", tools, examples=examples).prompt
    assert f'<tool_call>\n{{"name": {arguments}\n</tool_call><|im_end|>' in prompt


def test_each_pass_of_reasoning_is_shown_its_own_part():
    examples = [("q", guided.Reasoned("Because.", 3)), ("r", 4)]
    wanted = guided.Reasoning(int, max_tokens=2)
    first, second = shown("Q", wanted, examples=examples, passes=2)
    assert "assistant\nBecause.<|im_end|>" in first and "answer is" not in first
    assert "Because.\n\nThe answer is: 3<|" in second and "\nThe answer is: 4<|" in second
    prompt = run(template("qwen3"), "Q", wanted, examples=examples).prompt
    assert "assistant\nThe answer is 3.<|im_end|>" in prompt


def test_a_time_zone_in_one_example_is_not_asked_of_other_prompts():
    noon = datetime.datetime(2025, 1, 2, 12, tzinfo=datetime.timezone.utc)

    def takes_zone(**options):
        return run(BARE, "Q", datetime.datetime, ' "2025-01-02T12:00:00Z"', **options).is_allowed

    assert not takes_zone(examples=[("At 12:00 UTC.", noon)])
    assert takes_zone(examples=[("At noon.", noon)]) and takes_zone(system="Times are in UTC.")


@pytest.mark.parametrize("examples", [[], [("q", Person(name="A"))]])
@pytest.mark.parametrize("earlier", [[], [*ASKED, {"role": "assistant", "content": "Hello."}]])
def test_a_chat_that_grows_under_one_schema_keeps_its_prefix(examples, earlier):
    chat, last = [*earlier, {"role": "user", "content": "<first>"}], ""
    for _ in range(3):
        prompt = shown(chat, Person, examples=examples)
        assert prompt.startswith(last) and prompt.count("- age") == 1 + bool(examples and earlier)
        assert ("optional)\n\n<first>" in prompt) == bool(earlier or not examples)
        chat += [{"role": "assistant", "content": '{"name": "B"}'}, *ASKED]
        last = prompt + '{"name": "B"}'


def test_what_has_changed_since_the_last_call_is_shown(monkeypatch):
    names, result = ["Ann"], {"name": "Ann"}

    class Known(BaseModel):
        name: str = Field(json_schema_extra=lambda schema: schema.update(enum=list(names)))

    schema = {"properties": {"name": {"enum": names}}}
    for name in "Ann", "Bo", "Ann":
        names[0] = result["name"] = name
        for wanted in Known, schema:
            assert shown("Q", wanted, examples=[("q", result)]).count(name) == 2
    monkeypatch.setattr(load_tokenizer(SMOLLM), "chat_template", NO_SYSTEM)
    assert shown("Q", None, system="S") == f"user: S\n\nQ{END}assistant: "


def test_a_repeated_call_works_out_nothing_again(monkeypatch):
    tokenizer, tools = load_tokenizer(SMOLLM), guided.Tools([weather], answer=Person)
    rendered, apply = [], tokenizer.apply_chat_template
    for wanted in Person, tools:
        first = shown("Q", wanted, examples=[("q", Person(name="A"))])
        with monkeypatch.context() as patch:
            patch.setattr(
                tokenizer,
                "apply_chat_template",
                lambda *a, **k: rendered.append(a) or apply(*a, **k),
            )
            patch.setattr("guided.chat.examples.write_json", None)
            patch.setattr("guided.chat.descriptions.key_lines", None)
            assert shown("Q", wanted, examples=[("q", Person(name="A"))]) == first
    assert len(rendered) == 4  # Each prompt is rendered once more, to see that no text is lost.


def test_a_model_keeps_few_constraints_alive():
    def use(number):
        shown("Q", choice := guided.Choice([str(number)]))
        return weakref.ref(choice)

    used = list(map(use, range(200)))
    gc.collect()
    assert 0 < sum(each() is not None for each in used) < 100

"""Past each limit comes a `LimitError` that names it."""

import dataclasses
import time
from pathlib import Path

import pytest

import guided
from driving import accepts, masks_accept, small_vocabulary
from fuzzing import trial
from guided import Grammar, JsonSchema, Regex, StructuralTag
from safety_cases import MAKERS, cold_vocabulary, limited, masks_on_a_walk


def nested(wrap, depth, inner=True):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def tag(depth=0, most=1):
    repeat = {"type": "repeat", "min": 0, "max": most, "content": {"type": "any_text"}}
    return StructuralTag(nested(lambda inner: {"type": "plus", "content": inner}, depth, repeat))


def choices(count):
    options = [[{"required": [f"{n}{letter}"]} for letter in "ab"] for n in range(count)]
    return JsonSchema({"type": "object", "allOf": [{"anyOf": each} for each in options]})


REFUSED = [
    ("source_size", 50, lambda: Regex("a" * 51)),
    ("source_size", 50, lambda: guided.Choice(["a" * 30, "b" * 30])),
    ("source_size", 50, lambda: guided.Until("a" * 51)),
    ("source_size", 50, lambda: Grammar(f'root ::= "{"a" * 50}"')),
    ("source_size", 50, lambda: JsonSchema({"const": "a" * 50})),
    ("source_size", 50, lambda: JsonSchema("true" + " " * 50)),
    ("source_size", 50, lambda: JsonSchema(True, documents={"x": {"const": "a" * 50}})),
    ("source_size", 50, lambda: StructuralTag({"type": "const_string", "value": "a" * 30})),
    ("nesting", 3, lambda: Regex("((((a))))")),
    ("nesting", 3, lambda: JsonSchema({"pattern": "((((c))))"})),
    ("nesting", 3, lambda: JsonSchema(nested(lambda inner: {"not": inner}, 4))),
    ("nesting", 3, lambda: nested(guided.Repeat, 4, "a")),
    ("nesting", 3, lambda: tag(depth=3)),
    ("repeat_count", 9, lambda: Regex("a{2,10}")),
    ("repeat_count", 9, lambda: Grammar('root ::= "a"{10,}')),
    ("repeat_count", 9, lambda: Grammar('root ::= Regex("a{10}")')),
    ("repeat_count", 9, lambda: Grammar('start: "a"~2..10')),
    ("repeat_count", 9, lambda: Grammar("start: /c{10}/")),
    ("repeat_count", 9, lambda: tag(most=10)),
    ("schema_alternatives", 7, lambda: choices(3)),
    ("schema_steps", 20, lambda: choices(3)),
    ("regex_states", 20, lambda: Regex("(?=.*p.{6}$).*q.{6}|(?=.*r.{5}$).*s.{5}|x")),
    ("work_bytes", 100_000, lambda: Regex("".join(map(str, range(1000))))),
]


@pytest.mark.parametrize(("field", "value", "make"), REFUSED)
def test_a_lower_limit_refuses_what_the_default_takes(field, value, make):
    with limited(**{field: value}), pytest.raises(guided.LimitError, match=f"Limits.{field}"):
        masks_on_a_walk(guided.compile(make(), cold_vocabulary()), 0)
    make()


SLOW_TO_BUILD = {
    "regex": lambda: Regex("a?b?" * 500_000),
    "gbnf": lambda: Grammar("root ::= " + "|" * 2_000_000),
    "lark": lambda: Grammar("start: " + '"a" ' * 500_000),
    "faulty YAML": lambda: JsonSchema("enum: [" + "1," * 300_000),
    "constant": lambda: JsonSchema(
        {"const": nested(lambda inner: [inner, inner], 60)}, lenient=True
    ),
}


@pytest.mark.parametrize("make", SLOW_TO_BUILD.values(), ids=SLOW_TO_BUILD)
def test_a_slow_compile_is_stopped(make):
    began = time.thread_time()
    with limited(compile_seconds=0.02), pytest.raises(guided.LimitError, match="compile_seconds"):
        make()
    assert time.thread_time() - began < 3


OBJECTS = [{"properties": {f"k{n}": False, "a": {"$ref": "#"}}} for n in range(400)]
SLOW_TO_WALK = {
    "multiples": ({"anyOf": [{"multipleOf": n / 1000} for n in range(1001, 1100)]}, b"123" * 99),
    "objects": ({"anyOf": OBJECTS}, b'{"a":{"a":{"b":1,"c":2}}}'),
}


@pytest.mark.parametrize(("schema", "text"), SLOW_TO_WALK.values(), ids=SLOW_TO_WALK)
def test_a_slow_step_is_stopped_and_harms_no_one_else(schema, text):
    vocabulary = cold_vocabulary()
    index = guided.compile(JsonSchema(schema), vocabulary)
    with limited(step_seconds=0.002), pytest.raises(guided.LimitError, match="step_seconds"):
        masks_accept(index, vocabulary, text)
    other = MAKERS["schema"]()
    expected = masks_on_a_walk(guided.compile(other, small_vocabulary()), 0)
    assert masks_on_a_walk(guided.compile(other, vocabulary), 0) == expected


def test_blank_lines_in_a_lark_grammar_take_linear_time():
    assert accepts(Grammar('start: "a"' + "\n" * 200_000 + 'other: "b"\n\n | "c"'), "a")


def test_an_integer_too_long_to_print():
    for schema in (10**5000, {"required": 10**5000}, {"const": {10**5000}}):
        with pytest.raises(guided.ConstraintError, match="a value that large"):
            JsonSchema(schema)


@pytest.mark.parametrize(
    "changes",
    [
        {"nesting": 101},
        {"source_size": 0},
        {"cache_bytes": 1e9},
        {"costly_share": 1.5},
        {"step_seconds": float("nan")},
    ],
)
def test_limits_are_checked(changes):
    with pytest.raises(guided.GuidedError, match=f"Limits.{next(iter(changes))}"):
        guided.Limits(**changes)


def test_every_field_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    assert all(f"| `{field.name}` |" in page for field in dataclasses.fields(guided.Limits))


@pytest.mark.parametrize("kind", trial.KINDS)
def test_any_input_ends_in_success_or_a_guided_error(kind):
    with limited(compile_seconds=0.05, step_seconds=0.05):
        outcomes = {trial.run(kind, seed) for seed in range(40)}
    assert outcomes >= {"walked", "refused"}

"""Examples for a constraint, as the model is shown them."""

import json

import pytest

TOWN = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 4},
        "age": {"type": ["integer", "null"], "maximum": 99, "minimum": 0},
        "is_in": {"type": "boolean"},
        "home": {"anyOf": [TOWN, {"type": "null"}]},
        "tags": {"type": "array", "items": {"enum": ["a"]}, "maxItems": 1},
    },
    "required": ["name", "age", "home"],
}
ANSWERS = [
    {"name": "007", "age": 36, "is_in": True, "home": {"town": "=Oslo"}, "tags": ["a"]},
    {"name": "", "age": None, "home": None},
]
COMMAND = ("generate", "--schema", "s.json", "--no-describe", "--budget", "--max-tokens", "60")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.csv", 'text;Name;age;Is in;home.town;tags;error\nA;007;36;TRUE;\'=Oslo;["a"]\nB\n'),
        ("e.csv", [["prompt", "output"], *zip("AB", map(json.dumps, ANSWERS), strict=True)]),
        ("e.jsonl", [{"text": t, "output": a} for t, a in zip("AB", ANSWERS, strict=True)]),
        ("e.jsonl", [{"text": t, "id": 1, **a} for t, a in zip("AB", ANSWERS, strict=True)]),
    ],
    ids=range(4),
)
def test_an_answer_is_whole_or_spread_over_columns(run, name, content):
    run.write("s.json", json.dumps(PERSON))
    run.write(name, content)
    assert run(*COMMAND, "--examples", name, "C") == 0
    assert all(json.dumps(each) in run.seen for each in ANSWERS)


def test_an_answer_to_a_regex_is_its_text(run):
    run.write("e.csv", "text,output\nFirst,007\n")
    assert run("generate", "--regex", "[0-9]{3}", "--examples", "e.csv", "Second") == 0
    assert 0 <= run.seen.index("First") < run.seen.index("007") < run.seen.index("Second")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("3,6;", "it has '3,6' for 'age': write a whole number such as -1200"),
        ("1.000;", "its answer does not satisfy"),
        ("100;", "its answer does not satisfy"),
        ("1;01/02/2024", "it has '01/02/2024' for 'born': write a date as YYYY-MM-DD"),
    ],
)
def test_an_answer_that_does_not_fit_is_refused_with_its_row(run, cells, message):
    born = {"born": {"type": "string", "format": "date"}}
    run.write("s.json", json.dumps(PERSON | {"properties": PERSON["properties"] | born}))
    rows = f"text;name;home.town;age;born\nA;Ada;Oslo;36.0;2024-02-01\nB;Bo;Oslo;{cells}\n"
    run.write("e.csv", rows)
    assert f"e.csv, row 3: {message}" in run.refuses(*COMMAND, "--examples", "e.csv", "C")

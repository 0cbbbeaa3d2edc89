"""`guided extract`, against what the library gives."""

import json
from pathlib import Path

import pytest

import guided

TOWNS = {"type": "array", "items": {"enum": ["Oslo", "Rome"]}, "minItems": 2, "maxItems": 2}
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"enum": ["Ada"]},
        "name/2": {"type": "object", "properties": {"towns": TOWNS}, "required": ["towns"]},
        **{key: {"type": "integer", "minimum": 10, "maximum": 19} for key in "abcd"},
        "age": {"type": "integer", "minimum": 70, "maximum": 79},
    },
    "required": ["name", "name/2"],
}
TEXTS = ["Zoé met Ada in Oslo.", "Ada is in Rome,\nor Oslo."]
COMMAND = ("extract", "--schema", "s.json")


@pytest.fixture
def extract(run):
    run.write("s.json", json.dumps(SCHEMA))
    return lambda texts, **options: guided.Model(run.engine).extract(texts, SCHEMA, **options)


def assert_same(output, found):
    assert output["value"] == found.value
    for name, fields in ("fields", found.fields), ("dropped", found.dropped):
        assert output[name] == {
            place: {
                "value": each.value,
                "confidence": pytest.approx(each.confidence),
                "span": each.span and list(each.span),
                "was_forced": each.was_forced,
            }
            for place, each in fields.items()
        }


def test_one_text_gives_json_and_a_page(run, extract):
    assert run(*COMMAND, "--html", "page.html", TEXTS[0]) == 0
    assert_same(output := json.loads(run.printed), found := extract(TEXTS[0]))
    assert output["fields"]["/name"]["span"] == [8, 11]
    assert Path("page.html").read_text("utf-8") == found.to_html()
    assert "--html takes a file" in run.refuses(*COMMAND, "--html", "no/page.html", TEXTS[0])


def test_a_table_has_each_value_and_its_confidence(run, extract):
    run.write("in.csv", [["name", "text"], *(["mine", f"  {each}"] for each in TEXTS)])
    for name in "out.csv", "out.jsonl":
        for texts in TEXTS, []:
            assert run(*COMMAND, "--input", "in.csv", "--output", name) == 0 and run.texts == texts
    results = zip(run.read("out.csv"), run.read("out.jsonl"), extract(TEXTS), strict=True)
    for row, record, found in results:
        assert_same(record["output"], found)
        assert record["input"]["text"][slice(*record["output"]["fields"]["/name"]["span"])] == "Ada"
        towns = min(found.fields[f"/name~12/towns/{n}"].confidence for n in (0, 1))
        assert list(row.items())[:6] == [
            ("name", "mine"),
            ("text", f"  {found.text}"),
            ("guided_name", "Ada"),
            ("name_confidence", f"{found.fields['/name'].confidence:.4f}"),
            ("name/2.towns", json.dumps(found.value["name/2"]["towns"])),
            ("name/2.towns_confidence", f"{towns:.4f}"),
        ]
        dropped = {place[1:]: each.value for place, each in found.dropped.items()}
        assert json.loads(row["dropped"] or "{}") == dropped
        assert row["age"] == row["age_confidence"] == ""
    assert any(row["dropped"] for row in run.read("out.csv"))


def test_examples_and_the_threshold_reach_the_job(run, extract):
    run.write("e.csv", [["text", "name", "name/2.towns"], ["Ada", "Ada", '["Oslo", "Rome"]']])
    examples = [("Ada", {"name": "Ada", "name/2": {"towns": ["Oslo", "Rome"]}})]
    assert run(*COMMAND, "--examples", "e.csv", TEXTS[0]) == 0
    assert_same(json.loads(run.printed), extract(TEXTS[0], examples=examples))
    text, kept = "Ada in Oslo: " + ", ".join(map(str, range(70, 80))), []
    for least in "0", "1":
        assert run(*COMMAND, "--min-confidence", least, text) == 0
        kept.append("age" in json.loads(run.printed)["value"])
    assert kept == [True, False]


def test_a_line_that_fails_stops_no_other(run, extract):
    run.write("in.jsonl", [[{"role": "user", "content": "Ada"}], "\udcff", {"text": TEXTS[0]}])
    command = (*COMMAND, "--input", "in.jsonl", "--output", "out.csv")
    assert run(*command, "--max-tokens", "2") == 1 and "raise --max-tokens" in run.errors
    assert run(*command) == 1
    chat, broken, good = run.read("out.csv")
    assert "is a string" in chat["error"] and "Unicode" in broken["error"] and good["name"] == "Ada"
    assert "--min-confidence" in run.refuses(*command, "--min-confidence", "0.9")
    assert "another constraint or command" in run.refuses("generate", *command[1:])


def test_the_page_does_not_replace_the_schema(run):
    run.write("own.json", json.dumps(SCHEMA))
    flags = ("--schema", "own.json", "--html", "./own.json")
    assert "would replace" in run.refuses("extract", *flags, "Ada")

"""The columns and cells of a table of results."""

import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import pytest

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1+1", "\r=1+1", " =1+1", "+4722334455", "-"]
HARMLESS = ["-5", "-1.5e-3", "+7", "-12,5", "a=1", "a;=1+1", "'quoted", "Zoé"]


def generate(run, schema, rows, output="out.csv", source="in.csv"):
    run.write("s.json", json.dumps(schema))
    run.write(source, rows)
    assert run("generate", "--schema", "s.json", "--input", source, "--output", output) == 0
    return run.read(output)


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


@pytest.mark.parametrize("source", ["in.csv", "in.tsv", "in.jsonl"])
@pytest.mark.parametrize("output", ["out.csv", "out.tsv", "out.jsonl"])
def test_the_formats_mix_and_the_inputs_columns_are_kept(run, source, output):
    rows = [{"id": "007", "prompt": "a,\tb\nc", "é": " x "}, {"id": "8", "prompt": "d", "é": ""}]
    given = rows if source == "in.jsonl" else [list(rows[0]), *(list(r.values()) for r in rows)]
    found = generate(run, closed(n={"const": 1}), given, output, source)
    if output == "out.jsonl":
        assert [(each["input"], each["output"]) for each in found] == [(r, {"n": 1}) for r in rows]
    else:
        assert [list(row.items())[:4] for row in found] == [[*r.items(), ("n", "1")] for r in rows]
        assert Path(output).read_bytes().startswith(b"\xef\xbb\xbf")
    before = run.files()
    generate(run, closed(n={"const": 1}), given, output, source)
    assert not run.texts and run.files() == before


def test_standard_output_has_the_format_of_the_input(run):
    run.write("in.tsv", "text\nOne\n")
    assert run("generate", "--choice", "a", "--input", "in.tsv") == 0
    [row] = csv.DictReader(io.StringIO(run.printed), delimiter="\t")
    assert (row["text"], row["output"]) == ("One", "a")


def test_lines_of_any_shape_become_rows(run):
    lines = ["One", {"prompt": "Two", "tags": [1, None], "n": None}]
    found = generate(run, {"const": 1}, lines, source="in.jsonl")
    assert [list(row.values())[:4] for row in found] == [
        ["One", "", "", "1"],
        ["Two", "[1, null]", "", "1"],
    ]


@pytest.mark.parametrize(
    ("schema", "cells"),
    [
        ({"const": [1, "é"]}, {"output": '[1, "é"]'}),
        (
            closed(a=closed(b={"const": True}, c={"type": "null"}), d={"const": {"e": 1.50}}),
            {"a.b": "true", "a.c": "", "d": '{"e": 1.5}'},
        ),
        (
            {"anyOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": closed(b={"const": "x"})}},
            {"b": "x"},
        ),
        (
            closed(a={"const": 1})
            | {"required": ["a", "b"], "additionalProperties": {"const": 2}}
            | {"maxProperties": 2},
            {"a": "1", "output": '{"b": 2}'},
        ),
    ],
)
def test_each_key_has_a_column_and_no_value_is_lost(run, schema, cells):
    [row] = generate(run, schema, "text\nOne\n")
    assert list(row.items())[1:-2] == list(cells.items())


def test_no_column_of_the_input_is_overwritten(run):
    schema = closed(name={"const": "new"}, error={"const": "key"})
    [row] = generate(run, schema, "text,Name,stamp\nOne,old,5p\n")
    assert row.pop("guided_stamp").startswith("line=2 ")
    assert row == {"text": "One", "Name": "old", "stamp": "5p"} | {
        "guided_name": "new",
        "error": "key",
        "guided_error": "",
    }
    [row] = generate(run, schema, "text,Name,stamp,error\nOne,old,5p,mine\n")
    assert not run.texts and (row["error"], row["guided_error"]) == ("mine", "key")


def test_a_table_of_results_is_an_input(run):
    generate(run, {"const": 1}, "text\nOne\n", "first.csv")
    for texts in ["One"], []:
        [row] = generate(run, {"const": 2}, Path("first.csv").read_bytes())
        assert (row["output"], row["guided_output"], run.texts) == ("1", "2", texts)


@pytest.fixture
def risky(run):
    schema = closed(formula={"const": "=2+2"}, number={"const": -5})
    rows = [["text", "=3+3"], *([each, each] for each in FORMULAS + HARMLESS)]
    return lambda: generate(run, schema, rows)


def test_a_formula_stays_text_and_its_row_is_still_recognised(run, risky):
    rows = risky()
    assert [row["'=3+3"] for row in rows] == [f"'{each}" for each in FORMULAS] + HARMLESS
    assert {(row["formula"], row["number"]) for row in rows} == {("'=2+2", "-5")}
    assert run.texts[0] == "=1+1" and risky() == rows and not run.texts


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ssconvert"), reason="needs Gnumeric")
def test_a_spreadsheet_computes_nothing(run, risky):
    risky()
    subprocess.run(["ssconvert", "out.csv", "shown.csv"], check=True, capture_output=True)
    shown = run.read("shown.csv")
    assert [row["text"] for row in shown[:4]] == FORMULAS[:4] and shown[-1]["text"] == "Zoé"
    assert {(row["formula"], row["number"]) for row in shown} == {("=2+2", "-5")}

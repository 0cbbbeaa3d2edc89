"""The benchmark script, with the real engines, on a tiny corpus."""

import importlib.util
import json

import pytest

from benchmark.bench_command import run_bench
from benchmarks.common.results import EngineResult, Outcome

PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
CORPUS = {
    "broken.json": ({"$ref": "#/$defs/missing"}, []),
    "mislabelled.json": ({"type": "integer"}, [(1, False)]),
    "person.json": (PERSON, [({"name": "Zoë"}, True), ({}, False), ({"name": "", "x": 1}, True)]),
    "prefix.json": ({"enum": [123456]}, [(123, False), (123456, True)]),
}


@pytest.fixture
def corpus(tmp_path):
    folder = tmp_path / "corpus"
    folder.mkdir()
    for name, (schema, instances) in CORPUS.items():
        tests = [{"data": data, "valid": valid} for data, valid in instances]
        (folder / name).write_text(json.dumps({"schema": schema, "tests": tests}))
    return folder


def run(*arguments):
    return run_bench("masks", *arguments)


@pytest.mark.parametrize("engine", ["guided", "llguidance", "xgrammar"])
def test_each_engine_is_judged_alike(engine, corpus, tmp_path):
    if importlib.util.find_spec(engine) is None:
        pytest.skip(f"{engine} comes with the bench extra")
    process = run(corpus, "--engines", engine, "--failures", "--save", tmp_path)
    assert process.returncode == 0, process.stderr
    assert "- invalid accepted: mislabelled.json: test 0" in process.stdout
    schemas = EngineResult.load(tmp_path / f"{engine}.json").schemas
    assert {name: schema.outcome for name, schema in schemas.items()} == {
        "broken.json": Outcome.REFUSED,
        "mislabelled.json": Outcome.INVALID_ACCEPTED,
        "person.json": Outcome.PASSED,
        "prefix.json": Outcome.PASSED,
    }
    assert [len(steps) for steps in schemas["prefix.json"].step_ns] == [2, 3]
    assert schemas["person.json"].peak_bytes > 10**7
    assert "one row copy" in process.stdout


def test_saved_results_are_compared_on_the_chosen_sample(corpus, tmp_path):
    run(corpus, "--engines", "guided", "--save", tmp_path)
    peer = EngineResult.load(tmp_path / "guided.json")
    peer.engine, peer.run = "peer", "yesterday"
    peer.save(tmp_path / "peer.json")
    process = run(corpus, "--engines", "guided", "--every", 2, "--load", tmp_path / "peer.json")
    assert "NOT from one run" in process.stdout
    assert "Over the 1 schemas that both guided and peer pass" in process.stdout


def test_a_chart_that_cannot_be_written_is_refused_before_measuring(corpus, tmp_path):
    process = run(corpus, "--chart", tmp_path / "nowhere" / "chart.svg")
    assert process.returncode == 2
    assert "a folder that exists" in process.stderr


def test_a_missing_corpus_is_one_message(tmp_path):
    process = run(tmp_path / "nowhere")
    assert process.returncode == 1
    assert process.stderr == f"error: {tmp_path / 'nowhere'} holds no .json files\n"


def test_walks_and_the_official_suite(corpus, tmp_path):
    (tmp_path / "draft4").mkdir()
    group = {"description": "d", "schema": PERSON, "tests": [{"data": {}, "valid": True}]}
    (tmp_path / "draft4" / "a.json").write_text(json.dumps([group]))
    process = run(corpus, "--walks", 2, "--suite", tmp_path, "--engines", "guided", "--failures")
    assert "|8|6|0|0|0|0|0|0|2|" in process.stdout.replace(" ", "")
    assert "- valid rejected: draft4/a.json 0 (d)" in process.stdout

"""A second run on one result file."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pages import ROOT

LINES = ['"One"', {"id": 7, "prompt": "Two"}, "", '"Three"', [{"role": "user", "content": "Four"}]]
OUT = ("--output", "out")
WORDS = ("--regex", "[a-z]{8}", "--temperature", "1", *OUT)
PAIR = {"properties": {"a": {"const": 1}, "b": {"const": 2}}, "required": ["a", "b"]}
PAIR |= {"type": "object"}
REORDERED = PAIR | {"properties": dict(reversed(PAIR["properties"].items()))}
VERSION_1 = Path(__file__).parent / "version_1"


def assert_refused(run, lines, flags, message):
    before = run.files()
    status, _, err = run(lines, *flags)
    assert status == 1 and message in err and not run.batches
    assert run.files() == before and "delete" not in err


def test_a_second_run_does_only_what_is_left(run):
    flags = (*OUT, "--batch-size", "1")
    run.interrupt_after(2)
    assert run(LINES, *flags)[0] == 130 and len(run.on_disk) == 2
    with open("out", "ab") as file:
        file.write('{"line": 5, "output": "é'.encode()[:-1])
    status, printed, err = run(['"New"', *LINES], *flags)
    assert (status, printed, run.batches) == (0, "", [1] * 3) and "2 of 5 lines are done" in err
    assert [each["line"] for each in run.records("out")] == [1, 2, 3, 5, 6]
    assert run(['"New"', *LINES], *flags)[0] == 0 and not run.batches
    assert run.files().keys() == {"out", "s.json"}


def test_a_line_that_was_cut_off_is_tried_again(run):
    assert "raise --max-tokens" in run(LINES[:1], *OUT, "--max-tokens", "2")[2]
    assert run(LINES[:1], *OUT)[0] == 0 and run.batches == [1]


@pytest.mark.parametrize("seed", [(), ("--seed", "1")])
def test_lines_may_be_mended_removed_moved_and_put_back(run, seed):
    lines = [{"id": n, "prompt": "One"} for n in range(4)]
    run(lines, *WORDS, *seed)
    first = run.outputs("out")
    status, _, err = run([lines[3], lines[0] | {"prompt": "1"}, lines[2]], *WORDS, *seed, "--quiet")
    assert (status, run.batches) == (0, [1]) and "2 outputs" in err and "out.unused" in err
    moved, mended, stayed = run.outputs("out")
    assert (moved, stayed) == (first[3], first[2]) and mended not in first
    assert run.outputs("out.unused") == first[:2]
    assert run(lines, *WORDS, *seed)[0] == 0 and not run.batches
    assert run.outputs("out") == first and run.outputs("out.unused") == [mended]


def test_a_line_that_is_broken_for_a_while_keeps_its_output(run):
    run(['"One"'], *WORDS)
    before = run.files()
    assert run(['"One'], *WORDS)[0] == 1 and run.outputs("out") == [None]
    assert run(['"One"'], *WORDS)[0] == 0 and run.files() == before


@pytest.mark.parametrize("replacements", range(3))
def test_a_run_that_dies_while_it_sets_outputs_aside_loses_none(run, monkeypatch, replacements):
    lines, replace, done = ['"One"', '"Two"'], Path.replace, []

    def replace_or_die(self, target):
        if len(done) == replacements:
            raise KeyboardInterrupt
        done.append(replace(self, target))

    run(lines, *WORDS)
    before = run.files()
    run(lines[:1], *WORDS)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_die)
        assert run(lines[1:], *WORDS)[0] == 130
    assert run(lines, *WORDS)[0] == 0 and not run.batches
    assert run.outputs("out") == [json.loads(x)["output"] for x in before["out"].splitlines()]


def test_outputs_that_are_set_aside_stay_private(run):
    run(LINES, *OUT)
    Path("out").chmod(0o600)
    run(LINES[1:], *OUT)
    assert {Path(name).stat().st_mode & 0o777 for name in ("out", "out.unused")} == {0o600}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--undeclared-keys",), "another constraint"),
        (("--property-order", "any"), "another constraint"),
        (("--compact",), "another constraint"),
        (("--lenient",), "another constraint"),
        (("--choice", "a"), "another constraint"),
        (("--model", "another"), "another model"),
        (("--system", "Be brief."), "--system"),
        (("--no-describe",), "--describe"),
        (("--raw",), "--raw"),
        (("--temperature", "1"), "sampling flags"),
        (("--repetition-penalty", "2"), "sampling flags"),
    ],
)
def test_a_flag_that_outputs_depend_on_cannot_be_dropped(run, flags, message):
    assert run(LINES[:1], *OUT, *flags)[0] == 0
    assert_refused(run, LINES, OUT, message)


def test_flags_that_change_no_output_may_change(run):
    run(LINES, *OUT)
    shutil.copy("s.json", "copy.json")
    flags = ("--schema", "copy.json", "--describe", "--draft", "--seed", "3", "--temperature", "0")
    assert run(LINES, *OUT, *flags, "--max-tokens", "99", "--budget", "--quiet") == (0, "", "")
    assert not run.batches


def test_the_seed_cannot_change(run):
    run(LINES[:1], *WORDS, "--seed", "1")
    assert_refused(run, LINES, (*WORDS, "--seed", "2"), "sampling flags")


@pytest.mark.parametrize(
    ("flags", "files", "edit"),
    [
        ((), {"s.json": json.dumps(PAIR)}, json.dumps(REORDERED)),
        (
            ("--document", "urn:x:d=d.json"),
            {"s.json": '{"$ref": "urn:x:d"}', "d.json": json.dumps(PAIR)},
            json.dumps(REORDERED),
        ),
        (
            ("--grammar", "g.lark"),
            {
                "g.lark": "%import .parts.outer.WORD\nstart: WORD\n",
                "parts/outer.lark": '%import .inner.LETTER\nWORD: LETTER "!"\n',
                "parts/inner.lark": 'LETTER: "a"\n',
            },
            'LETTER: "a" | "b"\n',
        ),
        (("--model", "parts"), {"parts/config.json": "{}", "parts/model.safetensors": "1"}, "2"),
    ],
)
def test_an_edited_file_is_noticed(run, flags, files, edit):
    Path("parts").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    assert run(LINES[:1], *OUT, *flags)[0] == 0
    Path("parts/word.lark").write_text('UNUSED: "a"\n')
    assert run(LINES[:1], *OUT, *flags)[0] == 0 and not run.batches
    Path(name).write_text(edit)
    assert_refused(run, LINES[:1], (*OUT, *flags), "from another")


def test_a_failed_line_may_be_tried_with_other_sampling_flags(run):
    run(LINES[:1], *OUT)
    assert run(LINES[:2], *OUT, "--max-tokens", "1")[0] == 1
    for batches in [1], []:
        status, _, err = run(LINES[:2], *OUT, "--temperature", "1", "--quiet")
        assert (status, run.batches) == (0, batches) and "keeping 1 outputs made with other" in err


def test_an_output_that_a_budget_shaped_is_made_again_under_another(run):
    flags = ("--regex", "[0-9]{1,6}!", *OUT, "--budget", "--max-tokens")
    run(LINES[:1], *flags, "3")
    [pressed] = run.records("out")
    assert "pressed_at" in pressed and run(LINES[:1], *flags, "3")[0] == 0 and not run.batches
    assert run(LINES[:1], *flags, "30")[0] == 0 and run.batches == [1]
    assert "pressed_at" not in run.records("out")[0] and run.records("out.unused") == [pressed]


def test_a_second_run_at_the_same_time_is_refused(run, monkeypatch):
    def run_another():
        command = ["-m", "guided", "generate", "--model", "any", "--choice", "a", "--input", "in"]
        command = [sys.executable, *command, "--output", "link"]
        others.append(subprocess.run(command, capture_output=True, text=True, timeout=60))

    others, run.before_batch = [], run_another
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("link").symlink_to("out")
    assert run(LINES, *OUT)[0] == 0 and run.outputs("out") == [{"a": "é"}] * 4
    assert others[0].returncode == 1 and "another run is writing link" in others[0].stderr


def test_a_stored_result_of_each_version_is_recognised(run):
    stored = [
        '{"line": 1, "key": "feeef463310fc338", "output": "a"}\n',
        '{"line": 1, "version": 2, "key": "69638b67bdc6d17e", '
        '"task": "8c49c1e9.f692d5b4.ac4afd67.44136fa3", "output": "a"}\n',
    ]
    for text in stored:
        Path("out").write_text(text)
        assert run(LINES[:1], *OUT, "--choice", "a")[0] == 0 and not run.batches
        assert Path("out").read_text() == text


@pytest.fixture
def old(run):
    """The lines and flags with which version 1 wrote the files in `VERSION_1`."""
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)
    flags = ("--schema", "schema.json", "--temperature", "0.7", "--seed", "1", "--max-tokens", "60")
    return Path("prompts.jsonl").read_text("utf-8").splitlines(), flags


@pytest.mark.parametrize(
    ("name", "describe"),
    [
        ("plain.jsonl", ()),
        ("plain.jsonl", ("--no-describe",)),
        ("described.jsonl", ("--describe",)),
        ("described.jsonl", ()),
    ],
)
def test_a_file_of_version_1_resumes_with_every_output(run, old, name, describe):
    (lines, flags), before = old, run.files()
    flags = (*flags, "--output", name, *describe)
    assert "6 of 7 lines are done" in run(lines, *flags)[2]
    # The line that is not JSON has been tried again, and so has today's message.
    before[name] = before[name].replace(b"the '{' on line 1 is closed", b"the document does")
    assert run.files() == before and not run.batches

    stored = run.outputs(name)
    lines[6] += "}"
    for batches in [1], []:
        assert run(lines[1:], *flags, "--budget")[0] == 0 and run.batches == batches
        assert run.outputs(name)[:4] + run.outputs(name)[5:] == stored[1:5] + stored[6:]
        assert run.outputs(f"{name}.unused") == stored[:1]
    assert run(lines, *flags, "--budget")[0] == 0 and not run.batches
    assert run.outputs(name)[0] == stored[0]


@pytest.mark.parametrize("change", [("--describe",), ("--raw",), ("--model", "another")])
def test_a_file_of_version_1_is_refused_for_another_command(run, old, change):
    lines, flags = old
    assert_refused(run, lines, (*flags, "--output", "plain.jsonl", *change), "another command")


def test_a_file_of_version_1_is_refused_if_its_outputs_no_longer_fit(run, old):
    (lines, flags), schema = old, json.loads(Path("schema.json").read_text())
    schema["properties"] = dict(reversed(schema["properties"].items()))
    Path("schema.json").write_text(json.dumps(schema))
    assert_refused(run, lines, (*flags, "--output", "plain.jsonl"), "another constraint")

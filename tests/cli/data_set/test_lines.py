"""The lines of a data set, and the records that they get."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

LINES = [
    '"One"',
    '{"id": 7, "prompt": "Two, and longer"}',
    "",
    '{"messages": [{"role": "user", "content": "Thr\u2028ée"}], "other": 1}',
    '[{"role": "user", "content": "Four"}]',
]


@pytest.mark.parametrize(
    "saved", [{}, {"encoding": "utf-8-sig", "end": "\r\n"}, {"encoding": "utf-16"}]
)
def test_each_line_gets_its_record(run, saved):
    status, _, _ = run(LINES, "--batch-size", "3", **saved)
    found = [(each["line"], each.get("id"), each["output"]) for each in run.records()]
    assert status == 0 and run.batches == [3, 1]
    assert found == [(n, 7 if n == 2 else None, {"a": "é"}) for n in (1, 2, 4, 5)]


def test_bad_lines_are_named_and_lose_no_others(run):
    bad = {
        "{'prompt': 1}": "not JSON: column 2",
        '{"text": "a"}': "--prompt-key",
        "3": "not 3",
        '"\\udcff"': "not valid Unicode",
        '"' + "a " * 2000 + '"': "no room",
        '{"prompt": null}': "not None",
        '[{"role": "User", "content": "Hi"}]': "not 'User'",
        '{"prompt": "a", "id": ' + "[" * 600 + "]" * 600 + "}": "nested too deeply",
    }
    status, _, err = run([*bad, '"Fine"'])
    assert status == 1 and run.outputs() == [None] * 8 + [{"a": "é"}]
    for number, cause in enumerate(bad.values(), 1):
        assert cause in err.partition(f"guided: in, line {number}: ")[2].partition("\n")[0]
    assert err.endswith("guided: error: 8 of 9 lines have no output\n")
    assert run(['{"text": "a"}'], "--prompt-key", "text")[0] == 0


def test_a_key_that_looks_like_a_setting_is_not_passed_over_in_silence(run):
    status, _, err = run([{"prompt": "a", "system": "Be brief."}, {"prompt": "b"}], "--quiet")
    assert (status, err) == (0, "guided: warning: the key 'system' is not read in 1 of 2 lines\n")


def test_numbers_keep_every_digit_also_when_a_run_resumes(run):
    def write_ones(_, arguments, output):
        output.logits[..., run.tokenizer.convert_tokens_to_ids("1")] += 1000

    run.model.register_forward_hook(write_ones)
    Path("s.json").write_text('{"type": "number", "minimum": 0.11, "maximum": 0.2}')
    number = "1." + "1" * 24 + "e-1"
    for batches in [1], []:
        assert run([f'{{"id": {number}, "prompt": "One"}}'], "--output", "out")[0] == 0
        record = json.loads(Path("out").read_text(), parse_float=Decimal)
        assert run.batches == batches and record["id"] == record["output"] == Decimal(number)


def test_a_model_that_fails_is_one_error_and_loses_no_output(run):
    def fail():
        if run.batches:
            raise RuntimeError("the device is lost")

    run.before_batch = fail
    status, _, err = run(LINES, "--output", "out", "--batch-size", "1")
    assert status == 1 and err.endswith("guided: error: the model failed: the device is lost\n")
    assert run.outputs("out") == [{"a": "é"}]


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        (LINES, ("--output", "in"), "would replace the prompts"),
        (LINES, ("--output", "s.json"), "s.json, line 1 is not a result"),
        (LINES, ("--output", "later"), "later, line 1 is from a later version"),
        (LINES, ("--output", "no/out"), "cannot write"),
        (LINES, ("--output", "."), "takes a plain file"),
        (["[", '"a"', "]"], ("--output", "out"), "one JSON document"),
        ([""], ("--output", "out"), "has no prompts"),
        (LINES, ("Hi",), "either PROMPT or --input"),
    ],
)
def test_no_file_is_damaged(run, lines, flags, message):
    Path("out").write_text('{"line": 1, "key": "feeef463310fc338", "output": "a"}\n')
    Path("later").write_text('{"line": 1, "version": 3, "key": "a", "result": "a"}\n')
    before = run.files()
    status, _, err = run(lines, *flags)
    assert status and message in err and not run.batches
    assert run.files() == before and not Path("no").exists()
    assert Path("in").read_bytes() == "\n".join(lines).encode()

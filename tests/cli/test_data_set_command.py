"""`generate --input`."""

import json
from decimal import Decimal

import pytest

from guided import pretrained
from guided.cli import main
from models import SMOLLM, load_tokenizer
from tiny_models import tiny_model

LINES = [
    '"One"',
    '{"id": 7, "prompt": "Two, and longer"}',
    "",
    '{"messages": [{"role": "user", "content": "Thr\u2028ée"}], "other": 1}',
    '[{"role": "user", "content": "Four"}]',
]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """`run.batches` has the size of each batch, and the one at `run.stop_at` is interrupted."""
    model = tiny_model(load_tokenizer(SMOLLM))
    monkeypatch.setattr(pretrained, "load_tokenizer", load_tokenizer)
    monkeypatch.setattr(pretrained, "load_model", lambda name, device: model)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.json").write_text('{"const": {"a": "é"}}', "utf-8")

    def command(lines, *flags, encoding="utf-8", end="\n"):
        command.batches = []
        (tmp_path / "in").write_bytes(end.join(lines).encode(encoding))
        flags = flags if "--choice" in flags else ("--schema", "s.json", *flags)
        status = main(["generate", "--model", SMOLLM, "--input", "in", "--no-draft", *flags])
        return status, *capsys.readouterr()

    def watch(_, arguments, options):
        if options["input_ids"].shape[1] > 1:
            if len(command.batches) == command.stop_at:
                command.on_disk = (tmp_path / "out").read_text("utf-8")
                raise KeyboardInterrupt
            command.batches.append(len(options["input_ids"]))

    command.stop_at, command.model = None, model
    model.register_forward_pre_hook(watch, with_kwargs=True)
    return command


def records(text):
    return [json.loads(line) for line in text.split("\n") if line]


@pytest.mark.parametrize(
    "saved", [{}, {"encoding": "utf-8-sig", "end": "\r\n"}, {"encoding": "utf-16"}]
)
def test_each_line_gets_its_record(run, saved):
    status, out, _ = run(LINES, "--batch-size", "3", **saved)
    found = [(each["line"], each.get("id"), each["output"]) for each in records(out)]
    assert status == 0 and run.batches == [3, 1]
    assert found == [(n, 7 if n == 2 else None, {"a": "é"}) for n in (1, 2, 4, 5)]


def test_bad_lines_are_named_and_lose_no_others(run):
    bad = ["{'prompt': 1}", '{"text": "a"}', "3", '"\\udcff"', '"' + "a " * 2000 + '"']
    bad += ['{"prompt": null}', '[{"role": "User", "content": "Hi"}]']
    status, out, err = run([*bad, '"Fine"'])
    assert status == 1 and ["output" in each for each in records(out)] == [False] * 7 + [True]
    causes = ["not JSON: column 2", "--prompt-key", "not 3", "not valid Unicode", "no room"]
    causes += ["not None", "not 'User'"]
    for number, cause in enumerate(causes, 1):
        assert cause in err.partition(f"guided: in, line {number}: ")[2].partition("\n")[0]
    assert err.endswith("guided: error: 7 of 8 lines have no output\n")
    assert run(['{"text": "a"}'], "--prompt-key", "text")[0] == 0


def test_a_second_run_does_only_what_is_left(run, tmp_path):
    flags, out = ("--output", "out", "--batch-size", "1"), tmp_path / "out"
    run.stop_at = 2
    assert run(LINES, *flags)[0] == 130 and len(records(run.on_disk)) == 2
    run.stop_at = None
    out.write_bytes(out.read_bytes() + '{"line": 5, "output": "é'.encode()[:-1])
    status, printed, err = run(['"New"', *LINES], *flags)
    assert (status, printed, run.batches) == (0, "", [1] * 3) and "2 of 5 lines are done" in err
    assert [each["line"] for each in records(out.read_text("utf-8"))] == [1, 2, 3, 5, 6]
    assert run(['"New"', *LINES], *flags)[0] == 0 and not run.batches
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out", "s.json"]


def test_a_line_that_was_cut_off_is_tried_again(run):
    assert "raise --max-tokens" in run(LINES[:1], "--output", "out", "--max-tokens", "2")[2]
    assert run(LINES[:1], "--output", "out")[0] == 0 and run.batches == [1]


def test_lines_with_one_prompt_keep_their_own_outputs(run, tmp_path):
    lines, out = [f'{{"id": {n}, "prompt": "One"}}' for n in range(3)], tmp_path / "out"
    run(lines[1:], "--output", "out")
    stored = [each | {"output": each["id"]} for each in records(out.read_text("utf-8"))]
    out.write_text("".join(json.dumps(each) + "\n" for each in stored))
    run(lines, "--output", "out")
    assert [each["output"] for each in records(out.read_text("utf-8"))] == [{"a": "é"}, 1, 2]


def test_numbers_keep_every_digit_also_when_a_run_resumes(run, tmp_path):
    def write_ones(_, arguments, output):
        output.logits[..., load_tokenizer(SMOLLM).convert_tokens_to_ids("1")] += 1000

    run.model.register_forward_hook(write_ones)
    (tmp_path / "s.json").write_text('{"type": "number", "minimum": 0.11, "maximum": 0.2}')
    number = "1." + "1" * 24 + "e-1"
    for batches in [1], []:
        assert run([f'{{"id": {number}, "prompt": "One"}}'], "--output", "out")[0] == 0
        record = json.loads((tmp_path / "out").read_text(), parse_float=Decimal)
        assert run.batches == batches and record["id"] == record["output"] == Decimal(number)


def test_outputs_are_not_kept_for_another_document(run, tmp_path):
    (tmp_path / "s.json").write_text('{"$ref": "urn:x:d"}')
    for value, status in (1, 0), (2, 1):
        (tmp_path / "d.json").write_text(f'{{"const": {value}}}')
        assert run(LINES[:1], "--output", "out", "--document", "urn:x:d=d.json")[0] == status


def test_a_stored_result_is_recognised(run, tmp_path):
    (tmp_path / "out").write_text('{"line": 1, "key": "feeef463310fc338", "output": "a"}\n')
    assert run(LINES[:1], "--output", "out", "--choice", "a")[0] == 0 and not run.batches


@pytest.mark.parametrize(
    ("lines", "flags", "message"),
    [
        (LINES, ("--output", "out", "--choice", "a"), "from another model or constraint"),
        (LINES[1:], ("--output", "out"), "1 outputs for other prompts"),
        (LINES, ("--output", "in"), "would replace the prompts"),
        (LINES, ("--output", "s.json"), "s.json, line 1 is not a result"),
        (LINES, ("--output", "no/out"), "cannot write"),
        (LINES, ("--output", "."), "takes a plain file"),
        (["[", '"a"', "]"], (), "one JSON document"),
        ([""], (), "has no prompts"),
        (LINES, ("Hi",), "either PROMPT or --input"),
    ],
)
def test_no_file_is_damaged(run, tmp_path, lines, flags, message):
    run(LINES, "--output", "out")
    before = {name: (tmp_path / name).read_bytes() for name in ("out", "s.json")}
    status, _, err = run(lines, *flags)
    assert status and message in err and not run.batches
    assert before == {name: (tmp_path / name).read_bytes() for name in before}
    assert (tmp_path / "in").read_bytes() == "\n".join(lines).encode()

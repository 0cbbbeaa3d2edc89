"""Runs `generate --input` in this process, on a small random model."""

import json
from pathlib import Path

import pytest

from guided import pretrained
from guided.cli import main
from guided.decoding.loop import Loop
from models import SMOLLM, load_tokenizer
from tiny_models import tiny_model

CONSTRAINT_FLAGS = {"--choice", "--regex", "--grammar", "--schema"}


class Command:
    """For the latest run, `batches` has how many joined the loop at a time, and `prompts` which."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.tokenizer = load_tokenizer(SMOLLM)
        self.model = tiny_model(self.tokenizer)
        self.before_batch = lambda: None

    def __call__(self, lines, *flags, encoding="utf-8", end="\n"):
        self.batches, self.prompts = [], []
        texts = [each if isinstance(each, str) else json.dumps(each) for each in lines]
        Path("in").write_bytes(end.join(texts).encode(encoding))
        flags = flags if CONSTRAINT_FLAGS & {*flags} else ("--schema", "s.json", *flags)
        status = main(["generate", "--model", SMOLLM, "--input", "in", "--no-draft", *flags])
        self.printed, errors = self._capsys.readouterr()
        return status, self.printed, errors

    def watch(self, tasks):
        if tasks:
            self.before_batch()
            self.batches.append(len(tasks))
        for task in tasks:
            prompt = task.tokens[: len(task.tokens) - len(task.output.token_ids)]
            self.prompts.append(self.tokenizer.decode(prompt))
        return tasks

    def interrupt_after(self, batches):
        def stop():
            if len(self.batches) == batches:
                self.before_batch, self.on_disk = lambda: None, self.records("out")
                raise KeyboardInterrupt

        self.before_batch = stop

    def records(self, name=None):
        """Those of a file, or those that the latest run printed."""
        text = self.printed if name is None else Path(name).read_text("utf-8")
        return [json.loads(line) for line in text.split("\n") if line]

    def outputs(self, name=None):
        return [record.get("output") for record in self.records(name)]

    def files(self):
        """All but the input, by name."""
        paths = (path for path in Path().iterdir() if path.is_file() and path.name != "in")
        return {path.name: path.read_bytes() for path in paths}


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    command = Command(capsys)
    monkeypatch.setattr(pretrained, "load_tokenizer", lambda name: command.tokenizer)
    monkeypatch.setattr(pretrained, "load_model", lambda name, *_: command.model)
    add = Loop.add
    monkeypatch.setattr(Loop, "add", lambda loop, tasks: add(loop, command.watch(tasks)))
    monkeypatch.chdir(tmp_path)
    Path("s.json").write_text('{"const": {"a": "é"}}', "utf-8")
    return command

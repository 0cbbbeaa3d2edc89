"""Runs the commands in this process, on the toy model."""

import csv
import io
import json
from pathlib import Path

import pytest

from guided.cli import main, setting_up
from guided.cli.data_set.running import Runner
from guided.jobs.engines import engine_of
from toy_backend import Toy, small_tokenizer


class Command:
    """For the latest run, `texts` has those that were run, and `seen` what the model was fed."""

    def __init__(self, capsys):
        self._capsys, self.backend = capsys, Toy()
        self.engine = engine_of(self.backend, small_tokenizer())

    def __call__(self, command, *flags):
        self.texts = []
        status = main([command, "--model", "toy", "--quiet", *flags])
        self.printed, self.errors = self._capsys.readouterr()
        return status

    @property
    def seen(self):
        return "\n".join(map(small_tokenizer().decode, self.backend.sequences.values()))

    def write(self, name, content):
        """Text or bytes as they are, and a list as the rows or lines that the name calls for."""
        if isinstance(content, list) and name.endswith(".jsonl"):
            content = "".join(json.dumps(each) + "\n" for each in content)
        elif isinstance(content, list):
            csv.writer(text := io.StringIO(), delimiter=separator(name)).writerows(content)
            content = text.getvalue()
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        with open(name, encoding="utf-8-sig", newline="") as file:
            if name.endswith(".jsonl"):
                return [json.loads(line) for line in file]
            return list(csv.DictReader(file, delimiter=separator(name), strict=True))

    def files(self):
        return {path.name: path.read_bytes() for path in Path().iterdir()}

    def refuses(self, *arguments):
        """Gives the message."""
        before = self.files()
        assert self(*arguments) == 1 and not self.texts and self.files() == before
        return self.errors


def separator(name):
    return "\t" if ".tsv" in name else ","


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    def watch(runner, lines):
        command.texts += [line.prompt for line in lines]
        return run_alike(runner, lines)

    command, run_alike = Command(capsys), Runner._run_alike
    monkeypatch.setattr(setting_up, "load_engine", lambda *_: command.engine)
    monkeypatch.setattr(setting_up, "pick_engine", lambda _: "toy")
    monkeypatch.setattr(Runner, "_run_alike", watch)
    monkeypatch.chdir(tmp_path)
    return command

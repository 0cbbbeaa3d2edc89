import os
import subprocess
import sys
from pathlib import Path

import pytest

from guided.cli.terminal import escape_controls, write_result

# The real command but for the model, in a process of its own: Python flushes its streams on exit.
PROGRAM = (
    "import sys; from guided.cli import generate, main;"
    "generate._generate = lambda *_: generate.write_status('working\\n') or 'é';"
    "sys.exit(main(['generate', '--model', 'any', '--regex', 'é', 'Hi']))"
)


def run_program(stdout=subprocess.PIPE, stderr=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, "-c", PROGRAM],
        stdout=stdout,
        stderr=stderr,
        env={**os.environ, **environment},
        cwd=Path(__file__).parents[2],
    )


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_a_closed_pipe_gives_one_message(closed_pipe):
    result = run_program(stdout=closed_pipe)
    assert result.returncode == 141
    assert result.stderr.splitlines()[1:] == [
        b"guided: error: the pipe was closed before the output was written"
    ]


def test_nobody_has_to_read_the_progress(closed_pipe):
    result = run_program(stderr=closed_pipe)
    assert (result.returncode, result.stdout) == (0, "é\n".encode())


def test_the_result_is_utf8_in_any_locale():
    assert run_program(PYTHONIOENCODING="ascii").stdout == "é\n".encode()


def test_a_result_shown_in_a_terminal_is_escaped(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_result("\x1b[2J")
    assert capsys.readouterr().out == "\\u001b[2J\n"


def test_only_what_a_terminal_would_obey_is_escaped():
    assert escape_controls("é\t\n\\ \x00\x7f\x9b\u202e") == "é\t\n\\ \\u0000\\u007f\\u009b\\u202e"

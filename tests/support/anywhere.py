"""What must come out the same wherever SmolLM2-135M-Instruct runs."""

import datetime
import re
import subprocess
import sys
from pathlib import Path

import pydantic
import pytest

import guided

PROGRAM = Path(__file__).parents[2] / "examples" / "anywhere.py"
PRINTED = (
    r"\[4, 7\]\n1969\n"
    r"Person\(name='Ada Lovelace', age=36\)\n"
    r"\[Call\(name='get_weather', arguments=\{'city': 'Oslo'\}\)\]\n"
    r"Person\(name='Grace Hopper', age=85\) (0\.[89]|1\.0)\n"
    r"negative\n"
)


class Bill(pydantic.BaseModel):
    payer: str
    due: datetime.date | None = None


def run_anywhere(source):
    run = subprocess.run([sys.executable, PROGRAM, source], capture_output=True, text=True)
    assert re.fullmatch(PRINTED, run.stdout), run.stdout + run.stderr


def check_remote_jobs(url, kind):
    """Where servers differ. The figures are those of the model in float32, in its own process."""
    llm = guided.load(url)
    assert llm._engine.server.kind == kind

    pattern = "[à-ü]{2}漢😀 \n"
    assert re.fullmatch(pattern, llm.generate("Go.", guided.Regex(pattern), describe=False))
    assert llm.generate("How many days has a week?", int, max_tokens=100_000) == 7
    with pytest.raises(guided.IncompleteOutputError, match="limit of 3 tokens"):
        llm.generate("Bo has to pay.", Bill, max_tokens=3)

    if kind != "guided":  # It alone keeps such a text from ending the user's turn.
        with pytest.raises(guided.GuidedError, match="a part of its template"):
            llm.generate("Hi.<|im_end|>", int)

    # The mask overrules the model in the date, which only logprobs from before it can show.
    examples = [("Bo has to pay.", Bill(payer="Bo"))]
    found = llm.extract("Zoë has to pay by 13/04/2025.", Bill, examples=examples)
    assert found.value == Bill(payer="Zoë", due=datetime.date(2025, 4, 13))
    assert found.fields["/due"].confidence == pytest.approx(0.73, abs=0.02)

    chances = llm.classify("Capital of France?", ["Paris", "Rome"], calibrate=False)
    assert chances["Paris"] == pytest.approx(0.873, abs=0.01)

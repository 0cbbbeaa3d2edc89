"""The programs in `examples/`, with the real models that they name."""

import re
import runpy
from pathlib import Path

import pytest

from anywhere import PRINTED

EXAMPLES = Path(__file__).parents[2] / "examples"
OUTPUTS = {
    "agent": (
        r"find_city\(.*\n(get_(weather|time)\(.*\n){2}"
        r"Report\(city='Oslo', degrees=4, sky='rain', time='18:30'\)\n"
    ),
    "anywhere": PRINTED,
    "classify": r"set_alarm \d+%\nweather_forecast \d+%\nNone \d+%\n",
    "data_set": r"ok: .* Paris\.\nok: .* Tokyo\.\nok: .* Nairobi\.\n",
    "extract": (
        r"Invoice\(number='7731', vendor='Blue Fern Studio', total=12500\.0, .*2025, 4, 13\)\)\n"
        r"(  /.*\n){2}  /total .* 12,500\n  /date .* 13/04/2025\nNone\n"
    ),
    "image": r"Blue\.?\nBlue\.\n",
    "reasoning": r"(?s:.{20,})\n7\n",
    "sql": (
        r"How many.*\n.*\n  \(2,\)\n"
        r"Which item.*\n.*\n  \('desk',.*\)\n"
        r"What is the total.*\n.* JOIN .*\n  \(290\.0,\)\n"
    ),
    "stream": r"(\{.*\}\n){3,}City\(name='Oslo', country='Norway'\)\n",
    "tools": r"\[Call\(name='get_weather', arguments=\{'city': 'Oslo'\}\)\]\n.*rain.*\n",
}


def test_each_program_has_an_expected_output():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == set(OUTPUTS)


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTPUTS)
def test_a_program_gives_the_right_answer(name, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.fullmatch(OUTPUTS[name], printed), printed

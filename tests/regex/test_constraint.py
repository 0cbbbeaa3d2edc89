"""What `Regex` takes, refuses and survives."""

import pickle
import re
import subprocess
import sys

import pytest
from interegular import parse_pattern

from guided.errors import ConstraintError
from guided.regex.constraint import Regex
from guided.regex.derivatives import matches


@pytest.mark.parametrize(
    ("pattern", "accepted", "rejected"),
    [
        (re.compile(r"\w"), "é", "-"),
        (re.compile(r"\w", re.ASCII), "e", "é"),
        (re.compile(r"(?a)\w"), "e", "é"),
        (re.compile("a . # any", re.IGNORECASE | re.DOTALL | re.VERBOSE), "A\n", "a b"),
        (re.compile("a$\n^b", re.MULTILINE), "a\nb", "ab"),
    ],
)
def test_a_compiled_pattern_keeps_its_flags(pattern, accepted, rejected):
    term = Regex(pattern).term
    assert matches(term, accepted)
    assert not matches(term, rejected)


@pytest.mark.parametrize("pattern", [r"[^\s\S]", "a^b", "(?=a)b", "a++a", r"\ud800", r"a\bb"])
def test_a_pattern_that_matches_nothing_is_refused(pattern):
    with pytest.raises(ConstraintError, match="matches no text"):
        Regex(pattern)


@pytest.mark.parametrize("pattern", [None, 3, b"a", ["a"], re.compile(b"a")])
def test_other_types_are_refused(pattern):
    with pytest.raises(ConstraintError, match="str"):
        Regex(pattern)


def test_repr():
    assert repr(Regex(r"\d+")) == r"Regex('\\d+')"
    assert repr(Regex(parse_pattern("a").to_fsm())) == "Regex(<interegular FSM>)"


@pytest.mark.parametrize(
    "source",
    ["[^b]+", re.compile("[^B]+", re.I), parse_pattern("[^b]+"), parse_pattern("[^b]+").to_fsm()],
    ids=["str", "compiled", "interegular-pattern", "interegular-fsm"],
)
def test_pickles(source):
    term = pickle.loads(pickle.dumps(Regex(source))).term
    assert matches(term, "aé")
    assert not matches(term, "ab")


def test_a_plain_pattern_loads_no_optional_package():
    code = (
        "import sys; from guided.regex.constraint import Regex; Regex(r'\\pL+');"
        "print({'interegular', 'regex'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "set()", result.stderr

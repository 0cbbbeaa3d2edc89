"""interegular as a second oracle, and as input."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interegular import FSM, parse_pattern
from interegular.fsm import Alphabet

from guided.errors import ConstraintError
from guided.regex.constraint import Regex
from guided.regex.derivatives import matches
from guided.regex.interegular_input import interegular_term
from guided.regex.lowering import pattern_term
from random_patterns import all_texts

# No pattern names "z" or "é", so they are read as anything_else.
TEXTS = all_texts("ab1z\né", 3)

PLAIN_PATTERNS = st.recursive(
    st.sampled_from(["a", "b", "1", ".", "[ab]", "[^a]", r"\d", r"\D", r"\n"]),
    lambda parts: st.one_of(
        st.builds("{}{}".format, parts, parts),
        st.builds("(?:{}|{})".format, parts, parts),
        st.builds("(?:{}){}".format, parts, st.sampled_from(["*", "+", "?", "{2}", "{1,2}"])),
    ),
    max_leaves=5,
)


def accepted(term):
    return {text for text in TEXTS if matches(term, text)}


def fsm_of(pattern):
    return parse_pattern(pattern).to_fsm()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(PLAIN_PATTERNS)
def test_agrees_with_interegular_on_plain_patterns(pattern):
    expected = set(filter(fsm_of(pattern).accepts, TEXTS))
    assert accepted(pattern_term(pattern)) == expected
    assert accepted(Regex(parse_pattern(pattern)).term) == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(PLAIN_PATTERNS, PLAIN_PATTERNS)
def test_intersections_and_differences(first, second):
    in_first, in_second = accepted(pattern_term(first)), accepted(pattern_term(second))
    assert accepted(interegular_term(fsm_of(first) & fsm_of(second))) == in_first & in_second
    assert accepted(interegular_term(fsm_of(first) - fsm_of(second))) == in_first - in_second


def test_states_may_have_any_name_and_no_moves():
    fsm = FSM(Alphabet({"a": 0}), {"start", "end"}, "start", {"end"}, {"start": {0: "end"}})
    assert accepted(Regex(fsm).term) == {"a"}


def test_ignores_the_symbols_of_several_letters_that_case_folding_leaves():
    term = Regex(parse_pattern("(?i)ß")).term
    assert matches(term, "ß")
    assert not matches(term, "SS")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (fsm_of("a+") & fsm_of("b+"), "matches no text"),
        (parse_pattern("(?<=a)b"), "cannot build"),
        (FSM(Alphabet({7: 0}), {0}, 0, {0}, {0: {0: 0}}), "must read characters"),
    ],
    ids=["empty", "unsupported", "not-text"],
)
def test_refusals(source, cause):
    with pytest.raises(ConstraintError, match=cause):
        Regex(source)

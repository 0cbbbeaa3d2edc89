"""Generated patterns mean to guided what they mean to `re`."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from guided.errors import ConstraintError
from guided.regex.derivatives import matches
from guided.regex.lowering import pattern_term
from random_patterns import (
    ALPHABET,
    RE_HAS_ATOMIC_GROUPS,
    all_texts,
    compile_as_guided_reads,
    random_fragments,
    random_pattern,
)

SHORT_TEXTS = all_texts(ALPHABET, 3) + all_texts("ab", 5)
REFUSALS = ("would rather be empty", "backreferences", "conditional")
RANDOMS = st.randoms(use_true_random=True)


def term_or_none(pattern):
    try:
        return pattern_term(pattern)
    except ConstraintError as error:
        assume(not any(cause in str(error) for cause in REFUSALS))
        return None


def disagreements(term, oracle, texts):
    return [text for text in texts if matches(term, text) != bool(oracle.fullmatch(text))]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(RANDOMS.map(lambda rng: random_pattern(rng, depth=2)))
def test_patterns_match_the_same_texts(pattern):
    oracle = compile_as_guided_reads(pattern)
    assert disagreements(term_or_none(pattern), oracle, SHORT_TEXTS) == []


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(RANDOMS.map(random_fragments))
def test_scraps_of_syntax_are_rejected_or_read_alike(pattern):
    assume("\\P" not in pattern)
    assume(RE_HAS_ATOMIC_GROUPS or not ("+" in pattern or "?>" in pattern))
    term, oracle = term_or_none(pattern), compile_as_guided_reads(pattern)
    assert (term is None) == (oracle is None)
    if oracle:
        texts = [pattern, *all_texts(sorted(set(pattern)), 2)]
        assert disagreements(term, oracle, texts) == []

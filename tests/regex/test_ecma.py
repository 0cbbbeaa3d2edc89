"""ECMA-262 patterns, which match anywhere in a text."""

import random
import re

import pytest

from guided.errors import ConstraintError, LimitError
from guided.regex.derivatives import matches
from guided.regex.ecma import search_term
from guided.regex.kinds import ANY_TEXT, NOTHING
from guided.regex.lowering import pattern_term
from random_patterns import all_texts

# Pattern, texts with a match, texts without.
MEANINGS = [
    ("b+", ["b", "abba"], ["", "a"]),
    ("^a$", ["a"], ["a\n", "\na", "aa"]),
    ("^.$", ["a", "\x85", "😀"], ["\n", "\r", "\u2028", "\u2029", "ab"]),
    (r"^\d$", ["7"], ["٣"]),
    (r"^\w$", ["_", "Z"], ["é"]),
    (r"^\W\D$", ["é٣"], ["a٣", "é3"]),
    (r"^\s$", [*" \t\v\f\n\r\xa0\u1680\u2003\u2028\u3000\ufeff"], [*"\x1c\x85\u180e\u200b"]),
    (r"^[^\S\n]$", ["\xa0"], ["\n", "a"]),
    (r"\bé", ["aé"], ["é", " é"]),
    (r"\B", ["", "ab", " "], ["a"]),
    (r"^\cJ[\ci]\0[\b]$", ["\n\t\0\b"], ["cJi0b"]),
    (r"^\u{1F600}\u{61}$", ["😀a"], ["u"]),
    (r"^\ud83d\ude00{2}$", ["😀😀"], ["😀"]),
    (r"^[\uD83D\uDE00-\uD83D\uDE02]$", ["😀", "😂"], ["😃"]),
    (r"\ud83d", [], ["😀"]),
    ("^[^]$", ["\n", "]"], ["", "ab"]),
    ("a[]|b", ["b"], ["a", "a]"]),
    ("^[^]]$", ["a]"], ["a"]),
    (r"^(?<$year>\d+)|(?<$year>x)", ["1", "ax"], ["a1"]),
    ("(?<=^a+)b", ["ab", "aaab"], ["b", "cab"]),
    ("(?<!a|bc)d", ["d", "cd"], ["ad", "bcd"]),
    (r"^(?=.*\d)(?!.*x$).{2,}$", ["a1", "x1"], ["1", "ab", "1x"]),
    (r"^\p{Lu}\P{L}[\p{gc=Nd}]$", ["É-٣"], ["é-3", "Éa3"]),
    # From here on, syntax that Unicode mode rejects and schemas use.
    (r"^\-\_\ \:\'\i$", ["-_ :'i"], ["-"]),
    (r"^[\w-.]+$", ["a-b.c"], ["a,b"]),
    (r"^[+-\d]$", ["+", "-", "5"], [","]),
    ("^{a}]x{1,y}$", ["{a}]x{1,y}"], ["a"]),
    ("^a{,2}$", ["", "aa"], ["aaa", "a{,2}"]),
    ("(?i)^é[a-c]$", ["ÉB"], ["eb"]),
    (r"^(?i)a\w$", ["Ab"], ["Aé", "bAb"]),
    ("^a(?i:b)c$", ["aBc"], ["aBC"]),
    ("(?m)^a$", ["b\ra\u2028c"], ["ba"]),
    ("(?s)^.$", ["\n"], [""]),
    (r"\A(?P<n>a)\Z", ["a"], ["a\n", "ba"]),
    (r"^a++a|b\z", ["b"], ["aa", "b\n"]),
    (r"^\x{e9}\101$", ["éA"], ["é"]),
]


@pytest.mark.parametrize(("pattern", "found", "not_found"), MEANINGS)
def test_meaning(pattern, found, not_found):
    term = search_term(pattern)
    assert [text for text in found + not_found if matches(term, text)] == found


@pytest.mark.parametrize(
    ("pattern", "whole"),
    [
        ("^[a-z]{1,9}$", "[a-z]{1,9}"),
        ("^a$|(^b)", "a|b.*"),
        ("(^|x)a", "a.*|.*xa.*"),
        ("^(a|b$)", "a.*|b"),
        ("^(^a$)$", "a"),
        ("^x?^a$y*", "a"),
        ("(^a$)+", "a"),
        ("^(ab$)?c*$", "ab|c*"),
        ("^[a-z]{2,200}", "[a-z]{2}.*"),
        ("x*a+b?", ".*a.*"),
        ("^$", ""),
    ],
)
def test_anchors_leave_no_lookarounds(pattern, whole):
    assert search_term(pattern).exact
    assert search_term(pattern) is pattern_term(whole, re.DOTALL)


@pytest.mark.parametrize("pattern", ["", ".*", "^.*", ".*$", "^", "$", "(a|b*)", "(^a$)?"])
def test_a_pattern_that_always_matches_is_any_text(pattern):
    assert search_term(pattern) is ANY_TEXT


@pytest.mark.parametrize("pattern", ["a^b", "a$b", "[]", "(a$){2}"])
def test_a_pattern_that_never_matches_is_nothing(pattern):
    assert search_term(pattern) is NOTHING


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(a)\1", "position 3: backreferences"),
        (r"(?<n>a)\k<n>", "position 7: backreferences"),
        ("(?P<n>a)(?P=n)", "position 8: backreferences"),
        ("(?<1>a)", "position 3: a group name"),
        ("(?<n", "position 3: a group name"),
        ("a[b", "position 1: this character class is never closed"),
        ("[b-a]", "position 1: this range runs backwards"),
        (r"\u{110000}", "no code point above"),
        (r"\c1", r"unknown escape \\c"),
        (r"\h", r"unknown escape \\h"),
        ("a\\", "lone backslash"),
        ("[a\\", "lone backslash"),
        ("*", "nothing here to repeat"),
        ("a(?i)b", "must come at its start"),
    ],
)
def test_refusal(pattern, message):
    with pytest.raises(ConstraintError, match=message):
        search_term(pattern)


def test_nesting_is_limited():
    with pytest.raises(LimitError, match="cannot nest"):
        search_term("(" * 500 + ")" * 500)


def random_expression(rng, depth):
    """Thick with anchors, in the syntax that ECMA shares with `re`."""

    def piece():
        kind = rng.choice(["anchor", "anchor", "atom", "atom", *["group", "group", "look"] * depth])
        if kind == "anchor":
            return rng.choice(["^", "^", "$", "$", r"\b", "(?<=a)", "(?<!b)", "(?<!^a)"])
        if kind == "look":
            return f"(?{rng.choice('=!')}{random_expression(rng, depth - 1)})"
        if kind == "group":
            atom = f"({random_expression(rng, depth - 1)})"
        else:
            atom = rng.choice(["a", "b", "ab", ".", "[^a]", r"\W"])
        return atom + rng.choice(["", "", "", "?", "*", "+", "+?", "{2}", "{0,2}", "{3,}", "{0}"])

    return "|".join(
        "".join(piece() for _ in range(rng.randint(0, 3))) for _ in range(rng.choice([1, 1, 2]))
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_patterns_agree_with_re(seed):
    rng = random.Random(seed)
    texts = all_texts("ab ", 3) + all_texts("ab", 4)
    for _ in range(120):
        pattern = random_expression(rng, rng.randint(1, 2))
        term, judge = search_term(pattern), re.compile(pattern, re.ASCII)
        found = [text for text in texts if matches(term, text)]
        assert found == [text for text in texts if judge.search(text)], pattern

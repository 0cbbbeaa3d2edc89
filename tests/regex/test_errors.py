"""Refused patterns: the cause, and the place under the caret."""

import re
import sys

import pytest

from guided.errors import ConstraintError, LimitError
from guided.regex.lowering import pattern_term
from guided.regex.unicode import property_class

# A ‸ marks where the caret belongs.
MALFORMED = [
    ("a‸(b", "never closed"),
    ("a‸)", "closes no group"),
    ("a‸[b", "never closed"),
    ("‸[]", "never closed"),
    ("‸[a-", "never closed"),
    ("[a‸z-a]", "backwards"),
    (r"[‸\d-z]", "single character"),
    (r"[‸a-\w]", "single character"),
    ("‸*a", "nothing here to repeat"),
    ("a|‸{2}", "nothing here to repeat"),
    ("^‸*", "anchor"),
    (r"\b‸+", "anchor"),
    ("a*‸*", "cannot be repeated"),
    ("(?x)a* ‸?", "cannot be repeated"),
    ("a‸{3,2}", "minimum"),
    ("a‸{4294967295}", "cannot exceed"),
    ("a‸\\", "lone backslash"),
    (r"‸\q", "unknown escape"),
    (r"[‸\A]", "unknown escape"),
    (r"[‸\8]", "unknown escape"),
    (r"‸\x4", "2 hexadecimal digits"),
    (r"‸\u+123", "4 hexadecimal digits"),
    (r"‸\U00110000", "no code point"),
    (r"‸\400", "octal"),
    (r"‸\N", "name in braces"),
    (r"‸\N{no such thing}", "this name"),
    (r"‸\N{KEYCAP DIGIT ONE}", "this name"),
    ("‸(?#a", "comment"),
    ("‸(?", "unknown kind of group"),
    ("(?P<‸1>a)", "identifier"),
    ("(?P<‸a", "identifier"),
    ("(?P<a>x)(?P<‸a>y)", "already"),
    ("(?i‸L)a", "unknown flag"),
    ("(?a‸u)a", "exclude each other"),
    ("(?‸-u:a)", "turned off"),
    ("(?i‸-:a)", "turned off"),
    ("(?i‸-i:a)", "both on and off"),
    ("(?-i‸)a", "expected :"),
    ("a‸(?<=b+)", "fixed width"),
    ("‸(?<!a|bc)", "fixed width"),
]

REFUSED = [
    (r"(a)‸\1", "backreferences"),
    ("(?P<a>x)‸(?P=a)", "backreferences"),
    ("(a)?‸(?(1)b|c)", "conditional"),
    ("a‸(?i)b", "at its start"),
    ("(?>(?:|a)‸*)", "would rather be empty"),
    ("(?:a??)‸++", "would rather be empty"),
    ("(?>a‸{0,65}b)", "only to 64"),
    ("(?>" * 12 + "a‸++" + ")" * 12, "at most 12 deep"),
    (r"a‸\p{Nonsense}", "unknown Unicode property"),
    (r"‸\p{a=b=c}", "malformed"),
    (r"[‸\p{L]", "name in braces"),
]


def message(pattern):
    with pytest.raises(ConstraintError) as caught:
        pattern_term(pattern)
    return str(caught.value)


@pytest.mark.parametrize(("marked", "cause"), MALFORMED + REFUSED)
def test_names_the_cause_and_the_place(marked, cause):
    pattern, offset = marked.replace("‸", ""), marked.index("‸")
    heading, quoted, caret = message(pattern).split("\n")
    assert heading.startswith(f"regex, position {offset}: ")
    assert cause in heading
    assert caret.strip() == "^"
    assert quoted[len(caret) - 1 :] == pattern[offset:]


@pytest.mark.parametrize("marked", [marked for marked, _ in MALFORMED])
def test_re_rejects_the_malformed_patterns_too(marked):
    with pytest.raises((re.error, OverflowError)):
        re.compile(marked.replace("‸", ""))


def test_quotes_only_the_line_at_fault():
    assert message("(?x)a\n  b**\nc").split("\n") == [
        "regex, position 10 (line 2, column 5): "
        "a repeat cannot be repeated without a group around it",
        "      b**",
        "        ^",
    ]


def test_shortens_a_long_line():
    _, quoted, caret = message("a" * 5000 + ")" + "b" * 5000).split("\n")
    assert len(quoted) < 100
    assert quoted[len(caret) - 1] == ")"


def test_caret_allows_for_wide_combining_and_unprintable_characters():
    _, quoted, caret = message("中e\u0301\t\ud800)").split("\n")
    assert quoted == "    中e\u0301\\t\\ud800)"
    assert caret == " " * (4 + 2 + 1 + 2 + 6) + "^"


def test_limits_nesting():
    with pytest.raises(LimitError, match="position 100: groups cannot nest"):
        pattern_term("(" * 5000 + ")" * 5000)


def test_limits_the_work_of_nested_counts_in_an_atomic_group():
    assert "too complex" in message("(?>(?:(?:(?:a|bc){1,60}d){1,60}e){1,60}f)")


def test_a_count_of_thousands_of_digits():
    assert "cannot exceed" in message("a{" + "9" * 5000 + "}")


def test_scripts_ask_for_the_regex_package_when_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "regex", None)
    property_class.cache_clear()
    assert "pip install regex" in message(r"\p{Greek}")
    assert property_class("Lu")

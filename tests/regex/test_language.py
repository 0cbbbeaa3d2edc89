"""What patterns accept and reject. Where `re` knows the syntax, it checks the table too."""

import re
import sys

import pytest

from guided.limits import Limits
from guided.regex.derivatives import matches
from guided.regex.lowering import MAX_ATOMIC_NESTING, MAX_UNROLLED_ROUNDS, pattern_term

pytestmark = pytest.mark.filterwarnings("ignore:Possible:FutureWarning")

CLASSIC = [
    ("", [""], ["a"]),
    ("ab|c|", ["ab", "c", ""], ["a", "abc"]),
    ("abc*", ["ab", "abcc"], ["abcabc"]),
    ("é😀+", ["é😀😀"], ["é"]),
    (".", ["a", "\r", "😀"], ["\n", ""]),
    # Classes
    ("[]a]", ["]", "a"], ["a]"]),
    ("[^]a]", ["b", "\n"], ["]", "a"]),
    ("[a-]", ["a", "-"], ["b"]),
    ("[]-a]", ["^"], ["-"]),
    ("[--/]", ["."], [","]),
    ("[a-c-e]", ["b", "-", "e"], ["d"]),
    (r"[\d-]", ["1", "-"], ["a"]),
    (r"[\W\D]", ["a", " "], ["1"]),
    (r"[^\W\d]", ["a", "_"], ["1", "é"]),
    (r"[\b\1\]]", ["\b", "\x01", "]"], ["b", "1"]),
    (r"[\[:alpha:]]", ["a]", ":]"], ["b"]),
    (r"\s", [" ", "\v"], ["\x1c", "\xa0"]),
    (r"[\ud7ff-\ue000]", ["\ud7ff", "\ue000"], ["a"]),
    # Escapes
    (r"\a\f\n\r\t\v\\\-\é", ["\a\f\n\r\t\v\\-é"], [""]),
    (r"\0\08\101\1011", ["\0\08AA1"], [""]),
    (r"\x41\u00e9\U0001F600\N{em dash}", ["Aé😀—"], [""]),
    # Repeats and braces
    ("a{2}", ["aa"], ["a", "aaa"]),
    ("a{,2}", ["", "aa"], ["aaa"]),
    ("a{2,}?", ["aa", "aaaa"], ["a"]),
    ("a{,}", ["", "aaa"], ["a{,}"]),
    (r"a{}b{x}c\{1, 2}d{", ["a{}b{x}c{1, 2}d{"], ["abcd"]),
    ("{a}]", ["{a}]"], ["a"]),
    ("a{٣}", ["a{٣}"], ["aaa"]),
    ("(?:a*)*(?:^)?b", ["b", "aab"], ["a"]),
    ("a{0,4294967294}", ["", "aaa"], ["b"]),
    # Groups, comments and flags
    ("(?P<first>a)(?P<é>b)()", ["ab"], ["a"]),
    (r"ab(?#one \) two)+", ["abb"], ["abab"]),
    ("(?i)k[a-c][^x]", ["KBy"], ["\u212abY", "kbX"]),
    ("(?i)é", ["é"], ["É"]),
    ("(?iu)ék[^s]", ["É\u212aa"], ["ékſ"]),
    ("(?i:a)b(?s:.).", ["Ab\na"], ["ABaa", "aba\n"]),
    ("(?i)a(?-i:b)c", ["AbC"], ["ABC"]),
    ("(?#note)(?i)(?s)a.", ["A\n"], ["A"]),
    (r"\w(?u:\w(?a:\w))", ["aéa"], ["éaa", "aaé"]),
    (r"(?u)\d\s", ["٣\x1c"], ["² "]),
    ("(?x) a b + # comment\n | [ #] \\  c {2}", ["abb", "# cc"], ["a b"]),
    ("(?x)a#\\\nb\nc", ["ac"], ["abc"]),
    ("(?x:a b) c", ["ab c"], ["abc"]),
    # Anchors
    ("^a$", ["a"], ["a\n"]),
    ("a$\n?b?", ["a", "a\n"], ["ab", "a\nb"]),
    (r"\Aa\Z\n?", ["a"], ["a\n"]),
    ("(?ms)a$.^b", ["a\nb"], ["a b"]),
    ("(?s).?^b", ["b"], ["\nb"]),
    (r".\b.", ["a ", " a", "aé"], ["ab", "  "]),
    (r"(?u).\B.", ["aé", "  "], ["é "]),
    (r"\b.?", ["a"], ["", " "]),
    # Lookarounds
    (r"(?=.*\d)(?!.*x)\w{3}", ["ab1"], ["abc", "x12"]),
    ("a(?=b)|c", ["c"], ["a", "ab"]),
    (".*(?<=ab|cd)", ["xab", "cd"], ["b", "abx"]),
    (".*(?<!a{2})", ["", "a", "aab"], ["baa"]),
    ("a(?<=a(?=b)).", ["ab"], ["ac"]),
    ("a(?=.(?<=ab)).", ["ab"], ["ac"]),
    ("(?:(?!ab).)*", ["ba", "aac"], ["aab"]),
]

ATOMIC = [
    ("a*+a?b", ["aab"], ["a"]),
    ("a++a|b", ["b"], ["aa"]),
    ("(?>a|ab)c", ["ac"], ["abc"]),
    ("(?>ab|a)b?c", ["abc", "abbc", "ac"], ["c"]),
    ("(?>a*ab)b", ["aabb"], ["aab"]),
    ("(?>.*?b)c", ["abc"], ["abbc"]),
    ("(?>a{1,3}?)a", ["aa"], ["aaa"]),
    ("(?>a{1,3}a)a", ["aaaaa"], ["aaa", "aaaa"]),
    ("a{2,1000}+a", ["a" * 1001], ["a" * 1000]),
    ("(?>(?:a|ab){2})", ["aa", "aba"], ["aab"]),
    ("(?:a|ab){2}+", ["aa"], ["aba"]),
    ("(?>(?:a*)?)b", ["b", "aab"], ["a"]),
    (r'"(?:[^"\\]++|\\.)*+"', ['"a\\"b"'], ['"a"b"']),
    (f"(?>a{{0,{MAX_UNROLLED_ROUNDS}}}ab)", ["aab"], ["b"]),
]

BEYOND_RE = [
    (r"a\z\n?", ["a"], ["a\n"]),
    (r"\p{Lu}\pL\PL\P{Nd}", ["Éé1a"], ["éé1a", "Éé11"]),
    (r"\p{Uppercase Letter}\p{gc=nd}\p{General_Category=Symbol}", ["A٣+"], ["AA+"]),
    (r"[\p{N}\p{^L}a]", ["²", "-", "a"], ["b"]),
    (r"\p{L&}\p{Any}\p{ASCII}\p{Assigned}", ["ǅ\n~中"], ["中\n~中", "a\né中", "aaa\uffff"]),
    (r"(?iu)\p{Lu}\P{Lu}", ["é1"], ["éé"]),
    (r"\p{Greek}\p{Script=Han}", ["α中"], ["a中"]),
]


def re_accepts(pattern, text):
    flags = 0 if re.match(r"\(\?i?u\)", pattern) else re.ASCII
    return re.fullmatch(pattern, text, flags) is not None


@pytest.mark.parametrize(("pattern", "accepted", "rejected"), CLASSIC + ATOMIC + BEYOND_RE)
def test_accepts_and_rejects(pattern, accepted, rejected):
    term = pattern_term(pattern)
    assert [text for text in accepted + rejected if matches(term, text)] == accepted


@pytest.mark.parametrize(
    ("pattern", "accepted", "rejected"),
    CLASSIC + (ATOMIC if sys.version_info >= (3, 11, 5) else []),
)
def test_re_agrees_with_the_table(pattern, accepted, rejected):
    assert [text for text in accepted + rejected if re_accepts(pattern, text)] == accepted


def test_non_boundary_on_the_empty_text_follows_the_running_python():
    assert matches(pattern_term(r"\B"), "") == re_accepts(r"\B", "")


@pytest.mark.parametrize("level", ["({})", "(?:x|y?{})+", "(?={})a", r"(?:x|\b{})*"])
def test_groups_nest_up_to_the_limit(level):
    pattern = "a"
    for _ in range(Limits().nesting):
        pattern = level.format(pattern)
    term = pattern_term(pattern)
    assert matches(term, "a")
    assert not matches(term, "b")


@pytest.mark.parametrize("level", ["(?>x|y?{})?", "(?:x|{})?+"])
def test_atomic_groups_nest_up_to_their_limit(level):
    pattern = "a"
    for _ in range(MAX_ATOMIC_NESTING):
        pattern = level.format(pattern)
    term = pattern_term(pattern)
    assert matches(term, "a")
    assert not matches(term, "b")


@pytest.mark.parametrize("group", ["(?:{})", "(?>{})"])
def test_ten_thousand_alternatives(group):
    term = pattern_term(group.format("|".join(f"w{number};" for number in range(10_000))))
    assert matches(term, "w9999;")
    assert not matches(term, "w10000;")


def test_a_pattern_of_100_kilobytes():
    term = pattern_term(r"ab\d[xy]z?" * 10_000)
    assert matches(term, "ab1x" * 10_000)
    assert not matches(term, "ab1x" * 9_999)

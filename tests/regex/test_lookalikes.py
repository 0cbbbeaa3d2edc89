"""Syntax of other dialects is refused wherever a pattern is read, and ordinary classes are not."""

import re
import string

import pytest

import guided
from driving import accepts
from guided.regex.lookalikes import POSIX_CLASSES

READERS = {
    "regex": guided.Regex,
    "pattern": lambda pattern: guided.JsonSchema({"pattern": pattern}),
    "key": lambda pattern: guided.JsonSchema({"patternProperties": {pattern: False}}),
    "lark": lambda pattern: guided.Grammar(f"start: /{pattern}/", "lark"),
    "tag": lambda pattern: guided.StructuralTag(
        {"type": "structural_tag", "format": {"type": "regex", "pattern": pattern}}
    ),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ("[[:digit:]]+", "write 0-9 in place of [:digit:]"),
        ("[^[:alpha:]_]", "write A-Za-z in place of [:alpha:]"),
        ("[_-[:upper:]]", "write A-Z in place of [:upper:]"),
        ("[[:^space:]]", r"write [^ \t-\r]"),
        ("[[:letter:]]", "list the characters"),
        ("[:digit:]+", "write [0-9]"),
        ("[^:alpha:]", "write [^A-Za-z]"),
        ("[[=e=]]", "equivalence classes"),
        ("[[.hyphen.]]", "collating elements"),
        ("[a-z&&[^aeiou]]", "set operation &&"),
        ("[a-z--[aeiou]]", "set operation --"),
        (r"[\w--\d]", "set operation --"),
        ("[abc--b]", "set operation --"),
        ("[a-g~~b-h]", "set operation ~~"),
        ("[a-z[A-Z]]", "do not nest"),
        ("[[a-z][0-9]]", "do not nest"),
        ("[a-z-[aeiou]]", "do not nest"),
        ("[0-9]{1, 3}", "write {1,3}"),
    ],
)
def test_refused_with_what_to_write(reader, pattern, advice):
    with pytest.raises(guided.ConstraintError, match=re.escape(advice)):
        READERS[reader](pattern)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("[[]", "["),
        (r"[(){}[\]]+", "[]"),
        (r"\[[^[]*]", "[a]"),
        (r"\[[^[\]]+]", "[a]"),
        ("[[a-z]+]", "[a]"),
        ("[+--9]+", ",9"),
        ("[a-z0-9--_]", "-"),
        ("[$%&&*]", "&"),
        ("[a||b]", "|"),
        ("[:;=]", ":"),
        ("[:a-z:]", "q"),
        ("{ }a{b, c}", "{ }a{b, c}"),
    ],
)
def test_ordinary_patterns_keep_their_meaning(pattern, text):
    assert accepts(guided.Regex(pattern), text)
    assert accepts(guided.JsonSchema({"pattern": f"^{pattern}$"}), f'"{text}"')


def test_the_advice_is_right():
    for name, members in [("punct", string.punctuation), ("space", string.whitespace)]:
        found = re.findall(f"[{POSIX_CLASSES[name]}]", "".join(map(chr, range(256))))
        assert found == sorted(members)


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("[[:digit:]]+", "write [0-9]"),
        ("[:digit:]+", "write [0-9]"),
        ('Regex("[[:digit:]]")', "write 0-9"),
        (r"[\x4e00-\x9fff]", r"write \u4e00"),
    ],
)
def test_gbnf(rule, advice):
    with pytest.raises(guided.ConstraintError, match=re.escape(advice)):
        guided.Grammar(f"root ::= {rule}")

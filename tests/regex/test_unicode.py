"""The Unicode tables, against `re` and `unicodedata` one character at a time."""

import re
import unicodedata

import pytest

from guided.regex import charset
from guided.regex.unicode import property_class, shorthand_class, with_other_cases

SAMPLE = [*range(0x3000), *range(0x3000, charset.CODE_POINTS, 97)]


@pytest.mark.parametrize("unicode", [False, True])
@pytest.mark.parametrize("letter", "dswDSW")
def test_shorthand_classes_equal_those_of_re(letter, unicode):
    chars = shorthand_class(letter, unicode)
    oracle = re.compile("\\" + letter, re.UNICODE if unicode else re.ASCII)
    assert [c for c in SAMPLE if charset.contains(chars, c) != bool(oracle.match(chr(c)))] == []


@pytest.mark.parametrize("unicode", [False, True])
def test_case_folding_equals_that_of_re(unicode):
    cased = "".join(c for c in map(chr, range(0x20000)) if c.lower() != c or c.upper() != c)
    flags = re.IGNORECASE | (re.UNICODE if unicode else re.ASCII)
    for char in cased:
        expected = charset.from_text(re.findall(char, cased, flags))
        assert with_other_cases(charset.from_text(char), unicode) == expected, char


@pytest.mark.parametrize("category", ["L", "Lu", "Nd", "P", "Zs", "Cn"])
def test_general_categories_equal_those_of_unicodedata(category):
    chars = property_class(category)
    expected = [c for c in SAMPLE if unicodedata.category(chr(c)).startswith(category)]
    assert [c for c in SAMPLE if charset.contains(chars, c)] == expected

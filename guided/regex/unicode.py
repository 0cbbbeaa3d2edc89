"""Named sets of characters and case folding, as the running Python has them.

Each table costs a pass over all code points, so it is built when a pattern first needs it.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left
from functools import cache, lru_cache
from itertools import groupby

import numpy as np

from guided.errors import ConstraintError
from guided.regex import charset
from guided.regex.charset import ALL_CHARS, CODE_POINTS, CharSet

_ASCII_CLASSES = {
    "d": CharSet((0x30, 0x3A)),
    "s": CharSet((0x09, 0x0E, 0x20, 0x21)),
    "w": CharSet((0x30, 0x3A, 0x41, 0x5B, 0x5F, 0x60, 0x61, 0x7B)),
}

_CATEGORY_NAMES = {
    "L": "Letter",
    "LC": "Cased_Letter L&",
    "Lu": "Uppercase_Letter",
    "Ll": "Lowercase_Letter",
    "Lt": "Titlecase_Letter",
    "Lm": "Modifier_Letter",
    "Lo": "Other_Letter",
    "M": "Mark Combining_Mark",
    "Mn": "Nonspacing_Mark",
    "Mc": "Spacing_Mark",
    "Me": "Enclosing_Mark",
    "N": "Number",
    "Nd": "Decimal_Number digit",
    "Nl": "Letter_Number",
    "No": "Other_Number",
    "P": "Punctuation punct",
    "Pc": "Connector_Punctuation",
    "Pd": "Dash_Punctuation",
    "Ps": "Open_Punctuation",
    "Pe": "Close_Punctuation",
    "Pi": "Initial_Punctuation",
    "Pf": "Final_Punctuation",
    "Po": "Other_Punctuation",
    "S": "Symbol",
    "Sm": "Math_Symbol",
    "Sc": "Currency_Symbol",
    "Sk": "Modifier_Symbol",
    "So": "Other_Symbol",
    "Z": "Separator",
    "Zs": "Space_Separator",
    "Zl": "Line_Separator",
    "Zp": "Paragraph_Separator",
    "C": "Other",
    "Cc": "Control cntrl",
    "Cf": "Format",
    "Cs": "Surrogate",
    "Co": "Private_Use",
    "Cn": "Unassigned",
}


@cache
def shorthand_class(letter: str, unicode: bool) -> CharSet:
    r"""The characters of `\d`, `\s`, `\w`, `\D`, `\S` or `\W`."""
    if letter.isupper():
        return charset.complement(shorthand_class(letter.lower(), unicode))
    return _matched_by(re.compile(rf"\{letter}+")) if unicode else _ASCII_CLASSES[letter]


@lru_cache(maxsize=1024)
def with_other_cases(chars: CharSet, unicode: bool) -> CharSet:
    """`chars`, and whatever matches one of them when case is ignored."""
    cased, variants = _case_table(unicode)
    added = [
        variants[index]
        for start, stop in charset.ranges(chars)
        for index in range(bisect_left(cased, start), bisect_left(cased, stop))
    ]
    return charset.union(chars, charset.from_text("".join(added)))


@lru_cache(maxsize=256)
def property_class(name: str) -> CharSet:
    r"""The characters of `\p{name}`."""
    if not re.fullmatch(r"[\w &.-]+([=:][\w &./-]+)?", name, re.ASCII):
        raise ConstraintError("malformed Unicode property name")
    key = _loose(name)
    if key == "any":
        return ALL_CHARS
    if key == "ascii":
        return CharSet((0, 0x80))
    if key == "assigned":
        return charset.complement(_general_category("Cn"))
    key = re.sub("^(gc|generalcategory)[=:]", "", key)
    for category, aliases in _CATEGORY_NAMES.items():
        if key in map(_loose, (category, *aliases.split())):
            return _general_category(category)
    return _property_from_regex_package(name)


def _loose(name: str) -> str:
    return re.sub("[ _-]", "", name).lower()


def _general_category(category: str) -> CharSet:
    prefixes = ("Lu", "Ll", "Lt") if category == "LC" else (category,)
    members = (chars for name, chars in _category_table().items() if name.startswith(prefixes))
    return charset.union(*members)


def _property_from_regex_package(name: str) -> CharSet:
    try:
        # By name: without the package, any folder called regex would import as an empty one.
        from regex import Regex, error
    except ImportError:
        raise ConstraintError(
            f"{name!r} is not a general category; scripts and other Unicode properties "
            "need the regex package: pip install regex"
        ) from None
    try:
        return _matched_by(Regex(rf"\p{{{name}}}+"))
    except (error, ValueError, OverflowError):
        raise ConstraintError(f"unknown Unicode property {name!r}") from None


def _every_code_point() -> str:
    return np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _matched_by(runs: re.Pattern[str]) -> CharSet:
    return charset.from_ranges(run.span() for run in runs.finditer(_every_code_point()))


@cache
def _category_table() -> dict[str, CharSet]:
    bounds: dict[str, list[int]] = {}
    start = 0
    for category, run in groupby(map(unicodedata.category, _every_code_point())):
        stop = start + sum(1 for _ in run)
        bounds.setdefault(category, []).extend((start, stop))
        start = stop
    return {category: CharSet(tuple(members)) for category, members in bounds.items()}


@cache
def _case_table(unicode: bool) -> tuple[list[int], list[str]]:
    """The code points that have a case, in order, and for each the characters equal to it."""
    text = _every_code_point() if unicode else "".join(map(chr, range(0x80)))
    blocks = (text[start : start + 256] for start in range(0, len(text), 256))
    cased = [char for block in blocks if _has_case(block) for char in block if _has_case(char)]
    # `re` compares one-character lowercases, and equates those that share an uppercase.
    keys = [char.lower()[0].upper() for char in cased]
    variants: dict[str, str] = {}
    for key, char in zip(keys, cased, strict=True):
        variants[key] = variants.get(key, "") + char
    return [ord(char) for char in cased], [variants[key] for key in keys]


def _has_case(text: str) -> bool:
    return text.lower() != text or text.upper() != text

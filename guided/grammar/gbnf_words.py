"""GBNF's lexer, and the values of its strings and character classes."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator

from guided.grammar.rules import Location
from guided.grammar.words import Places, Word
from guided.regex import charset
from guided.regex.charset import CharSet
from guided.regex.lookalikes import posix_advice
from guided.util.work import tick

_WORD = re.compile(
    r"""
      (?P<gap>    \s+ | \#[^\r\n]* )
    | (?P<name>   [\w.-]+ )
    | (?P<string> " [^"\\]* (?: \\. [^"\\]* )* " )
    | (?P<class>  \[ [^\]\\]* (?: \\. [^\]\\]* )* \] )
    | (?P<token>  !? < [^>\r\n]* > )
    | (?P<count>  \{ [^{}]* \} )
    | (?P<mark>   ::= | \(= | [()|*+?,=] )
    """,
    re.VERBOSE | re.DOTALL,
)
_STRAY = {
    '"': "this string is never closed",
    "[": "this character class is never closed",
    "<": "this token is never closed with '>'",
    "{": "this count is never closed with '}'",
    "'": "GBNF writes strings in double quotes",
    "!": "'!' goes only before a token, as in !<[1]>",
    "/": "unexpected '/': GBNF has no regexes, and its comments start with '#'",
    ":": "unexpected ':': a rule is written name ::= ...",
}
_CONTROLS = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))
# XGrammar reads every hex digit after \x. llama.cpp, whose format this is, reads two.
_WIDE_ESCAPE = re.compile(r"\\x([0-9a-fA-F]{4})")
_CHARACTER = re.compile(
    r"\\(?:x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)|.", flags=re.DOTALL
)
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}


def split_words(text: str) -> list[Word]:
    """The words of a grammar. One of kind "stray" holds the fault that ended the reading."""
    places = Places(text)
    words: list[Word] = []
    offset = 0
    while offset < len(text):
        tick()
        match = _WORD.match(text, offset)
        if match is None or match.lastgroup != "gap":
            location = places.at(offset)
            if match is None:
                return [*words, _stray(text[offset], location, words)]
            kind = match[0] if match.lastgroup == "mark" else str(match.lastgroup)
            # A class ends at its first bracket, so a POSIX class within it would be its end.
            if kind == "class" and (advice := posix_advice(match[0][match[0].rfind("[") :])):
                return [*words, Word("stray", advice, location)]
            words.append(Word(kind, match[0], location))
        offset = match.end()
    return words


def _stray(char: str, location: Location, before: list[Word]) -> Word:
    # A string may hold a line break, so a missing quote shows only some lines further on.
    for word in before:
        if word.kind in ("string", "class") and re.search(r"[\r\n][^\r\n]*::=", word.text):
            return Word("stray", f"this {word.kind} is not closed on its line", word.location)
    return Word("stray", _STRAY.get(char, f"unexpected {char!r}"), location)


def string_value(word: Word) -> str:
    text = "".join(chr(_code_point(word, match)) for match in _characters(word, 1))
    try:
        # Through UTF-16, which joins the surrogate pairs that JSON writers escape with.
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le")
    except UnicodeDecodeError:
        raise word.location.error("this string has half a surrogate pair") from None


def class_members(word: Word) -> CharSet:
    negated = word.text.startswith("[^")
    spellings = list(_characters(word, 1 + negated))
    spans = []
    index = 0
    while index < len(spellings):
        is_range = index + 2 < len(spellings) and spellings[index + 1][0] == "-"
        first, last = spellings[index], spellings[index + 2 * is_range]
        low, high = _code_point(word, first), _code_point(word, last)
        if low > high:
            problem = f"the range {first[0]}-{last[0]} runs backwards"
            raise word.location_at(first.start()).error(problem)
        spans.append((low, high + 1))
        index += 3 if is_range else 1
    members = charset.from_ranges(spans)
    return charset.complement(members) if negated else members


def _characters(word: Word, start: int) -> Iterator[re.Match[str]]:
    return _CHARACTER.finditer(word.text, start, len(word.text) - 1)


def _code_point(word: Word, match: re.Match[str]) -> int:
    tick()
    spelling = match[0]
    if len(spelling) == 1:
        return ord(spelling)
    letter = spelling[1]
    if wide := _WIDE_ESCAPE.match(word.text, match.start()):
        problem = (
            f"llama.cpp and XGrammar read {wide[0]} differently: write \\u{wide[1]} for one "
            f"character, or \\u00{wide[1]} for three"
        )
    elif len(spelling) > 2:
        if (code_point := int(spelling[2:], 16)) < charset.CODE_POINTS:
            return code_point
        problem = f"{spelling} is beyond Unicode"
    elif letter in _CONTROLS:
        return ord(_CONTROLS[letter])
    elif letter in string.punctuation:
        return ord(letter)
    elif letter in _HEX_DIGITS:
        problem = f"{spelling} takes {_HEX_DIGITS[letter]} hex digits"
    elif letter in "dDsSwWpP":
        problem = f"GBNF has no {spelling}: list the characters in a class, as in [0-9]"
    else:
        problem = f"a backslash cannot go before {letter!r}"
    raise word.location_at(match.start()).error(problem)

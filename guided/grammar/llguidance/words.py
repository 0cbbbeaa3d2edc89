"""The lexer of llguidance's syntax."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from guided.grammar.words import Places, Word
from guided.util.work import tick

_WORD = re.compile(
    r"""
      (?P<gap>      [^\S\n]+ | (?: \# | // ) [^\n]* )
    | (?P<break>    \n )
    | (?P<json>     % (?: json | regex | llguidance | grammar_options ) \b \s* )
    | (?P<name>     _* [A-Za-z] (?: \w | -(?!>) )* )
    | (?P<number>   [+-]? [0-9]+ (?: \. (?!\.) [0-9]* )? (?: [eE] [+-]? [0-9]+ )? )
    | (?P<string>   " [^"\\\n]* (?: \\. [^"\\\n]* )* " (?: i (?![\w-]) )? )
    | (?P<regex>    / [^/\\]* (?: \\[\s\S] [^/\\]* )* / [imslux]* )
    | (?P<token>    <\[ [^<>\n]* \]> | < [^<>\s]+ > )
    | (?P<grammar>  @ [\w-]+ )
    | (?P<mark>     %\w+ | :: | -> | \.\. | [:=,.(){}\[\]~|&*+?!] )
    """,
    re.VERBOSE,
)
_STRAY = {
    '"': "this string is never closed",
    "/": "this regex is never closed",
    "<": "this token is never closed with '>'",
    "'": "strings go in double quotes",
}
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|.)")
# It only finds where a value ends. Numbers stay text, since `int` refuses a long one.
_JSON = json.JSONDecoder(parse_int=str)


def split_words(text: str) -> Iterator[Word]:
    """A directive that takes JSON is one word, whose text is that JSON. The last word is "end"."""
    places, offset = Places(text), 0
    while offset < len(text):
        tick()
        match = _WORD.match(text, offset)
        if match is None:
            raise places.at(offset).error(_STRAY.get(text[offset], f"unexpected {text[offset]!r}"))
        kind, start, offset = str(match.lastgroup), offset, match.end()
        if kind == "json":
            kind, start = match[0].strip(), offset
            try:
                offset = _JSON.raw_decode(text, start)[1]
            except json.JSONDecodeError as error:
                raise places.at(error.pos).error(f"{kind} takes JSON: {error.msg}") from None
        if kind != "gap":
            yield Word(match[0] if kind == "mark" else kind, text[start:offset], places.at(start))
    yield Word("end", "", places.at(len(text)))


def string_value(word: Word) -> str:
    """A string has JSON's escapes, and `\\x41` besides."""
    quoted = word.text.removesuffix("i")
    quoted = _ESCAPE.sub(lambda escape: rf"\u00{escape[1]}" if escape[1] else escape[0], quoted)
    try:
        value: str = json.loads(quoted, strict=False)
        value.encode()
    except json.JSONDecodeError:
        raise word.location.error("this string has an escape that JSON does not know") from None
    except UnicodeEncodeError:
        raise word.location.error("this string has half a surrogate pair") from None
    return value

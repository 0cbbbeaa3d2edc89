"""Divides a text into the words that a quotation keeps whole."""

from __future__ import annotations

import re
import unicodedata

# The names of their letters begin so. These scripts put no spaces between words.
_UNSPACED_SCRIPTS = (
    *("CJK ", "IDEOGRAPHIC ", "HIRAGANA ", "KATAKANA", "HALFWIDTH KATAKANA", "BOPOMOFO ", "YI "),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TAI ", "NEW TAI ", "JAVANESE ", "BALINESE "),
)
# Not marks by their category, and yet a part of the letter before: joiners, and some vowel signs.
_ATTACHED = "\u200c\u200d\u0e33\u0eb3\uff9e\uff9f"
# Over the kinds of the characters: word, space, unspaced letter, mark and other.
_WORD = re.compile("w[wm]*|s[sm]*|um*|[om]+")


def words_of(text: str, needs_spaces: bool = False) -> list[str]:
    """Runs of word characters, of white space, and of all else, each with its combining marks.

    Where a script has no spaces, any letter may begin a word, unless `needs_spaces` is set.
    """
    kinds = text.translate({ord(char): _kind(char, needs_spaces) for char in set(text)})
    return [text[found.start() : found.end()] for found in _WORD.finditer(kinds)]


def _kind(char: str, needs_spaces: bool) -> str:
    if unicodedata.category(char)[0] == "M" or char in _ATTACHED:
        return "m"
    if not (char.isalnum() or char == "_"):
        return "s" if char.isspace() else "o"
    is_unspaced = not char.isdecimal() and unicodedata.name(char, "").startswith(_UNSPACED_SCRIPTS)
    return "u" if is_unspaced and not needs_spaces else "w"

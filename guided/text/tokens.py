"""A text as words, numerals and signs, with the differences that do not matter folded away."""

from __future__ import annotations

import re
import unicodedata
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

_ALIKE: dict[str, str] = {
    **dict.fromkeys("‘’‚‛′`´ʼ‹›", "'"),
    **dict.fromkeys("“”„‟″«»", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict(zip("øłđðıæœ٫٬⁄", [*"olddi", "ae", "oe", *".,/"], strict=True)),
}
# Accents, Hebrew and Arabic vowel points, and variation selectors. Other marks spell words.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652\ufe00-\ufe0f]")
# Hangul's vowels and finals, half-width voicing marks and skin tones are parts of a character.
_PART = re.compile("[\u1160-\u11ff\uff9e\uff9f\U0001f3fb-\U0001f3ff]")
# Thai to Myanmar, Khmer, Chinese and Japanese. Korean has spaces, but not before its particles.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1100-\u115f\u1780-\u17ff\u3000-\ud7ff\uf900-\ufaff\uff66-\uffdc"
    "\U00020000-\U0003ffff]"
)

# These patterns read a text's kinds: see `_kind`.
_TOKEN = re.compile(r"a+(?:[fj]*[am]+)*|0+(?:\.0+)*|rr|[^ fj]m*(?:j!m*)*")
_DIGIT_GROUPS = re.compile(r"(?<!0)0+(?:[.,']0+)+")
_ONE_NUMBER = re.compile(
    r"0{1,3}(?:(?:,00)*(?:,000)+(?:\.0+)?|(?:\.000)+,0+|(?:'000)+(?:[.,]0+)?)|0+,0{1,3}"
)
_NEEDLESS = re.compile(r"[,'](?=\d\d\d)|\.00$")


class Occurrence(NamedTuple):
    start: int
    end: int
    cost: float = 0.0  # how much less likely it is than a plain quotation
    needs: frozenset[str] = frozenset()  # it counts only for a key with one of these words


class Tokens:
    """`words[n]` is `text[starts[n]:ends[n]]`, folded. White space is no token."""

    def __init__(self, text: str) -> None:
        self.text = text
        present = set(text)
        # Folded as far as keeps every offset, for patterns to read.
        self.plain = text.translate({ord(each): _plain(each) for each in present})
        kinds = text.translate({ord(each): _kind(each) for each in present})
        self.kinds = _DIGIT_GROUPS.sub(_join_number, kinds)
        spans = [found.span() for found in _TOKEN.finditer(self.kinds)]
        self.starts = [start for start, _ in spans]
        self.ends = [end for _, end in spans]
        written = [self.plain[start:end] for start, end in spans]
        folded = {word: _fold_token(word) for word in set(written)}
        self.words = [folded[word] for word in written]

    @cached_property
    def joined(self) -> str:
        """The words between NULs, so that a search for some of them finds only whole ones."""
        return "\0".join(["", *self.words, ""])

    @cached_property
    def offsets(self) -> list[int]:
        """Where the NUL before each word is in `joined`."""
        return [0, *accumulate(len(word) + 1 for word in self.words)]


def fold(text: str) -> str:
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


def _fold_token(word: str) -> str:
    return _NEEDLESS.sub("", word) if word[0].isdecimal() else fold(word)


@lru_cache(maxsize=8192)
def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Cf":
        return ""
    # Spelled out, ™, ½ and ² would run into the word or number before them.
    if character in _ALIKE or (category in ("So", "No") and not "₀" <= character <= "₉"):
        return _ALIKE.get(character, character)
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return "".join(_ALIKE.get(part, part) for part in _ACCENT.sub("", parts))


@lru_cache(maxsize=8192)
def _plain(character: str) -> str:
    if character in "\v\f\x85\u2028\u2029":
        return "\n"
    folded = _fold_character(character)
    return folded if len(folded) == 1 else character


@lru_cache(maxsize=8192)
def _kind(character: str) -> str:
    """One of: a letter `a`, a digit `0`, a mark `m`, an invisible `f`, the joiner of emoji `j`,
    half a flag `r`, a space, a separator of digits as itself, or `!` for a token by itself."""
    plain = _plain(character)
    category = unicodedata.category(plain)
    if plain in ".,'":
        return plain
    if plain.isspace() or category == "Cc":
        return " "
    if category[0] == "M" or _PART.match(character):
        return "m"
    if category == "Cf":
        return "j" if character == "\N{ZERO WIDTH JOINER}" else "f"
    if category[0] == "L" and not _UNSPACED.match(character):
        return "a"
    if "\U0001f1e6" <= character <= "\U0001f1ff":
        return "r"
    return "0" if category == "Nd" else "!"


def _join_number(groups: re.Match[str]) -> str:
    """Make one token of 12,500, but not of 1,2,3 or of the cells in `Ann,34,500`."""
    kinds, (start, end) = groups.string, groups.span()
    before, after = kinds[max(start - 2, 0) : start], kinds[end : end + 2]
    is_row = before == "a," or (after == ",a" and not before.endswith(("!", " ")))
    if is_row or not _ONE_NUMBER.fullmatch(groups[0]):
        return groups[0]
    return groups[0].replace(",", ".").replace("'", ".")

"""Where a string is written, letter for letter or with other separators."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from guided.text.tokens import Occurrence, Tokens, fold

_SEPARATORS = "-.,/()_:;'\"®™#|*·•…"
_DROP_SEPARATORS = str.maketrans("", "", _SEPARATORS)
_GAP = re.compile(rf"([\s{re.escape(_SEPARATORS)}]+)")
_GAP_IN_IDENTIFIER = re.compile(r"[,.]| ?[-/():]{0,2} ?")
_FRACTION = re.compile(r"(?<![\d.])(?:\d+(?:\.\d{3})*,|\d+\.)(\d\d?)(?![.,]?\d)")
_SENTENCE_END = re.compile(r"\b[a-z]+[.;]\s+[A-Z]")
_URL = re.compile(r"(?:(?:https?|ftp)://(?:www\.)?|www\.|mailto:|tel:)(\S+?)/?", re.IGNORECASE)
_PHONE = re.compile(r"\+[\d ()./-]{8,24}")
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+")
_NOUN = re.compile("[A-Za-z][a-z]{3}")  # with fewer letters, "new" would be found in "news"
_PARTICLES = {"[\u05d0-\u05ea].{2}": "בהוכלמש", "[\u0621-\u064a].{2}": "بفكلو"}
_ADDRESS_BEFORE, _ADDRESS_AFTER = re.compile(r"\w[.+_@-]"), re.compile(r"[.@-]\w")
# In capitals these are codes and grades, which the everyday word does not support.
_EVERYDAY = frozenset("A AM AN AND ARE AS AT BE BY CAN IN IS IT ME MY OR TO US WHO".split())  # noqa: SIM905
_CONTRACTIONS = frozenset(["d", "ll", "m", "re", "s", "t", "ve"])


class Strings:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def find(self, value: str) -> list[Occurrence]:
        if found := self.quoted(value):
            return found
        if url := _URL.fullmatch(value):
            return [each for each in self.quoted(url[1]) if self._is_whole_address(each)]
        if _EMAIL.fullmatch(value):  # with other separators it is someone else's
            return []
        return (
            self.respaced(value)
            or self._plural(value)
            or self._after_particle(value)
            or list(self._run_on(value))
        )

    def quoted(self, value: str) -> list[Occurrence]:
        """Where the text has the value's own words and signs."""
        found = list(self._quoted(value))
        return list(filter(self._is_whole_address, found)) if _EMAIL.fullmatch(value) else found

    def respaced(self, value: str) -> list[Occurrence]:
        """Where the value has other separators, or a phone number no country code."""
        if not _PHONE.fullmatch(value):
            return list(self._respaced(value))
        digits = re.sub(r"\(0\)|\D", "", value)
        forms = [digits, f"00{digits}"]
        for size in range(1, min(3, len(digits) - 8) + 1):
            code, rest = digits[:size], digits[size:]
            forms += [f"{code}0{rest}", f"0{rest}", rest]
        found = next(filter(None, (list(self._respaced(form)) for form in forms)), [])
        plain = self._tokens.plain
        return [
            each._replace(start=each.start - plain.endswith("+", 0, each.start)) for each in found
        ]

    def _quoted(self, value: str) -> Iterator[Occurrence]:
        tokens, sought = self._tokens, Tokens(value)
        at = tokens.joined.find(sought.joined) if any(sought.words) else -1
        while at >= 0:
            first = bisect_left(tokens.offsets, at)
            start, end = tokens.starts[first], tokens.ends[first + len(sought.words) - 1]
            at = tokens.joined.find(sought.joined, at + len(sought.joined) - 1)
            if not self._is_look_alike(value, start, end):
                after = tokens.kinds[end : end + 1]
                is_in_word = tokens.kinds.endswith(("a", "0", "a'"), 0, start) or after in (
                    "a",
                    "0",
                )
                is_in_word |= tokens.plain.startswith(("+", "#"), end)
                yield Occurrence(start, end, 1.5 * (tokens.text[start:end] != value) + is_in_word)

    def _is_look_alike(self, value: str, start: int, end: int) -> bool:
        """The "us" of "write to us" is no country, and the "m" of "I'm" no size."""
        tokens = self._tokens
        code = value[:8].replace(".", "")
        if code in _EVERYDAY and tokens.text[start:end] == code.lower() and self._has_capitals:
            return True
        return tokens.kinds.endswith("a'", 0, start) and tokens.plain[start:end] in _CONTRACTIONS

    def _is_whole_address(self, place: Occurrence) -> bool:
        plain, start = self._tokens.plain, place.start
        runs_back = _ADDRESS_BEFORE.match(plain, max(start - 2, 0), start)
        return not _ADDRESS_AFTER.match(plain, place.end) and (
            not runs_back or plain.endswith("www.", 0, start)
        )

    def _plural(self, value: str) -> list[Occurrence]:
        if not _NOUN.fullmatch(value[-4:]):
            return []
        stem = re.sub("(?<![aeou])y$", "ie", value)
        takes_e = value.endswith(("s", "x", "ch", "sh", "to"))
        return self.quoted(stem + ("es" if takes_e else "s"))

    def _after_particle(self, value: str) -> list[Occurrence]:
        """Hebrew and Arabic join "in", "to" and "and" to the next word."""
        particles = (each for start, each in _PARTICLES.items() if re.match(start, value))
        return sorted(
            place._replace(start=place.start + 1)
            for particle in next(particles, "")
            for place in self.quoted(particle + value)
        )

    def _run_on(self, value: str) -> Iterator[Occurrence]:
        """A name of several words whose space before was lost, as in "inNew York City"."""
        text = self._tokens.text
        start = text.find(value) if value[:1].isupper() and value.count(" ") >= 2 else -1
        while start >= 0:
            end = start + len(value)
            if text[start - 1 : start].islower() and not text[end : end + 1].isalnum():
                yield Occurrence(start, end)
            start = text.find(value, end)

    @cached_property
    def _has_capitals(self) -> bool:
        return not self._tokens.text.islower()

    @cached_property
    def _bare(self) -> tuple[str, list[int]]:
        """The text with no separators, and where each token begins in that."""
        words = self._tokens.words
        plain, starts, ends = self._tokens.plain, self._tokens.starts, self._tokens.ends
        # A numeral's word has lost its ".00".
        whole = (
            plain[start:end] if word[:1].isdecimal() else word
            for word, start, end in zip(words, starts, ends, strict=True)
        )
        parts = "\0".join(whole).translate(_DROP_SEPARATORS).split("\0")
        return "".join(parts), [0, *accumulate(map(len, parts))]

    def _respaced(self, value: str) -> Iterator[Occurrence]:
        tokens, (bare, offsets) = self._tokens, self._bare
        sought = _GAP.sub("", fold(value))
        if len(sought) < 2 or re.match(r"[-.]\d", value):
            return
        at = bare.find(sought)
        while at >= 0:
            first, stop = bisect_right(offsets, at) - 1, bisect_left(offsets, at + len(sought))
            if (offsets[first], offsets[stop]) != (at, at + len(sought)):
                # A long value moves on by a share of its length, or repeats take quadratic time.
                at = bare.find(sought, max(offsets[first + 1], at + len(sought) // 32))
                continue
            start, end = tokens.starts[first], tokens.ends[stop - 1]
            written = tokens.text[start:end]
            if _reads_alike(value, written) and not self._is_look_alike(value, start, end):
                is_open = written.count("(") - written.count(")")
                start -= is_open < 0 and tokens.plain.endswith("(", 0, start)
                end += is_open > 0 and tokens.plain.startswith(")", end)
                yield Occurrence(start, end, 2.0)
            at = bare.find(sought, at + len(sought))


def _reads_alike(value: str, written: str) -> bool:
    """Whether two spellings that differ only in their separators say the same."""
    if len(_SENTENCE_END.findall(written)) > value.count(".") + value.count(";"):
        return False
    value, written = fold(value), fold(written)
    if _FRACTION.findall(value) != _FRACTION.findall(written):
        return False
    bare, ours, theirs = _GAP.sub("", value), _gaps(value), _gaps(written)
    digits = sum(map(str.isdecimal, bare))
    for at in (ours.keys() ^ theirs.keys()) - {0, len(bare)}:
        gap, around = ours.get(at) or theirs[at], bare[at - 1 : at + 1]
        if around.isdecimal():
            if digits < 5 or not _GAP_IN_IDENTIFIER.fullmatch(gap) or gap == "  ":
                return False
        elif not digits and gap != gap.strip() and not gap.startswith(("-\n", "-\r")):
            return False  # "not able" is not "notable"
    return True


def _gaps(text: str) -> dict[int, str]:
    """The runs of separators, by how many other characters come before each."""
    parts = _GAP.split(text)
    return dict(zip(accumulate(map(len, parts[::2])), parts[1::2], strict=False))

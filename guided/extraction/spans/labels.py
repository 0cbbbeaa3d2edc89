"""How far apart two places in a text are, and how well the words near one name a key."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import lru_cache

from guided.text.numbers import CARDINALS
from guided.text.tokens import Occurrence, Tokens, fold
from guided.util.text import LINE_BREAK

Path = tuple[str | int, ...]

_WORD = re.compile(r"[^\W\d_]+")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SUFFIX = re.compile(r"(?<=...)(?:ing|ment|ed|es|s|e)$")
_EMPTY_WORDS = "a an and as at be by for from if in is it its of on or that the this to was with"
_EMPTY = frozenset(_EMPTY_WORDS.split())
_SAME = {
    word: line.split()[0]
    for line in [
        "quantity qty",
        "number no nr num",
        "phone tel telephone",
        "birth born dob",
        "death died",
        "tax vat gst",
        "from sender origin",
        "to recipient destination",
    ]
    for word in line.split()
}
# What a blank line, a line break, a sentence's end, a semicolon and a comma count for, in words.
_BREAK = re.compile(
    r"(\n[ \t\r]*\n)|(\n|\r(?!\n))"
    r"|([.!?](?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|No)\.)(?<!\bMrs\.)(?= +[^a-z ])|。)"
    r"|(;)|(,(?!\d)|、)"
)
_BREAK_WORDS = [0, 24, 12, 12, 6, 2]
_CELL_END = re.compile(r"(?<=\S)(?: *[\t|][ \t]*| {2,}|[,;](?=\S))(?=\S)")
_PLURAL = re.compile(r"(?:\w*[^\Ws]s|children|people)\b(?! ?[:=])")


def key_words(path: Path, words: str) -> dict[str, float]:
    """The words that may label a value, each with its weight."""
    keys = [key for key in path if isinstance(key, str)]
    weights = {word: 0.5 for word in _split(words) if word not in _EMPTY}
    for key in keys[-3:-1]:
        weights |= dict.fromkeys(_split(key), 0.7)
    for word in _split(keys[-1]) if keys else ():
        weights[word] = 0.5 if word in _EMPTY else 1.0
    return weights


def _split(name: str) -> list[str]:
    return _WORD.findall(fold(_CAMEL_CASE.sub(" ", name)).replace("sub_", "sub"))


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    return _SUFFIX.sub("", _SAME.get(word, word))[:4]


class Labels:
    def __init__(self, tokens: Tokens) -> None:
        self._words: list[int] = []  # where each word or numeral begins
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        self._by_word: dict[str, list[int]] = defaultdict(list)
        self._units: set[int] = set()  # the "adults" of "2 adults and 3" labels only the 2
        last, last_end = "", 0
        for word, start, end in zip(tokens.words, tokens.starts, tokens.ends, strict=True):
            if word[:1].isalnum():
                self._words.append(start)
                self._by_word[word].append(start)
                self._by_stem[_stem(last + word if last == "sub" else word[:24])].append(start)
                is_counted = last.isdecimal() or last in CARDINALS
                if (
                    is_counted
                    and tokens.plain[last_end:start] == " "
                    and _PLURAL.match(tokens.plain, start)
                ):
                    self._units.add(start)
                last, last_end = word, end
        self._lines = [0, *(found.end() for found in LINE_BREAK.finditer(tokens.text))]
        self._cells = [
            found.start()
            for found in _CELL_END.finditer(tokens.text)
            if tokens.kinds[found.start()] != "."  # the comma of 12,500
        ]
        self._breaks: list[int] = []
        self._sums = [0]
        for found in _BREAK.finditer(tokens.text):
            self._breaks.append(found.start())
            self._sums.append(self._sums[-1] + _BREAK_WORDS[found.lastindex or 0])

    def position(self, offset: int) -> int:
        """The words before an offset, with more for each break between them."""
        return bisect_left(self._words, offset) + self._sums[bisect_left(self._breaks, offset)]

    def of(self, words: dict[str, float]) -> list[tuple[list[int], float]]:
        """Where the text has each of a key's words, the rarest first, with the word's weight."""
        stems = {_stem(word[:24]): weight for word, weight in words.items()}
        found = [(self._by_stem[stem], stems[stem]) for stem in stems if self._by_stem[stem]]
        found += [  # "employer" and "employee" have one stem
            (offsets, weight / 2)
            for word, weight in words.items()
            if 0 < len(offsets := self._by_word[word]) < len(self._by_stem[_stem(word[:24])])
        ]
        return sorted(found, key=lambda each: len(each[0]))[:8]

    def fit(self, labels: list[tuple[list[int], float]], place: Occurrence) -> float:
        """About 1 for each of a key's words that is just before the place."""
        total, start, end = 0.0, self.position(place.start), self.position(place.end)
        for offsets, weight in labels:
            before, after = bisect_left(offsets, place.start), bisect_left(offsets, place.end)
            best = 0.0
            if before and offsets[before - 1] not in self._units:
                best = 3 / (2 + start - self.position(offsets[before - 1]))
                # In a row of headings, the nearest word may be over another column.
                nearest = offsets[max(before - 3, 0) : before]
                if any(self._is_heading(offset, place.start) for offset in nearest):
                    best = 1.0
            if after < len(offsets):
                most = 1.0 if offsets[after] in self._units else 0.7
                best = max(best, most / (1 + self.position(offsets[after]) - end))
            total += weight * best
        return total

    def _is_heading(self, word: int, offset: int) -> bool:
        line, column, columns = self._cell(word)
        below = self._cell(offset)
        return columns > 2 and line < below[0] and (column, columns) == below[1:]

    def _cell(self, offset: int) -> tuple[int, int, int]:
        """An offset's line and column, and how many columns the line has."""
        line = bisect_right(self._lines, offset)
        first = bisect_left(self._cells, self._lines[line - 1])
        stop = (
            bisect_left(self._cells, self._lines[line])
            if line < len(self._lines)
            else len(self._cells)
        )
        return line, bisect_left(self._cells, offset) - first, stop - first + 1

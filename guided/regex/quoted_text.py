"""A text to quote from, and its documents: the text in bytes, with the runs of a pattern."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cached_property, partial

import numpy as np

from guided.errors import ConstraintError
from guided.fsm.language.measures import MAX_CHARACTER_BYTES
from guided.fsm.language.spans import Columns, Document, Escapes, Numbers, Spans, unspent
from guided.regex.runs import Runs


class Spelling(Enum):
    UTF8 = auto()
    DUMPS = auto()  # a JSON string, all of it in one of the two ways of `json.dumps`
    JSON = auto()  # a JSON string, each character in any way that `PLAIN_JSON_STRING` has


def _in_json(text: str, is_ascii: bool = False) -> bytes:
    return json.dumps(text, ensure_ascii=is_ascii)[1:-1].encode(errors="surrogatepass")


_WRITERS: dict[Spelling, tuple[Callable[[str], bytes], ...]] = {
    Spelling.UTF8: (partial(str.encode, errors="surrogatepass"),),
    Spelling.DUMPS: (_in_json, partial(_in_json, is_ascii=True)),
    Spelling.JSON: (_in_json,),
}


def _spell(spelling: Spelling, text: str) -> set[bytes]:
    return {write(text) for write in _WRITERS[spelling]}


def _escapes_of(char: str) -> list[bytes]:
    found = [b"\\/" if char == "/" else _in_json(char, is_ascii=True)]
    if char < " " or char == "\x7f":
        found.append(b"\\u%04x" % ord(char))
    return [text for text in dict.fromkeys(found) if text.startswith(b"\\")]


class QuotedText:
    """A text in chunks. A quotation is a run of whole chunks, which may be empty."""

    def __init__(self, chunks: Sequence[str]) -> None:
        """A string is its own characters."""
        self.text = "".join(chunks)
        try:
            self.code_points = np.frombuffer(self.text.encode("utf-32-le"), dtype="<u4")
        except UnicodeEncodeError as error:
            problem = f"character {error.start} is a lone surrogate, which UTF-8 cannot spell"
            raise ConstraintError(f"in the text to quote, {problem}") from None
        # In characters: the positions between two chunks, with the start and the end.
        self.cuts: Numbers = np.arange(len(chunks) + 1, dtype=np.int32)
        if not isinstance(chunks, str):
            self.cuts = np.unique(np.cumsum([0, *map(len, chunks)])).astype(np.int32)

    @cached_property
    def _alphabet(self) -> tuple[list[str], Numbers]:
        """The distinct characters, and which of them stands at each position."""
        is_used = np.bincount(self.code_points) > 0
        numbers = (is_used.cumsum() - 1).astype(np.int32).take(self.code_points)
        return list(map(chr, is_used.nonzero()[0].tolist())), numbers

    def starts(self, runs: Runs, least: int, most: int) -> Columns:
        """In nodes, a column for each start that has a match of `least` to `most` characters."""
        size = len(self.text)
        nodes = runs.firsts.take(self.cuts)
        ends = runs.ends.take(runs.after(nodes, min(least, size + 1)))
        lasts = runs.firsts.take(np.minimum(self.cuts + min(most, size), size) + 1) - 1
        return unspent(np.stack((nodes, ends, lasts)))

    def lexer(self, runs: Runs, starts: Columns, spelling: Spelling) -> Spans:
        """Each node becomes a place for each byte of its character, once for each way to write."""
        alphabet, letters = self._alphabet
        sizes = np.diff(runs.firsts, append=runs.firsts[-1] + 1)
        data, parts, tables, count = b"", [], [], 0
        for spelt, write in {each(self.text): each for each in _WRITERS[spelling]}.items():
            widths = np.array([len(write(char)) for char in alphabet], np.int32).take(letters)
            widths = np.append(widths, np.ones(2, np.int32))  # for the end, and for a failed run
            begins = len(data) + widths.cumsum(dtype=np.int32) - widths
            firsts, (offsets, nexts, ends) = _places(
                runs, begins.repeat(sizes), widths.repeat(sizes)
            )
            table = firsts.take(starts)
            parts.append((offsets, nexts + count, ends + count))
            tables.append(table + count)
            data, count = data + spelt + b"  ", count + len(offsets)
        escapes = self._escapes(begins, len(data)) if spelling is Spelling.JSON else None
        offsets, nexts, ends = map(np.concatenate, zip(*parts, strict=True))
        places, spell = (offsets, nexts, ends), partial(_spell, spelling)
        document = Document(data, places, spell, escapes)
        return Spans(document, np.hstack(tables), None if spelling is Spelling.UTF8 else ord('"'))

    def _escapes(self, begins: Numbers, size: int) -> Escapes | None:
        alphabet, letters = self._alphabet
        texts, widths, by_letter = [b""], [0], np.zeros((2, len(alphabet)), np.int32)
        for letter, char in enumerate(alphabet):
            for row, text in enumerate(_escapes_of(char)):
                by_letter[row, letter] = len(texts)
                texts.append(text)
                widths.append(len(_in_json(char)))
        if len(texts) == 1:
            return None
        numbers = np.zeros((2, size), np.int32)
        numbers[:, begins[:-2]] = by_letter.take(letters, axis=1)
        padded = np.array(texts, f"S{MAX_CHARACTER_BYTES + 1}").view(np.uint8)
        return Escapes(numbers, padded.reshape(len(texts), -1), np.array(widths, np.int32))


def _places(
    runs: Runs, begins: Numbers, widths: Numbers
) -> tuple[Numbers, tuple[Numbers, Numbers, Numbers]]:
    """The first place of each node, and what a document has for each place."""
    firsts = widths.cumsum(dtype=np.int32) - widths
    places = np.arange(firsts[-1] + 1, dtype=np.int32)
    nexts = places + 1
    nexts[firsts + widths - 1] = firsts.take(runs.nexts)
    own_ends = firsts.take(runs.ends)
    ends = own_ends.take(runs.nexts).repeat(widths)
    ends[firsts] = own_ends
    return firsts, (places + (begins - firsts).repeat(widths), nexts, ends)

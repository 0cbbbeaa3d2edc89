"""The quotations from a text, as a term and as a lexer state. Both take linear time and memory."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from guided.errors import ConstraintError
from guided.fsm.language import LexerState
from guided.fsm.language.lengths import is_sure, length_of
from guided.fsm.language.spans import Document, Spans
from guided.regex import terms
from guided.regex.charset import CharSet
from guided.regex.terms import UNBOUNDED, AutomatonState, Term

Numbers = NDArray[np.intp]


class Source:
    """A text in chunks. A quotation is a run of whole chunks, which may be empty."""

    def __init__(self, chunks: Sequence[str]) -> None:
        """A string is its own characters."""
        self.text = "".join(chunks)
        try:
            self._code_points = np.frombuffer(self.text.encode("utf-32-le"), dtype="<u4")
        except UnicodeEncodeError as error:
            problem = f"character {error.start} is a lone surrogate, which UTF-8 cannot spell"
            raise ConstraintError(f"in the text to quote, {problem}") from None
        # In characters: the places between two chunks, with the start and the end.
        self._cuts: Numbers = np.arange(len(chunks) + 1)
        if not isinstance(chunks, str):
            self._cuts = np.unique(np.cumsum([0, *map(len, chunks)]))
        self._lexers: dict[tuple[bool, int, int], Spans | None] = {}

    @cached_property
    def alphabet(self) -> tuple[Term, ...]:
        return tuple(map(terms.literal, set(self.text)))

    def lexer(self, in_json: bool = False, least: int = 0, most: int = UNBOUNDED) -> Spans | None:
        """For those of `least` to `most` characters, if there are any.

        A JSON string is spelt in one of the two ways of `json.dumps`, and has its closing quote.
        """
        key = (in_json, least, most)
        if key not in self._lexers:
            self._lexers[key] = self._new_lexer(*key)
        return self._lexers[key]

    def _new_lexer(self, in_json: bool, least: int, most: int) -> Spans | None:
        cuts = self._cuts
        numbers = np.stack(
            [
                np.arange(len(cuts)),
                cuts.searchsorted(cuts + least),
                cuts.searchsorted(cuts + most, side="right") - 1,
            ]
        )
        numbers = numbers[:, numbers[1] <= numbers[2]]
        if not numbers.size:
            return None
        data, tables, next_ends, reach = b"", [], [], 0
        for spelt, offsets in dict(self._spellings(in_json)).items():
            ends = len(data) + offsets.take(cuts)
            tables.append(ends.take(numbers))
            lengths = np.diff(ends, prepend=len(data) - 1)
            next_ends.append(ends.repeat(lengths))
            reach = max(reach, lengths.max(), (tables[-1][1] - tables[-1][0]).max())
            data += spelt + b" "  # so that the offset of its end belongs to no other
        is_common = is_sure(length_of(bytes(set(data))))
        document = Document(
            np.frombuffer(data, np.uint8),
            np.concatenate(next_ends).astype(np.int32),
            int(reach) if is_common else math.inf,
        )
        return Spans(document, np.hstack(tables).astype(np.int32), ord('"') if in_json else None)

    def _spellings(self, in_json: bool) -> Iterator[tuple[bytes, Numbers]]:
        """The text in bytes, with the offset of each character and of the end."""
        distinct, places = np.unique(self._code_points, return_inverse=True)
        for is_ascii in (False, True) if in_json else (False,):

            def spell(text: str, is_ascii: bool = is_ascii) -> bytes:
                return (json.dumps(text, ensure_ascii=is_ascii)[1:-1] if in_json else text).encode()

            sizes = np.array([len(spell(chr(each))) for each in distinct.tolist()], np.intp)
            yield spell(self.text), np.concatenate(([0], sizes.take(places).cumsum()))


class Quotation(AutomatonState):
    """What is left of the quotations from `source`: the texts of `lexer`, which reads UTF-8."""

    __slots__ = ("lexer", "source")

    def __init__(self, source: Source, lexer: LexerState) -> None:
        super().__init__(lexer.accepting, int(not lexer.accepting))
        self.longest = len(source.text)
        self.source = source
        self.lexer = lexer

    @property
    def is_whole(self) -> bool:
        return self.lexer is self.source.lexer()

    def branches(self) -> Sequence[tuple[CharSet, Term]]:
        if not self.transitions:
            self.transitions = tuple(
                (terms.members_of(char), Quotation(self.source, rest))
                for char, rest in _next_characters(self.lexer, b"")
            )
        return self.transitions

    def later_terms(self) -> Sequence[Term]:
        return self.source.alphabet


def _next_characters(lexer: LexerState, begun: bytes) -> Iterator[tuple[str, LexerState]]:
    table, targets = lexer.transitions or lexer.expand()
    for byte, move in enumerate(table):
        if (target := targets[move]) is not None:
            read = begun + bytes([byte])
            if char := read.decode(errors="ignore"):
                yield char, target
            else:
                yield from _next_characters(target, read)


def quotations_from(chunks: Sequence[str]) -> Quotation:
    source = Source(chunks)
    lexer = source.lexer()
    assert lexer is not None  # the empty quotation always exists
    return Quotation(source, lexer)

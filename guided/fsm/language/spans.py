"""A lexer state for the stretches of a long text, kept as places in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.fsm.language.hints import HasParts, HeadAndTail
from guided.fsm.language.lengths import DOUBT, PREFERRED_BYTES, is_sure, length_of
from guided.fsm.language.lexer import DONE, LexerState, Transitions
from guided.fsm.language.measures import MAX_CHARACTER_BYTES, HasLength
from guided.util.ageing import AUTOMATA
from guided.util.work import check_work

Numbers: TypeAlias = NDArray[np.int32]
Bytes: TypeAlias = NDArray[np.uint8]
# A column for each span that may be being read: its place, its nearest end, and a place that no
# end of it lies beyond.
Columns: TypeAlias = NDArray[np.int32]

BACKSLASH = ord("\\")
_RANKS = bytes(map(PREFERRED_BYTES.index, range(256)))
# Up to this many texts are quicker to handle in Python than in NumPy.
_FEW_TEXTS = 256
_FEW_COLUMNS = 8
_MAX_KEPT_TEXTS, _MAX_KEPT_BYTES = 64, 4096


class Escapes(NamedTuple):
    """All the ways to write characters with a backslash. Hexadecimal digits have either case."""

    numbers: Numbers  # two rows: for each offset, the escapes of the character there, or 0
    texts: Bytes  # a row for each escape, padded with zeros
    widths: Numbers  # for each escape, the bytes that its character has in the document


class Document:
    """A text, and where its spans may end.

    A *place* is an offset with all that matters of the span before it, such as whether it has had a
    digit. Each leads to one other, and a later offset has greater places. A place from which no end
    is reached has for its end a later place that leads to itself.
    """

    def __init__(
        self,
        data: bytes,
        places: tuple[Numbers, Numbers, Numbers],
        spell: Callable[[str], Collection[bytes]],
        escapes: Escapes | None = None,
    ) -> None:
        self.data = data
        self.offsets, self.nexts, self.ends = places  # for each place
        self.array: Bytes = np.frombuffer(data, np.uint8)
        self.labels: Bytes = self.array.take(self.offsets)
        self.spell = spell  # how a text may stand in `data`
        self.escapes = escapes
        self.used_bytes = bytes(np.bincount(self.array).nonzero()[0].tolist())
        self.doubt = 0 if is_sure(length_of(self.used_bytes)) else DOUBT
        firsts = np.zeros(len(data), np.int32) if escapes is None else escapes.numbers[0]
        self._has_escape: NDArray[np.bool_] = (firsts > 0).take(self.offsets)
        (passed,) = (self.ends == np.arange(len(self.ends))).nonzero()
        following = self.ends.take(self.nexts.take(passed))
        gaps = self.offsets.take(following) - self.offsets.take(passed)
        self._longest_gap = int(gaps[self.nexts.take(following) != following].max(initial=0))
        AUTOMATA.spent += 14 * len(self.offsets)  # lexer states and scans keep it alive

    def reach(self, table: Columns) -> float:
        """As `max_min_bytes`. The nearest end only comes nearer, until it is passed."""
        if self.doubt:
            return math.inf
        escape = 0 if self.escapes is None else MAX_CHARACTER_BYTES
        return max(int(self.lengths(table).max()), self._longest_gap) + escape + 1

    def step(self, table: Columns) -> Columns:
        """One byte on. A column is spent once its nearest end lies beyond its last."""
        moved = np.empty_like(table)
        self.nexts.take(table[0], out=moved[0], mode="clip")
        np.maximum(table[1], self.ends.take(moved[0]), out=moved[1])
        moved[2] = table[2]
        return moved

    def has_escape(self, table: Columns) -> NDArray[np.bool_]:
        flags: NDArray[np.bool_] = self._has_escape.take(table[0])
        return flags

    def lengths(self, table: Columns) -> Numbers:
        """The bytes to each column's nearest end."""
        lengths: Numbers = self.offsets.take(table[1]) - self.offsets.take(table[0])
        return lengths

    def starting_with(self, table: Columns, text: bytes) -> NDArray[np.intp]:
        """The numbers of the columns at which `text` comes next."""
        columns, offsets = np.arange(table.shape[1]), self.offsets.take(table[0])
        for depth, byte in enumerate(text):
            if len(columns) <= _FEW_COLUMNS or depth == len(self.data):
                return columns[[self.data.startswith(text, at) for at in offsets.tolist()]]
            (same,) = (self.array[depth:].take(offsets, mode="clip") == byte).nonzero()
            columns, offsets = columns.take(same), offsets.take(same)
        return columns

    def ends_from(self, table: Columns, length: int) -> Numbers:
        """Each column's nearest end that is `length` or more bytes away, or one beyond its last."""
        ends: Numbers = table[1].copy()
        lasts, stops = table[2], self.offsets.take(table[0]) + length
        columns = np.arange(len(ends))
        while len(columns) > _FEW_COLUMNS:
            own = ends.take(columns)
            columns = columns[(self.offsets.take(own) < stops[columns]) & (own <= lasts[columns])]
            ends[columns] = self.ends.take(self.nexts.take(ends.take(columns)))
        offset_of, next_of, end_of = self.offsets.data, self.nexts.data, self.ends.data
        for column in columns.tolist():
            end, stop, last = int(ends[column]), int(stops[column]), int(lasts[column])
            while offset_of[end] < stop and end <= last:
                end = end_of[next_of[end]]
            ends[column] = end
        return ends

    def distinct(self, offsets: Numbers, length: int) -> Iterator[bytes]:
        """The texts of that length from some offsets, those with preferred bytes first."""
        pending = [(offsets, 0)]
        while pending:
            offsets, depth = pending.pop()
            if len(offsets) <= _FEW_TEXTS or depth == length:
                starts = offsets[: 1 if depth == length else None].tolist()
                texts = {self.data[start : start + length] for start in starts}
                yield from sorted(texts, key=lambda text: text.translate(_RANKS))
                continue
            ranks = np.frombuffer(self.array[depth:].take(offsets).tobytes().translate(_RANKS), "B")
            order, runs = _by_label(ranks)
            offsets = offsets.take(order)
            pending += [(offsets[run], depth + 1) for _, run in reversed(runs)]


def unspent(table: Columns) -> Columns:
    kept: Columns = table.compress(table[1] <= table[2], axis=1)
    return kept


def _by_label(labels: Bytes) -> tuple[NDArray[np.intp], list[tuple[int, slice]]]:
    """The order that sorts `labels`, and where each label then stands."""
    order = labels.argsort(kind="stable")
    if not len(order):
        return order, []
    ordered = labels.take(order)
    cuts = [0, *((ordered[1:] != ordered[:-1]).nonzero()[0] + 1).tolist(), len(order)]
    return order, [(ordered.item(start), slice(start, stop)) for start, stop in pairwise(cuts)]


class Spans(HasLength, HasParts):
    """The places where the text so far occurs in a document. A `closer` comes after the span.

    In `to be or to go`, the text `to ` leaves two columns, at the offsets 3 and 12.
    """

    __slots__ = (
        "_can_stop",
        "_first_texts",
        "_shortest",
        "_unclosed",
        "closer",
        "document",
        "table",
    )

    def __init__(self, document: Document, table: Columns, closer: int | None = None) -> None:
        self.document = document
        self.table = table
        self.closer = closer
        self._can_stop = bool(np.count_nonzero(table[0] == table[1]))
        self._first_texts: tuple[bytes, ...] = ()
        self._shortest: int | None = None
        self._unclosed: Spans | None = None
        super().__init__(accepting=self._can_stop and closer is None)

    @property
    def ending(self) -> bytes:
        return b"" if self.closer is None else bytes([self.closer])

    def find_transitions(self) -> Transitions:
        document = self.document
        moved = document.step(self.table)
        (going,) = (moved[1] <= moved[2]).nonzero()
        order, runs = _by_label(document.labels.take(self.table[0].take(going)))
        moved = moved.take(going.take(order), axis=1)
        AUTOMATA.spent += moved.nbytes
        targets: dict[int, LexerState] = {
            byte: Spans(document, moved[:, run], self.closer) for byte, run in runs
        }
        if escape := escape_from(document, self.table, self.closer):
            targets[BACKSLASH] = escape
        if self.closer is not None and self._can_stop:
            targets[self.closer] = DONE
        return _transitions(targets)

    def parts(self) -> Sequence[HeadAndTail]:
        if self.closer is None:
            return ()
        self._unclosed = self._unclosed or Spans(self.document, self.table)
        return ((self._unclosed, self.ending),)

    def shortest(self) -> int:
        if self._shortest is None:
            self._shortest = int(self.document.lengths(self.table).min()) + len(self.ending)
        return self._shortest

    def min_bytes(self) -> float:
        return self.shortest() + self.document.doubt

    def max_min_bytes(self) -> float:
        return self.document.reach(self.table)

    def texts(self) -> Iterator[bytes]:
        """The completions as the document spells them, shortest first."""
        # The first few are kept, since a budget asks for them at every step.
        known = self._first_texts
        yield from known
        for text in islice(self._find_texts(), len(known), None):
            if len(known) < _MAX_KEPT_TEXTS and len(text) <= _MAX_KEPT_BYTES:
                known = self._first_texts = (*known, text)
                AUTOMATA.spent += 50 + len(text)
            yield text

    def _find_texts(self) -> Iterator[bytes]:
        document, table = self.document, self.table.copy()
        lengths, spent = document.lengths(table), len(document.data) + 1
        while (length := int(lengths.min())) < spent:
            (columns,) = (lengths == length).nonzero()
            for text in document.distinct(document.offsets.take(table[0].take(columns)), length):
                yield text + self.ending
            own = table.take(columns, axis=1)
            table[1, columns] = own[1] = document.ends.take(document.nexts.take(own[1]))
            lengths[columns] = np.where(own[1] <= own[2], document.lengths(own), spent)
            check_work()

    def beyond(self, texts: Iterable[bytes]) -> Columns:
        """The table, less each end at or before that of one of `texts`."""
        table = self.table.copy()
        for text in texts:
            columns = self.document.starting_with(table, text)
            table[1, columns] = self.document.ends_from(table.take(columns, axis=1), len(text) + 1)
        return unspent(table)


class Escape(HasLength):
    """Within an escape. `table` is as after the character, with a row for the escape's number."""

    __slots__ = ("closer", "depth", "document", "table")

    def __init__(self, document: Document, table: Columns, closer: int | None, depth: int) -> None:
        super().__init__(accepting=False)
        self.document = document
        self.table = table
        self.closer = closer
        self.depth = depth

    @property
    def ending(self) -> bytes:
        return b"" if self.closer is None else bytes([self.closer])

    @property
    def _texts(self) -> Bytes:
        assert self.document.escapes is not None
        return self.document.escapes.texts

    def find_transitions(self) -> Transitions:
        document, depth, texts = self.document, self.depth, self._texts
        order, runs = _by_label(texts[:, depth].take(self.table[3]))
        ordered = self.table.take(order, axis=1)
        AUTOMATA.spent += ordered.nbytes
        targets: dict[int, LexerState] = {}
        for byte, run in runs:
            if texts[ordered[3, run.start], depth + 1]:
                targets[byte] = Escape(document, ordered[:, run], self.closer, depth + 1)
            else:
                targets[byte] = Spans(document, ordered[:3, run], self.closer)
            if depth > 1 and byte in b"abcdef":
                targets[bytes([byte]).upper()[0]] = targets[byte]
        return _transitions(targets)

    def shortest(self) -> int:
        left = np.count_nonzero(self._texts.take(self.table[3], axis=0), axis=1) - self.depth
        return int((left + self.document.lengths(self.table)).min()) + len(self.ending)

    def min_bytes(self) -> float:
        return self.shortest() + self.document.doubt

    def max_min_bytes(self) -> float:
        return self.document.reach(self.table)


def escape_from(document: Document, table: Columns, closer: int | None) -> Escape | None:
    """What a backslash leads to."""
    if (escapes := document.escapes) is None:
        return None
    table = table.compress(document.has_escape(table), axis=1)
    if not table.size:
        return None
    numbers = escapes.numbers.take(document.offsets.take(table[0]), axis=1)
    rows, columns = numbers.nonzero()
    table, chosen = table.take(columns, axis=1), numbers[rows, columns]
    widths = escapes.widths.take(chosen)
    for depth in range(widths.max()):
        table = np.where(depth < widths, document.step(table), table)
    table = unspent(np.vstack((table, chosen)))
    return Escape(document, table, closer, 1) if table.size else None


def _transitions(targets: dict[int, LexerState]) -> Transitions:
    moves = bytearray(256)
    for move, byte in enumerate(targets, 1):
        moves[byte] = move
    return Transitions(bytes(moves), (None, *targets.values()))

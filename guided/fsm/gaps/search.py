"""Searches for a way to finish a text with the tokens that a vocabulary has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from heapq import heappop, heappush

from guided.fsm.language import DONE, END, Edge, Edges, LexerState, ParserState
from guided.fsm.language.captures import Capture
from guided.fsm.language.hints import unavoidable_bytes
from guided.fsm.language.measures import shortest
from guided.fsm.language.tokens import WholeToken
from guided.fsm.scan.scanner import NO_TOKENS, Scanner
from guided.fsm.scan.trie import ROOT, Trie

# A search that has turned back this often gives up. That may ban a token, but never allows one.
MAX_DETOURS = 100
MAX_STEPS = 100_000

# A thread, and how far into a token it is.
Place = tuple[LexerState | bytes, ParserState, int]

_FINISHED: Place = (b"", END, ROOT)
_REFUSED: Place = (DONE, END, ROOT)  # has no moves, so that passing it counts as a detour


class Speller:
    """Spells with *atoms*: the tokens that shorter ones cannot spell. They are few."""

    def __init__(self, scanner: Scanner, single_bytes: frozenset[int]) -> None:
        self._scanner = scanner
        tokens = scanner.tokens
        self._single_bytes = single_bytes
        self._atoms = {bytes([byte]) for byte in single_bytes}
        self._lengths = {1}
        simple = bytes(single_bytes)
        for text in sorted(
            {text for text in tokens if text and text.translate(None, simple)}, key=len
        ):
            if self._spelt_length(text) < len(text):
                self._atoms.add(text)
                self._lengths.add(len(text))
        self._trie = Trie(list(self._atoms))

    def _spelt_length(self, text: bytes) -> int:
        """The length of the longest prefix of `text` that atoms spell."""
        reached = {0}
        for start in range(len(text)):
            if start in reached:
                pieces = (text[start : start + length] for length in self._lengths)
                reached.update(start + len(piece) for piece in pieces if piece in self._atoms)
        return max(reached)

    def way_to_finish(self, thread: Edge, known: dict[Edge, bool]) -> list[Edge]:
        """The threads between atoms on a way from `thread` to the end: none if there is no way."""
        return [place[:2] for place, _ in self._path(thread, known) if place[2] == ROOT]

    def pieces_to_finish(self, thread: Edge) -> list[LexerState | bytes]:
        """The bytes and whole tokens on such a way."""
        return [read or place[0] for place, read in self._path(thread, {})]

    def _path(self, thread: Edge, known: dict[Edge, bool]) -> list[tuple[Place, bytes]]:
        # Depth first is best where obstacles are many and near, few detours where they are far.
        search = partial(_search, self._scanner, self._trie, [thread], known)
        return search(0) or search(1)

    def missing_text(self, threads: Edges) -> str:
        """A character that a short way to finish needs, and that atoms cannot spell.

        If they spell it all, it is the first character: only a first token can be to blame.
        """
        lacking = frozenset(range(256)) - self._single_bytes
        trie = Trie([*self._atoms, *(bytes([byte]) for byte in lacking)])
        text = b"".join(read for _, read in _search(self._scanner, trie, threads, {}, 0, lacking))
        spelt = len(text[: self._spelt_length(text)].decode(errors="ignore"))
        characters = text.decode(errors="replace")
        return characters[spelt : spelt + 1] or characters[:1]


def _search(
    scanner: Scanner,
    trie: Trie,
    threads: Sequence[Edge],
    known: dict[Edge, bool],
    detour_cost: int,
    last_resort: frozenset[int] = frozenset(),
) -> list[tuple[Place, bytes]]:
    """Dive along the best move from each place, and turn back where that fails.

    Returns the places on the way to the end, if one is found, each with the byte read from it.
    """
    came_from: dict[Place, tuple[Place, bytes] | None] = {(*each, ROOT): None for each in threads}
    queue = [(0, number, place) for number, place in enumerate(came_from)]
    detours, expected = 0, next(iter(came_from), None)
    for _ in range(MAX_STEPS):
        if not queue or detours > MAX_DETOURS:
            break
        cost, _, place = heappop(queue)
        verdict = known.get(place[:2]) if place[2] == ROOT else None
        if place is _FINISHED or verdict:
            path = []
            while (step := came_from[place]) is not None:
                path.append(step)
                place = step[0]
            return path[::-1]
        detours += place != expected
        if verdict is None and all(byte in trie.labels for byte in unavoidable_bytes(place[1])):
            transitions = [*_token_moves(scanner, place), *_moves(trie, place, last_resort)]
            for rank, (following, read) in reversed(list(enumerate(transitions))):
                if following not in came_from:
                    came_from[following] = (place, read)
                    heappush(queue, (cost + detour_cost * (rank > 0), -len(came_from), following))
            expected = transitions[0][0] if transitions else None
    return []


def _token_moves(scanner: Scanner, place: Place) -> Iterator[tuple[Place, bytes]]:
    lexer, parser, node = place
    if not isinstance(lexer, WholeToken) or node != ROOT:
        return
    may_go_on = scanner.scan(scanner.root, lexer) is not NO_TOKENS
    if (may_go_on or scanner.ends_of(lexer)) and parser.can_end:
        yield _FINISHED, b""
    if may_go_on:
        yield from (((*edge, ROOT), b"") for edge in parser.expand())


def _moves(trie: Trie, place: Place, last_resort: frozenset[int]) -> Iterator[tuple[Place, bytes]]:
    """The places one byte on, those nearest to the end first."""
    lexer, parser, node = place
    steps = sorted(
        _steps(trie, lexer, node),
        key=lambda step: (*_distance(step[0]), trie.labels[step[1]] in last_resort),
    )
    tried: Counter[LexerState | bytes] = Counter()
    for rest, child in steps:
        if trie.first_child[child] == trie.first_child[child + 1]:
            # Such bytes all lead to the same place, unless a capture tells them apart.
            tried[rest] += 1
            if tried[rest] > 1 + isinstance(parser, Capture):
                continue
        read = trie.labels[child : child + 1]
        nodes = [ROOT] if trie.token[child] >= 0 else []
        if trie.first_child[child] < trie.first_child[child + 1]:
            nodes.append(child)
        if rest == b"" or (isinstance(rest, LexerState) and rest.accepting):
            reached = parser.finish(read) if isinstance(parser, Capture) else parser
            if reached is None:
                yield _REFUSED, read
            else:
                if reached.can_end and ROOT in nodes:
                    yield _FINISHED, read
                for edge in reached.expand():
                    for start in nodes:
                        yield (*edge, start), read
        if rest and not (isinstance(rest, LexerState) and rest.has_no_transitions):
            inside = parser.read(read) if isinstance(parser, Capture) else parser
            for start in nodes:
                yield (rest, inside, start), read


def _steps(
    trie: Trie, lexer: LexerState | bytes, node: int
) -> Iterator[tuple[LexerState | bytes, int]]:
    """What is left of `lexer` at each child of `node` that it allows."""
    first, stop = trie.first_child[node], trie.first_child[node + 1]
    if isinstance(lexer, bytes):
        if (child := trie.labels.find(lexer[0], first, stop)) >= 0:
            yield lexer[1:], child
        return
    table, targets = lexer.transitions or lexer.expand()
    for child, move in enumerate(trie.labels[first:stop].translate(table), first):
        if (target := targets[move]) is not None:
            yield target, child


def _distance(lexer: LexerState | bytes) -> tuple[int, bool]:
    return (
        (len(lexer), True) if isinstance(lexer, bytes) else (shortest(lexer), not lexer.accepting)
    )

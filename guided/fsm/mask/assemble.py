"""Finds the scans that a mask is put together from."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias, cast

from guided.fsm.language.lexer import Hole, Lexeme
from guided.fsm.language.lookups import Lookup, without_lookups
from guided.fsm.language.parser import END, Edges, Outline, Outlined, Position, Reader
from guided.fsm.language.threads import MERGE_ABOVE, coalesce, feed
from guided.fsm.mask.captures import set_all_apart, set_apart
from guided.fsm.scan.scanner import AT_HOLE, NO_TOKENS, Node, Scan, Scanner
from guided.fsm.scan.token_sets import Pieces

# Up to this many threads are quicker to scan than to take from an outline.
_FEW_THREADS = 4
# A sketch with more has them combined, which drops repeats.
_MAX_SKETCH_PIECES = 32

# An exit trie, and whether its tokens have gone through a reader's stand-in: they are *assumed*.
Spot: TypeAlias = tuple[Node, bool]


class Part(NamedTuple):
    """The tokens of `scan`, which pass through `node` and stop in `lexeme`, before `position`."""

    node: Node
    lexeme: Lexeme | bytes | None  # None for tokens that had to be checked one by one
    position: Position
    scan: Scan
    is_assumed: bool


# A plain tuple is made several times sooner.
PartFields: TypeAlias = tuple[Node, Lexeme | bytes | None, Position, Scan, bool]


class Sketch:
    """What an outline allows from one spot, and where tokens reach its holes."""

    __slots__ = ("holes", "need", "pieces", "spot")

    def __init__(self, spot: Spot, pieces: Pieces, holes: tuple[tuple[Spot, int], ...]) -> None:
        self.spot = spot
        self.pieces = pieces
        self.holes = holes
        self.need: float | None = None  # kept here by `budget/costs.py`


class Trail:
    """Collects what a mask is made of."""

    __slots__ = ("holes", "parts", "sketches", "uses_outlines")

    def __init__(self, uses_outlines: bool) -> None:
        self.uses_outlines = uses_outlines
        self.parts: list[PartFields] = []
        self.sketches: list[tuple[Sketch, Outlined]] = []
        self.holes: dict[tuple[Spot, int], None] = {}


def find_pieces(
    scanner: Scanner, threads: Edges, trail: Trail | None, start: Spot | None = None
) -> Pieces:
    """Scan each thread from the root, or from `start`.

    Tokens that run past its lexeme go on, as an exit trie, into the edges of the next position,
    and so on until no token is left.
    """
    pieces: list[bytes | int] = []
    node, assumed = start or (scanner.root, False)
    edges = threads
    pending: list[tuple[Spot, Edges]] = []
    outlined: list[tuple[Spot, Position]] = []
    seen: set[tuple[Spot, Position]] | None = None
    verdicts: dict[int, bool] = {}
    crowd = MERGE_ABOVE
    if len(threads) > _FEW_THREADS:
        # After a colon, say, there is the space that may follow, and all that may follow that.
        position = threads[0][1]
        if position.may_have_outlines and threads[1:] == position.edges:
            edges, outlined = threads[:1], [((node, assumed), position)]
    while True:
        scans = node.scans
        for lexeme, position in edges:
            scan = scans.get(lexeme) or scanner.scan(node, lexeme)
            if scan is NO_TOKENS:
                continue
            if position.reads and isinstance(position, Lookup):
                if trail is not None and not trail.uses_outlines:
                    pending.append(((node, assumed), without_lookups(((lexeme, position),))))
                    continue
                entries = position.entries
                crossed = scanner.entry_tokens(node, entries).crossed
                if numbers := [number for number in crossed if entries.words >> number & 1]:
                    pending.append(((node, assumed), position.plain_edges(numbers)))
            elif position.reads or scan is AT_HOLE:
                whole = (node, lexeme, position, scan, assumed)
                for part in _split(scanner, () if start else threads, whole, trail, verdicts):
                    _, _, position, scan, _ = part
                    pieces += scan.pieces
                    if scan.exit is not None:
                        outlined.append(((scan.exit, position.reads), position))
                    if trail is not None and scan.pieces:
                        trail.parts.append(part)
                continue
            pieces += scan.pieces
            if trail is not None and scan.pieces:
                trail.parts.append((node, lexeme, position, scan, assumed))
            if scan.exit is None:
                continue
            if position.may_have_outlines:
                outlined.append(((scan.exit, assumed), position))
            else:
                pending.append(((scan.exit, assumed), position.edges or position.expand()))
        if outlined:
            seen = seen or set()
            pending += _through_outlines(scanner, outlined, seen, pieces, trail)
        if not pending:
            return tuple(pieces)
        if len(pending) > crowd:
            pending = coalesce(pending)
            crowd = max(MERGE_ABOVE, 2 * len(pending))
        (node, assumed), edges = pending.pop(0)


def _split(
    scanner: Scanner,
    threads: Edges,
    whole: PartFields,
    trail: Trail | None,
    verdicts: dict[int, bool],
) -> list[PartFields]:
    """Split the scan of a reader: the texts that it awaits lead somewhere of their own.

    `verdicts` has the tokens that were fed to `threads` by themselves, for other readers' sake.
    """
    node, lexeme, reader, scan, is_assumed = whole
    if scan is AT_HOLE:
        cast(Trail, trail).holes[(node, is_assumed), cast(Hole, lexeme).number] = None
        return []
    assert isinstance(reader, Reader) and isinstance(lexeme, Lexeme)
    parts: list[PartFields] = []
    if is_assumed:  # only the very text of the first reader can settle the second
        if lexeme.takes_any_text() and (trail is None or trail.uses_outlines):
            inside, unsettled = set_all_apart(scanner, node, reader, scan)
            parts.append((node, lexeme, reader, inside, True))
        else:
            unsettled = scanner.trie.tokens_below(node.array())
        for token in unsettled:
            if token not in verdicts:
                verdicts[token] = any(feed(threads, scanner.tokens[token] or b""))
        allowed = [token for token in unsettled if verdicts[token]]
        return [*parts, (node, None, END, scanner.pack(allowed, []) if threads else scan, False)]
    rest, closings = set_apart(scanner, node, lexeme, reader, scan)
    if not closings:
        return [whole]
    parts.append((node, lexeme, reader, rest, False))
    for closing in closings:
        reached = reader.finish(closing.text)
        if reached is not None:
            parts.append((node, b"", reached, closing.scan, False))
    return parts


def _through_outlines(
    scanner: Scanner,
    arrivals: list[tuple[Spot, Position]],
    seen: set[tuple[Spot, Position]],
    pieces: list[bytes | int],
    trail: Trail | None,
) -> list[tuple[Spot, Edges]]:
    """Add what outlines know, and return the edges that must be scanned after all."""
    left = []
    while arrivals:
        arrival = spot, position = arrivals.pop()
        if arrival in seen:
            continue
        seen.add(arrival)
        members = position.outlines() if trail is None or trail.uses_outlines else None
        for member in members or ():
            if not isinstance(member, tuple):
                arrivals.append((spot, member))
                continue
            outline, beyond = member
            sketch = outline.sketches.get(spot) or _sketch(scanner, outline, spot)
            if not isinstance(sketch, Sketch):
                members = None
                break
            pieces += sketch.pieces
            for further, number in sketch.holes:
                arrivals.append((further, beyond[number]))
            if trail is not None:
                trail.sketches.append((sketch, member))
        if members is None:
            real = position.stand_in()
            left.append((spot, real.edges or real.expand()))
    return left


def _sketch(scanner: Scanner, outline: Outline, spot: Spot) -> object:
    """A sketch, or True if some token reaches a second reader, or a hole that is not exact."""
    trail = Trail(uses_outlines=False)
    pieces = find_pieces(scanner, outline.position.expand(), trail, spot)
    if None in [part[1] for part in trail.parts] or (trail.holes and not outline.has_exact_holes):
        return outline.ledger.store(outline.sketches, spot, True, 200)
    if len(pieces) > _MAX_SKETCH_PIECES:
        (row, extras), _ = scanner.rows.combine(pieces)
        pieces = (row, *extras)
    sketch = Sketch(spot, pieces, tuple(trail.holes))
    cost = 400 + 8 * len(pieces) + 150 * len(sketch.holes)
    return outline.ledger.store(outline.sketches, spot, sketch, cost)

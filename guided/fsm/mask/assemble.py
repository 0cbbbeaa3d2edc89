"""Finds the scans that a mask is put together from."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias, cast

from guided.fsm.language.lexer import Hole, LexerState
from guided.fsm.language.lookups import Lookup, without_lookups
from guided.fsm.language.parser import END, Capture, Edges, FilledTemplate, ParserState, Template
from guided.fsm.language.threads import MERGE_ABOVE, coalesce, feed
from guided.fsm.mask.captures import set_all_apart, set_apart
from guided.fsm.scan.scanner import AT_HOLE, NO_TOKENS, Frontier, Scan, Scanner
from guided.fsm.scan.token_sets import TokenSetUnion

# Up to this many threads are quicker to scan than to take from a template.
_FEW_THREADS = 4
# A template mask with more has them combined, which drops repeats.
_MAX_TEMPLATE_PIECES = 32

# An exit trie, and whether its tokens have gone through a capture's default: they are *assumed*.
Arrival: TypeAlias = tuple[Frontier, bool]


class MaskTerm(NamedTuple):
    """The tokens of `scan`, which pass through `node` and stop in `lexer`, before `parser`."""

    node: Frontier
    lexer: LexerState | bytes | None  # None for tokens that had to be checked one by one
    parser: ParserState
    scan: Scan
    is_assumed: bool


# A plain tuple is made several times sooner.
MaskTermFields: TypeAlias = tuple[Frontier, LexerState | bytes | None, ParserState, Scan, bool]


class TemplateMask:
    """What a template allows from one spot, and where tokens reach its holes."""

    __slots__ = ("arrival", "cost", "holes", "pieces")

    def __init__(
        self, arrival: Arrival, pieces: TokenSetUnion, holes: tuple[tuple[Arrival, int], ...]
    ) -> None:
        self.arrival = arrival
        self.pieces = pieces
        self.holes = holes
        self.cost: float | None = None  # kept here by `budget/costs.py`


class MaskTrace:
    """Collects what a mask is made of."""

    __slots__ = ("holes", "template_masks", "terms", "uses_templates")

    def __init__(self, uses_templates: bool) -> None:
        self.uses_templates = uses_templates
        self.terms: list[MaskTermFields] = []
        self.template_masks: list[tuple[TemplateMask, FilledTemplate]] = []
        self.holes: dict[tuple[Arrival, int], None] = {}


def assemble_mask(
    scanner: Scanner, threads: Edges, trace: MaskTrace | None, start: Arrival | None = None
) -> TokenSetUnion:
    """Scan each thread from the root, or from `start`.

    Tokens that run past its lexer state go on, as an exit trie, into the edges of the next parser
    state, and so on until no token is left.
    """
    pieces: list[bytes | int] = []
    node, assumed = start or (scanner.root, False)
    edges = threads
    pending: list[tuple[Arrival, Edges]] = []
    templated: list[tuple[Arrival, ParserState]] = []
    seen: set[tuple[Arrival, ParserState]] | None = None
    verdicts: dict[int, bool] = {}
    crowd = MERGE_ABOVE
    if len(threads) > _FEW_THREADS:
        # After a colon, say, there is the space that may follow, and all that may follow that.
        parser = threads[0][1]
        if parser.may_have_templates and threads[1:] == parser.edges:
            edges, templated = threads[:1], [((node, assumed), parser)]
    while True:
        scans = node.scans
        for lexer, parser in edges:
            scan = scans.get(lexer) or scanner.scan(node, lexer)
            if scan is NO_TOKENS:
                continue
            if parser.captures and isinstance(parser, Lookup):
                if trace is not None and not trace.uses_templates:
                    pending.append(((node, assumed), without_lookups(((lexer, parser),))))
                    continue
                entries = parser.entries
                crossed = scanner.entry_tokens(node, entries).crossed
                if numbers := [number for number in crossed if entries.words >> number & 1]:
                    pending.append(((node, assumed), parser.plain_edges(numbers)))
            elif parser.captures or scan is AT_HOLE:
                whole = (node, lexer, parser, scan, assumed)
                for term in _split(scanner, () if start else threads, whole, trace, verdicts):
                    _, _, parser, scan, _ = term
                    pieces += scan.pieces
                    if scan.exit is not None:
                        templated.append(((scan.exit, parser.captures), parser))
                    if trace is not None and scan.pieces:
                        trace.terms.append(term)
                continue
            pieces += scan.pieces
            if trace is not None and scan.pieces:
                trace.terms.append((node, lexer, parser, scan, assumed))
            if scan.exit is None:
                continue
            if parser.may_have_templates:
                templated.append(((scan.exit, assumed), parser))
            else:
                pending.append(((scan.exit, assumed), parser.edges or parser.expand()))
        if templated:
            seen = seen or set()
            pending += _through_templates(scanner, templated, seen, pieces, trace)
        if not pending:
            return tuple(pieces)
        if len(pending) > crowd:
            pending = coalesce(pending)
            crowd = max(MERGE_ABOVE, 2 * len(pending))
        (node, assumed), edges = pending.pop(0)


def _split(
    scanner: Scanner,
    threads: Edges,
    whole: MaskTermFields,
    trace: MaskTrace | None,
    verdicts: dict[int, bool],
) -> list[MaskTermFields]:
    """Split the scan of a capture: the texts that it awaits lead somewhere of their own.

    `verdicts` has the tokens that were fed to `threads` by themselves, for other captures' sake.
    """
    node, lexer, capture, scan, is_assumed = whole
    if scan is AT_HOLE:
        cast(MaskTrace, trace).holes[(node, is_assumed), cast(Hole, lexer).number] = None
        return []
    assert isinstance(capture, Capture) and isinstance(lexer, LexerState)
    terms: list[MaskTermFields] = []
    if is_assumed:  # only the very text of the first capture can settle the second
        if lexer.takes_any_text() and (trace is None or trace.uses_templates):
            inside, unsettled = set_all_apart(scanner, node, capture, scan)
            terms.append((node, lexer, capture, inside, True))
        else:
            unsettled = scanner.trie.tokens_below(node.array())
        for token in unsettled:
            if token not in verdicts:
                verdicts[token] = any(feed(threads, scanner.tokens[token] or b""))
        allowed = [token for token in unsettled if verdicts[token]]
        return [*terms, (node, None, END, scanner.pack(allowed, []) if threads else scan, False)]
    rest, capture_ends = set_apart(scanner, node, lexer, capture, scan)
    if not capture_ends:
        return [whole]
    terms.append((node, lexer, capture, rest, False))
    for end in capture_ends:
        reached = capture.finish(end.text)
        if reached is not None:
            terms.append((node, b"", reached, end.scan, False))
    return terms


def _through_templates(
    scanner: Scanner,
    arrivals: list[tuple[Arrival, ParserState]],
    seen: set[tuple[Arrival, ParserState]],
    pieces: list[bytes | int],
    trace: MaskTrace | None,
) -> list[tuple[Arrival, Edges]]:
    """Add what templates know, and return the edges that must be scanned after all."""
    left = []
    while arrivals:
        visit = arrival, parser = arrivals.pop()
        if visit in seen:
            continue
        seen.add(visit)
        members = parser.templates() if trace is None or trace.uses_templates else None
        for member in members or ():
            if not isinstance(member, tuple):
                arrivals.append((arrival, member))
                continue
            template, beyond = member
            template_mask = template.template_masks.get(arrival) or _template_mask(
                scanner, template, arrival
            )
            if not isinstance(template_mask, TemplateMask):
                members = None
                break
            pieces += template_mask.pieces
            for further, number in template_mask.holes:
                arrivals.append((further, beyond[number]))
            if trace is not None:
                trace.template_masks.append((template_mask, member))
        if members is None:
            real = parser.default()
            left.append((arrival, real.edges or real.expand()))
    return left


def _template_mask(scanner: Scanner, template: Template, arrival: Arrival) -> object:
    """A template mask, or True if some token reaches a second capture, or a hole that is not exact."""
    trace = MaskTrace(uses_templates=False)
    pieces = assemble_mask(scanner, template.parser.expand(), trace, arrival)
    if None in [term[1] for term in trace.terms] or (trace.holes and not template.has_exact_holes):
        return template.account.store(template.template_masks, arrival, True, 200)
    if len(pieces) > _MAX_TEMPLATE_PIECES:
        (row, extras), _ = scanner.rows.combine(pieces)
        pieces = (row, *extras)
    template_mask = TemplateMask(arrival, pieces, tuple(trace.holes))
    cost = 400 + 8 * len(pieces) + 150 * len(template_mask.holes)
    return template.account.store(template.template_masks, arrival, template_mask, cost)

"""The loop of `plain.py`, made fast. It gives sets of tokens whose union is the mask.

It differs in three ways. A capture's scan is shared, and corrected for its special cases
(`captures.py`). A parser state with templates is not scanned again in each context
(`templates.py`). And edges that have multiplied are merged.
"""

from __future__ import annotations

from typing import cast

from guided.fsm.language import Edges, LexerState, ParserState
from guided.fsm.language.captures import Capture
from guided.fsm.language.lookups import Lookup, without_lookups
from guided.fsm.language.templates import HasTemplates, Hole
from guided.fsm.language.threads import MERGE_ABOVE, coalesce
from guided.fsm.mask.captures import may_complete, split_scan
from guided.fsm.mask.templates import enclosed_tokens, through_templates
from guided.fsm.mask.trace import Arrival, MaskTrace
from guided.fsm.scan.entries import entry_tokens
from guided.fsm.scan.exits import useful_part
from guided.fsm.scan.scanner import AT_HOLE, NO_TOKENS, Frontier, Scanner
from guided.fsm.scan.token_sets import TokenSet, TokenSetUnion


def assemble_mask(
    scanner: Scanner,
    threads: Edges,
    trace: MaskTrace | None,
    start: Arrival | None = None,
    own: list[int] | None = None,
) -> TokenSetUnion:
    """Scan `threads` from the root, or from `start`. `trace` collects each scan that is used.

    If `own` is given, it gets the tokens of literals such as keys, which no other mask shares.
    """
    pieces: list[TokenSet] = []
    frontier, assumed = start or (scanner.root, False)
    edges = threads
    pending: list[tuple[Arrival, Edges]] = []
    templated: list[tuple[Arrival, ParserState]] = []
    seen: set[tuple[Arrival, ParserState]] | None = None
    verdicts: dict[int, bool] = {}
    crowd = MERGE_ABOVE
    while True:
        for lexer, parser in edges:
            scan = frontier.scans.get(lexer) or scanner.scan(frontier, lexer)
            if scan is NO_TOKENS:
                continue
            if isinstance(parser, Capture):
                if isinstance(parser, Lookup):
                    by_word = assumed or not parser.destinations.is_priced_in_bulk
                    if trace is not None and not trace.uses_templates and by_word:  # for a budget
                        pending.append(((frontier, assumed), without_lookups(((lexer, parser),))))
                        continue
                    if crossed := _crossed_words(scanner, frontier, parser):
                        pending.append(((frontier, assumed), crossed))
                elif assumed or may_complete(scanner, frontier, parser):
                    whole = (frontier, lexer, parser, scan, assumed)
                    fed = () if start else threads
                    for term in split_scan(scanner, fed, whole, trace, verdicts):
                        _, _, parser, scan, _ = term
                        pieces.append(scan)
                        if scan.exit is not None:
                            templated.append(((scan.exit, isinstance(parser, Capture)), parser))
                        # A template must hear of a second capture that tokens only pass through.
                        is_crossed = term[1] is None and scan.exit is not None
                        if trace is not None and (scan.few or scan.row or is_crossed):
                            trace.terms.append(term)
                    continue
                elif scan.exit is not None:
                    if trace is None and (known := enclosed_tokens(scan.exit, parser)) is not None:
                        pieces += known
                    else:
                        templated.append(((scan.exit, True), parser))
            elif scan.exit is not None:
                if isinstance(parser, HasTemplates) and parser.may_have_templates:
                    templated.append(((scan.exit, assumed), parser))
                else:
                    pending.append(((scan.exit, assumed), parser.edges or parser.expand()))
            if trace is not None:
                if scan.few or scan.row:
                    trace.terms.append((frontier, lexer, parser, scan, assumed))
                elif scan is AT_HOLE:
                    trace.holes[(frontier, assumed), cast(Hole, lexer).number] = None
            if scan.is_own and own is not None:
                own += scan.few
            else:
                pieces.append(scan)
        if templated:
            if trace is None and _after_letters(templated[0][1]) is not None:
                templated = _useful(scanner, frontier, edges, templated)
            seen = seen or set()
            pending += through_templates(scanner, templated, seen, pieces, trace, assemble_mask)
        if not pending:
            return tuple(pieces)
        if len(pending) > crowd:
            pending = coalesce(pending)
            crowd = max(MERGE_ABOVE, 2 * len(pending))
        (frontier, assumed), edges = pending.pop(0)


def _after_letters(parser: ParserState) -> LexerState | None:
    return parser.after_letters if isinstance(parser, HasTemplates) else None


def _useful(
    scanner: Scanner,
    start: Frontier,
    edges: Edges,
    arrivals: list[tuple[Arrival, ParserState]],
) -> list[tuple[Arrival, ParserState]]:
    """The `arrivals` from `edges`, less what a name among those makes needless."""
    scans = [
        start.scans.get(lexer, NO_TOKENS)
        for lexer, parser in edges
        if not isinstance(parser, Capture)
    ]
    if (row := next((scan.row for scan in scans if scan.is_name), None)) is None:
        return arrivals
    kept = []
    for (frontier, assumed), parser in arrivals:
        useful: Frontier | None = frontier
        if (followers := _after_letters(parser)) is not None:
            useful = useful_part(scanner, start, frontier, row, followers)
        if useful is not None:
            kept.append(((useful, assumed), parser))
    return kept


def _crossed_words(scanner: Scanner, frontier: Frontier, lookup: Lookup) -> Edges:
    """A lookup's scan has no exit. The few words that a token runs past get an edge each."""
    crossed = entry_tokens(scanner, frontier, lookup.entries).crossed
    return (
        lookup.plain_edges(n for n in crossed if lookup.entries.words >> n & 1) if crossed else ()
    )

"""Takes a part of a mask from a template, which many contexts share."""

from __future__ import annotations

from collections.abc import Callable

from guided.fsm.language.parser import Edges, ParserState, Template
from guided.fsm.mask.trace import Arrival, MaskTrace, TemplateMask
from guided.fsm.scan.scanner import Scanner
from guided.fsm.scan.token_sets import TokenSetUnion

# `assemble_mask`, which is handed down so that the imports go one way.
Assemble = Callable[[Scanner, Edges, MaskTrace, Arrival], TokenSetUnion]


def through_templates(
    scanner: Scanner,
    arrivals: list[tuple[Arrival, ParserState]],
    seen: set[tuple[Arrival, ParserState]],
    pieces: list[bytes | int],
    trace: MaskTrace | None,
    assemble: Assemble,
) -> list[tuple[Arrival, Edges]]:
    """Add to `pieces` what templates know, and return the edges that must be scanned after all."""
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
            mask = template.masks.get(arrival) or _find_mask(scanner, template, arrival, assemble)
            if not isinstance(mask, TemplateMask):
                members = None
                break
            pieces += mask.pieces
            for further, number in mask.holes:
                arrivals.append((further, beyond[number]))
            if trace is not None:
                trace.template_masks.append((mask, member))
        if members is None:
            real = parser.default()
            left.append((arrival, real.edges or real.expand()))
    return left


def _find_mask(
    scanner: Scanner, template: Template, arrival: Arrival, assemble: Assemble
) -> object:
    """True in place of a mask, if some token reaches a second capture or an inexact hole."""
    trace = MaskTrace(uses_templates=False)
    pieces = assemble(scanner, template.parser.expand(), trace, arrival)
    if None in [term[1] for term in trace.terms] or (trace.holes and not template.has_exact_holes):
        return template.account.store(template.masks, arrival, True, 200)
    mask = TemplateMask(arrival, pieces, tuple(trace.holes))
    cost = 400 + 8 * len(pieces) + 150 * len(mask.holes)
    return template.account.store(template.masks, arrival, mask, cost)

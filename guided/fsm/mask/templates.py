"""Takes a part of a mask from a template, which many contexts share."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from guided.fsm.language import Edges, ParserState
from guided.fsm.language.captures import Capture, default_of
from guided.fsm.language.rules import Rules
from guided.fsm.language.templates import HasTemplates, Template
from guided.fsm.mask.rules import RuleScanner
from guided.fsm.mask.trace import Arrival, MaskTrace, TemplateMask
from guided.fsm.scan.scanner import Frontier, Scanner
from guided.fsm.scan.token_sets import TokenSet, TokenSetUnion

# `assemble_mask`, which is handed down so that the imports go one way.
Assemble = Callable[[Scanner, Edges, MaskTrace, Arrival], TokenSetUnion]


def enclosed_tokens(exit_: Frontier, capture: Capture) -> TokenSetUnion | None:
    """All the tokens past a capture, in the usual case: one template, whose hole none reaches."""
    members = capture.templates() if isinstance(capture, HasTemplates) else None
    if members is None or len(members) != 1 or type(member := members[0]) is not tuple:
        return None
    mask = member[0].masks.get((exit_, True))
    return mask.pieces if type(mask) is TemplateMask and not mask.holes else None


def through_templates(
    scanner: Scanner,
    arrivals: list[tuple[Arrival, ParserState]],
    seen: set[tuple[Arrival, ParserState]],
    pieces: list[TokenSet],
    trace: MaskTrace | None,
    assemble: Assemble,
) -> list[tuple[Arrival, Edges]]:
    """Add to `pieces` what templates know, and return the edges that must be scanned after all."""
    left = []
    uses_templates = trace is None or trace.uses_templates
    while arrivals:
        visit = arrival, parser = arrivals.pop()
        if visit in seen:
            continue
        seen.add(visit)
        members = (
            parser.templates() if uses_templates and isinstance(parser, HasTemplates) else None
        )
        for member in members or ():
            if not isinstance(member, tuple):
                arrivals.append((arrival, member))
                continue
            template, beyond = member
            if template.rules is not None:
                first_bytes, holes = template.opening or _find_opening(scanner, template)
                if not first_bytes & (arrival[0].labels or scanner.labels(arrival[0])):
                    for number in holes:
                        arrivals.append((arrival, beyond[number]))
                    continue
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
            real = default_of(parser)
            left.append((arrival, real.edges or real.expand()))
    return left


def _find_opening(scanner: Scanner, template: Template) -> tuple[int, tuple[int, ...]]:
    """The bytes that the template may read first, and the holes that it has at once."""
    rules = cast(Rules, template.rules)
    opening = template.opening = RuleScanner(scanner, template.account, rules).opening()
    return opening


def _find_mask(
    scanner: Scanner, template: Template, arrival: Arrival, assemble: Assemble
) -> object:
    """True in place of a mask, if some token reaches a second capture or an inexact hole."""
    if (mask := _through_rules(scanner, template, arrival)) is None:
        trace = MaskTrace(uses_templates=False)
        pieces = assemble(scanner, template.parser.expand(), trace, arrival)
        is_inexact = trace.holes and not template.has_exact_holes
        if is_inexact or None in [term[1] for term in trace.terms]:
            return template.account.store(template.masks, arrival, True, 200)
        mask = TemplateMask(arrival, (scanner.rows.joined(pieces),), tuple(trace.holes))
    cost = 600 + 8 * len(mask.pieces) + 150 * len(mask.holes)
    return template.account.store(template.masks, arrival, mask, cost)


def _through_rules(scanner: Scanner, template: Template, arrival: Arrival) -> TemplateMask | None:
    if template.rules is None:
        return None
    frontier, is_assumed = arrival
    try:
        pieces, ends = RuleScanner(scanner, template.account, template.rules).scan(frontier)
    except RecursionError:  # A token opens hundreds of rules, one inside another.
        return None
    return TemplateMask(arrival, pieces, tuple([((end, is_assumed), n) for end, n in ends]))

"""A record of the scans that a mask was made from, which budgets price one by one."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from guided.fsm.language import LexerState, ParserState
from guided.fsm.language.templates import FilledTemplate
from guided.fsm.scan.scanner import Frontier, Scan
from guided.fsm.scan.token_sets import TokenSetUnion

# A frontier, and whether its tokens are *assumed*: they have passed a capture by its default.
Arrival: TypeAlias = tuple[Frontier, bool]


class MaskTerm(NamedTuple):
    """The tokens of `scan`, which pass through `frontier` and stop in `lexer`, before `parser`."""

    frontier: Frontier
    lexer: LexerState | bytes | None  # None for tokens that had to be checked one by one
    parser: ParserState
    scan: Scan
    is_assumed: bool


# A plain tuple is made several times sooner.
MaskTermFields: TypeAlias = tuple[Frontier, LexerState | bytes | None, ParserState, Scan, bool]


class TemplateMask:
    """What a template allows below one frontier, and where tokens reach its holes."""

    __slots__ = ("arrival", "holes", "pieces")

    def __init__(
        self, arrival: Arrival, pieces: TokenSetUnion, holes: tuple[tuple[Arrival, int], ...]
    ) -> None:
        self.arrival = arrival
        self.pieces = pieces
        self.holes = holes


class MaskTrace:
    """Collects what a mask is made of."""

    __slots__ = ("holes", "template_masks", "terms", "uses_templates")

    def __init__(self, uses_templates: bool) -> None:
        self.uses_templates = uses_templates
        self.terms: list[MaskTermFields] = []
        self.template_masks: list[tuple[TemplateMask, FilledTemplate]] = []
        self.holes: dict[tuple[Arrival, int], None] = {}

"""What the engine knows of a vocabulary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from guided.fsm.lengths import COMMON_BYTES
from guided.fsm.scanner import Scanner
from guided.fsm.spelling import Speller
from guided.fsm.state import FirstState, State

# The bytes that occur in UTF-8.
_TEXT_BYTES = frozenset([*range(0xC0), *range(0xC2, 0xF5)])


class TokenTable:
    """Tokens as they read within a text and, where that differs, at its start."""

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        eos_token_ids: tuple[int, ...],
        first_tokens: Sequence[bytes | None] | None,
        strips_until_text: bool,
        special_tokens: Mapping[str, int] | None = None,
    ) -> None:
        self.eos_token_ids = eos_token_ids
        # Nothing can follow an end token, so scans leave it out even where a constraint names it.
        named = (special_tokens or {}).items()
        special = {name: token for name, token in named if token not in eos_token_ids}
        ends: dict[int | str, int] = {token: token for token in eos_token_ids}
        ends.update((name, token) for name, token in named if token in eos_token_ids)
        self.scanner = Scanner(tokens, special, ends)
        self.first_scanner = None if first_tokens is None else Scanner(first_tokens, special, ends)
        # First tokens that decode to nothing, such as a lone space that is then stripped.
        self.blanks = tuple(token for token, text in enumerate(first_tokens or ()) if text == b"")
        self.strips_until_text = strips_until_text
        self.single_bytes = frozenset(text[0] for text in tokens if text and len(text) == 1)
        self.has_common_bytes = self.single_bytes.issuperset(COMMON_BYTES)
        self.spells_everything = self.single_bytes >= _TEXT_BYTES

    def scanner_for(self, state: State) -> Scanner:
        return (type(state) is FirstState and self.first_scanner) or self.scanner

    @cached_property
    def longest_token(self) -> int:
        return max(map(len, filter(None, self.scanner.tokens)), default=1)

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.scanner, self.single_bytes)

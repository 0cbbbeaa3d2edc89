"""Optional: edges that lead somewhere else for each text, as an object's keys do."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from guided.fsm.language.lexer import LexerState
from guided.fsm.language.parser import ParserState

MANY_TEXTS = 1 << 24  # more than a capture ever has special cases


class Capture(ParserState):
    """The far end of an edge where what follows depends on the lexeme's text, such as a key's.

    With `name` declared and `x` used, the special cases are `name`, which has a schema of its own,
    and `x`, which leads nowhere. Every other key leads to a state that allows what `default` does,
    up to the next capture. So one shared scan serves them all, and only special cases cost work.

    The lexeme ends with `delimiter`. The front end sees to it that it can always be completed to a
    text that leads on, and that the text before it splits into lexemes in one way only.
    """

    __slots__ = ()

    delimiter: int
    # What the rest of a lexeme means, its delimiter included; None if it is malformed.
    decode: Callable[[bytes], str | None]
    pending: bytes  # read, but not yet a whole character

    def special_cases(self) -> Collection[str]:
        """What is left to read of each text that needs its own answer."""
        raise NotImplementedError

    def read(self, data: bytes) -> ParserState:
        """Where the edge leads after more of its lexeme."""
        raise NotImplementedError

    def finish(self, data: bytes) -> ParserState | None:
        """Where the edge leads if `data` is the last of its lexeme."""
        raise NotImplementedError

    def default(self) -> ParserState:
        """Where the edge leads after a text that is no special case."""
        raise NotImplementedError


def default_of(parser: ParserState) -> ParserState:
    return parser.default() if isinstance(parser, Capture) else parser


class FreshTexts(NamedTuple):
    """The length within which a lexer state has `MANY_TEXTS` texts, its delimiter aside.

    For `[a-z]*"` it is 6, as 26**6 is the first power past that. So however many keys an object
    has used, a new one takes at most 6 bytes and the quote.
    """

    length: float
    reach: float  # the same, after whatever whole characters


NO_FRESH_TEXTS = FreshTexts(math.inf, math.inf)


class Capturable(LexerState):
    """A lexer state that can say more about its texts, for the sake of a capture after it."""

    __slots__ = ()

    def fresh_texts(self) -> FreshTexts:
        """Budgets ask, since a capture may refuse all the shortest texts."""
        raise NotImplementedError

    def takes_any_text(self) -> bool:
        """Whether every text is allowed up to the delimiter."""
        raise NotImplementedError


def fresh_texts(lexer: LexerState | bytes) -> FreshTexts:
    return lexer.fresh_texts() if isinstance(lexer, Capturable) else NO_FRESH_TEXTS

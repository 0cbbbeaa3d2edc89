"""The `Token` constraint."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, partial

from guided.constraint import Constraint
from guided.errors import ConstraintError
from guided.fsm.language import END, ParserState
from guided.fsm.language.states import Before
from guided.fsm.language.tokens import TokenPlace, WholeToken


class Token(Constraint):
    """One whole token: any of `tokens`, or with `negate` any other but an end token.

    Each is an id, the name of a special token, or the text of an ordinary one. An
    end-of-sequence token finishes the output, so it can only be the last of a text.
    """

    def __init__(self, *tokens: int | str, negate: bool = False) -> None:
        for token in tokens:
            if not (isinstance(token, str) and token) and not (type(token) is int and token >= 0):
                raise ConstraintError(f"a token must be an id or a name, not {token!r}")
        if not tokens and not negate:
            raise ConstraintError("Token needs an id or a name, or nothing can match")
        self.tokens = tokens
        self.negate = negate
        self.footprint = 500 + 50 * len(tokens)
        self._lexer = WholeToken(tokens, negate)

    def content(self) -> object:
        return self.tokens, self.negate

    def start(self, then: ParserState = END) -> ParserState:
        return Before((self._lexer,), False, then)

    def required_tokens(self) -> Iterable[int | str]:
        return () if self.negate else self.tokens

    def token_places(self) -> Iterable[TokenPlace]:
        return [TokenPlace(token, True) for token in self.required_tokens()]

    def always_finishes_with(self, single_bytes: frozenset[int]) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Token({', '.join([*map(repr, self.tokens), *['negate=True'] * self.negate])})"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return partial(type(self), negate=self.negate), self.tokens


class TokenIfAny(Token):
    """A token that stands beside a spelling in text, so that a vocabulary need not have it."""

    def required_tokens(self) -> Iterable[int | str]:
        return ()


class OtherSpecialToken(TokenIfAny):
    """Any special token but an end token, whose name could form no part of one of `texts`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = tuple(texts)
        self._lexer = _apart_from(self.texts)

    def content(self) -> object:
        return self.texts

    def __repr__(self) -> str:
        return f"OtherSpecialToken({list(self.texts)!r})"

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return type(self), (self.texts,)


@lru_cache(maxsize=64)
def _apart_from(texts: tuple[str, ...]) -> WholeToken:
    """Kept, so that requests in one format share its scan."""
    starts = tuple({text[:cut] for text in texts for cut in range(1, len(text))})
    ends = tuple({text[cut:] for text in texts for cut in range(1, len(text))})

    def is_apart(name: str) -> bool:
        is_nested = any(text in name or name in text for text in texts)
        return not (is_nested or name.endswith(starts) or name.startswith(ends))

    return WholeToken((), takes_name=is_apart)

"""Stands in for a tokenizer: a token for each byte, and for each that the constraint asks for."""

from __future__ import annotations

from itertools import count

import numpy as np

import guided
from guided.errors import VocabularyError

# A token that is asked for by number needs a vocabulary that large. Real ones are under this.
_MAX_TOKEN_ID = 2**20


class Alphabet:
    def __init__(self, constraint: guided.Constraint) -> None:
        required = list(dict.fromkeys(constraint.required_tokens()))
        numbers = {token for token in required if isinstance(token, int)}
        if max(numbers, default=0) > _MAX_TOKEN_ID:
            raise VocabularyError(
                f"the constraint asks for token {max(numbers):,}, and samples can hold only "
                f"tokens up to {_MAX_TOKEN_ID:,}"
            )
        free_ids = (token for token in count() if token not in numbers)
        self.byte_ids = [next(free_ids) for _ in range(256)]
        self.end = next(free_ids)
        names = {f"<[{token}]>": token for token in sorted(numbers)}
        names |= {token: next(free_ids) for token in required if isinstance(token, str)}

        tokens: list[bytes | None] = [None] * (1 + max([self.end, *names.values()]))
        for byte, token in enumerate(self.byte_ids):
            tokens[token] = bytes([byte])
        self.vocabulary = guided.Vocabulary(tokens, [self.end], special_tokens=names)
        self.index = guided.compile(constraint, self.vocabulary)
        self._bitmask = guided.allocate_bitmask(1, len(tokens))

    def allowed(self, matcher: guided.Matcher) -> set[int]:
        matcher.fill_bitmask(self._bitmask)
        words = self._bitmask.astype("<i4", copy=False)
        return set(np.unpackbits(words.view(np.uint8), bitorder="little").nonzero()[0].tolist())

"""Constraints compiled for a model whose width is known only once its scores arrive."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import SupportsIndex

from guided.compiler import compile
from guided.constraint import Constraint
from guided.errors import BudgetError, GuidedError, VocabularyError
from guided.fsm.index import Index
from guided.vocabulary import Vocabulary


class Indexes:
    """An index for each constraint but None, on a tokenizer or a `Vocabulary`."""

    def __init__(
        self,
        constraints: Sequence[Constraint | None],
        tokenizer: object,
        eos_token_ids: int | Sequence[int] | None = None,
    ) -> None:
        if not isinstance(tokenizer, Vocabulary):
            self.vocabulary = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=eos_token_ids)
        elif eos_token_ids is None:
            self.vocabulary = tokenizer
        else:
            raise VocabularyError("a Vocabulary has its own end tokens: leave eos_token_ids out")
        self._tokenizer = tokenizer
        self._constraints = constraints
        self._has_given_ends = eos_token_ids is not None or isinstance(tokenizer, Vocabulary)
        self._with_other_ends: Indexes | None = None
        self._by_size = {self.vocabulary.size: self._compile(self.vocabulary)}

    def fit(self, width: int) -> list[Index | None]:
        """Leave out the tokens that the model has no score for: counting on one is a dead end."""
        size = min(width, self.vocabulary.size)
        if size not in self._by_size:
            self._by_size[size] = self._compile(self._narrow(size))
        return self._by_size[size]

    def ending_with(self, stops: Sequence[int]) -> Indexes:
        """The indexes for an engine that stops at these tokens, unless the caller chose the ends.

        A chat model may end its turn with another token than its tokenizer names. With that one
        banned, it would have to write on.
        """
        stops = [token for token in stops if 0 <= token < self.vocabulary.size]
        if not stops or set(stops) == set(self.vocabulary.eos_token_ids):
            return self
        if self._has_given_ends:
            if texts := [token for token in stops if self.vocabulary.tokens[token]]:
                raise VocabularyError(
                    f"generation stops at token {texts[0]}, which the constraint takes for text, "
                    "so it could cut the output short: add it to eos_token_ids"
                )
            return self
        other = self._with_other_ends
        if other is None or set(stops) != set(other.vocabulary.eos_token_ids):
            other = self._with_other_ends = Indexes(self._constraints, self._tokenizer, stops)
        return other

    def __reduce__(self) -> tuple[type[Indexes], tuple[object, ...]]:
        # A tokenizer may not pickle.
        return type(self), (self._constraints, self.vocabulary)

    def _narrow(self, size: int) -> Vocabulary:
        ends = [token for token in self.vocabulary.eos_token_ids if token < size]
        if not ends:
            raise VocabularyError(
                f"the model scores {size:,} tokens, and so none of the end tokens "
                f"{list(self.vocabulary.eos_token_ids)}: is this its tokenizer?"
            )
        if not isinstance(self._tokenizer, Vocabulary):
            return Vocabulary.from_tokenizer(self._tokenizer, size=size, eos_token_ids=ends)
        whole = self.vocabulary
        return Vocabulary(
            whole.tokens[:size],
            ends,
            special_tokens={name: i for name, i in whole.special_tokens.items() if i < size},
            first_tokens=None if whole.first_tokens is None else whole.first_tokens[:size],
            strips_until_text=whole.strips_until_text,
        )

    def _compile(self, vocabulary: Vocabulary) -> list[Index | None]:
        # Even a constraint that has no digest is compiled only once.
        distinct = {id(each): each for each in self._constraints if each is not None}
        compiled = {key: compile(each, vocabulary) for key, each in distinct.items()}
        return [compiled.get(id(each)) for each in self._constraints]


def check_budget(budget: object, name: str, indexes: Sequence[Index | None]) -> int | None:
    """Give the budget as an int, once every index is seen to have an output that fits in it."""
    if budget is None:
        return None
    if isinstance(budget, bool) or not isinstance(budget, SupportsIndex) or int(budget) < 1:
        raise GuidedError(f"{name} must be a whole number, at least 1, or None, not {budget!r:.60}")
    count = operator.index(budget)
    failures = []
    for place, index in enumerate(indexes):
        try:
            if index is not None:
                index.matcher(count)
        except BudgetError as error:
            failures.append((place, error))
    if not failures:
        return count
    # The hungriest one, so that the number in the message does for all of them.
    place, worst = max(failures, key=lambda failure: failure[1].needed or float("inf"))
    where = name if len(indexes) == 1 else f"{name}, for constraint {place}"
    raise BudgetError(f"{where}: {worst}", worst.needed)

"""Fits constraints to a model: to the width of its logits, and to the tokens that end it."""

from __future__ import annotations

from collections.abc import Sequence

from guided.compiler import compile
from guided.constraint import Constraint
from guided.errors import VocabularyError
from guided.fsm.index import Index
from guided.vocabulary import Vocabulary


def fit_vocabulary(tokenizer: object, width: int, eos_token_ids: Sequence[int]) -> Vocabulary:
    """Leave out the tokens that the model has no score for: counting on one is a dead end.

    `tokenizer` may be a `Vocabulary`, which is only ever narrowed.
    """
    ends = [token for token in eos_token_ids if 0 <= token < width]
    if eos_token_ids and not ends:
        raise VocabularyError(
            f"the model scores {width:,} tokens, and so none of the end tokens "
            f"{list(eos_token_ids)}: is this its tokenizer?"
        )
    if not isinstance(tokenizer, Vocabulary):
        return Vocabulary.from_tokenizer(tokenizer, width, ends)
    return Vocabulary(
        tokenizer.tokens[:width],
        ends,
        special_tokens={name: i for name, i in tokenizer.special_tokens.items() if i < width},
        first_tokens=None if tokenizer.first_tokens is None else tokenizer.first_tokens[:width],
        strips_until_text=tokenizer.strips_until_text,
    )


def vocabulary_for(
    tokenizer: object, width: int, eos_token_ids: Sequence[int] | None = None
) -> Vocabulary:
    """The tokenizer's own, unless the model is narrower."""
    whole = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=eos_token_ids)
    return whole if whole.size <= width else fit_vocabulary(tokenizer, width, whole.eos_token_ids)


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
        """The indexes for a width, which some engines tell only with their first scores."""
        size = min(width, self.vocabulary.size)
        if size not in self._by_size:
            narrow = fit_vocabulary(self._tokenizer, size, self.vocabulary.eos_token_ids)
            self._by_size[size] = self._compile(narrow)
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

    def _compile(self, vocabulary: Vocabulary) -> list[Index | None]:
        # Even a constraint that has no digest is compiled only once.
        distinct = {id(each): each for each in self._constraints if each is not None}
        compiled = {key: compile(each, vocabulary) for key, each in distinct.items()}
        return [compiled.get(id(each)) for each in self._constraints]

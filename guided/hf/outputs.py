"""Turns generated ids into texts and objects, or says why it cannot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from guided import Constraint, Index, JsonSchema, Vocabulary
from guided.errors import GenerationError
from guided.schema.source import is_type


class IncompleteOutputError(GenerationError):
    """An output stopped before its end-of-sequence token."""

    partial_text: str
    """What the first incomplete output had got to."""

    outputs: list[Any]
    """Every output of the call, with None for the incomplete and the invalid ones."""

    token_limit: int | None
    """The limit that cut `partial_text` off, or None if something else stopped it."""


class InvalidOutputError(GenerationError):
    """An output fits its type's JSON Schema, but one of the type's validators refused it."""

    text: str
    """The first output that was refused."""

    outputs: list[Any]
    """Every output of the call, with None for the incomplete and the invalid ones."""


@dataclass(frozen=True)
class OutputReader:
    """Reads the rows of one `generate()` call."""

    tokenizer: Any
    vocabulary: Vocabulary
    token_limit: int

    def read(
        self,
        generated: list[list[int]],
        constraints: Sequence[Constraint | None],
        indexes: Sequence[Index | None],
    ) -> list[Any]:
        """Give each row's output. Consecutive rows share a constraint, in equal numbers."""
        outputs: list[Any] = []
        errors: list[IncompleteOutputError | InvalidOutputError] = []
        for number, token_ids in enumerate(generated):
            place = number * len(constraints) // len(generated)
            subject = "the output" if len(generated) == 1 else f"output {number}"
            try:
                text = self._text(token_ids, indexes[place], subject)
                outputs.append(_parse(text, constraints[place], subject))
            except (IncompleteOutputError, InvalidOutputError) as error:
                outputs.append(None)
                errors.append(error)
        if errors:
            errors[0].outputs = outputs
            raise errors[0]
        return outputs

    def _text(self, token_ids: list[int], index: Index | None, subject: str) -> str:
        if index is None:
            return self._free_text(token_ids)

        # The row is checked afresh, since other settings can overrule a mask.
        matcher = index.matcher()
        length = 0
        while length < len(token_ids) and matcher.advance(token_ids[length]):
            if matcher.is_finished:
                # The tokenizer would drop special tokens that were asked for, or space them out.
                return self.vocabulary.decode(token_ids[:length])
            length += 1

        if is_cut_off := length >= self.token_limit:
            message = f"was cut off at the limit of {self.token_limit} tokens (max_new_tokens)"
        else:
            message = (
                f"stopped unfinished after {length} tokens: a stopping criterion ended it, or beam "
                "search found fewer valid outputs than num_return_sequences"
            )
        error = IncompleteOutputError(f"{subject} {message}")
        error.partial_text = self.vocabulary.decode(token_ids[:length])
        error.token_limit = self.token_limit if is_cut_off else None
        raise error

    def _free_text(self, token_ids: list[int]) -> str:
        ends = (n for n, token in enumerate(token_ids) if token in self.vocabulary.eos_token_ids)
        token_ids = token_ids[: next(ends, None)]
        return str(
            self.tokenizer.decode(
                token_ids, clean_up_tokenization_spaces=False, skip_special_tokens=True
            )
        )


def _parse(text: str, constraint: Constraint | None, subject: str) -> Any:
    """Give an instance if the constraint was made from a type, and otherwise the text."""
    if not isinstance(constraint, JsonSchema) or not is_type(constraint.schema):
        return text
    import pydantic

    type_: Any = constraint.schema
    adapter = type_ if isinstance(type_, pydantic.TypeAdapter) else pydantic.TypeAdapter(type_)
    try:
        return adapter.validate_json(text)
    except pydantic.ValidationError as cause:
        error = InvalidOutputError(f"{subject} fits the schema, but Pydantic refused it: {cause}")
        error.text = text
        raise error from cause

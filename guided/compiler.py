"""Joins a constraint to a vocabulary."""

from __future__ import annotations

from guided.constraint import Constraint
from guided.errors import ConstraintError, VocabularyError
from guided.fsm.index import Index
from guided.vocabulary import Vocabulary


def compile(constraint: Constraint, vocabulary: Vocabulary) -> Index:
    """The index of `constraint` on `vocabulary`. It is ready at once, and grows as it is used."""
    if not isinstance(constraint, Constraint):
        raise ConstraintError(
            "constraint must be a guided.Constraint, such as a Regex or a JsonSchema, "
            f"not {type(constraint).__name__}"
        )
    if not isinstance(vocabulary, Vocabulary):
        raise VocabularyError(
            f"vocabulary must be a guided.Vocabulary, not {type(vocabulary).__name__}; "
            "Vocabulary.from_tokenizer makes one"
        )
    table = vocabulary.table
    for token in constraint.required_tokens():
        if not table.scanner.ids_of(token):
            raise VocabularyError(
                f"the constraint needs the token {token!r}, which this vocabulary lacks, "
                "or ends a sequence with"
            )
    is_safe = table.spells_everything or constraint.always_finishes_with(table.single_bytes)
    return Index(constraint.start, table, not is_safe, constraint.may_take_whole_tokens)

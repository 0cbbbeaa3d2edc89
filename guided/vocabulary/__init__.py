"""From tokenizers to the bytes of each token."""

from guided.vocabulary.vocabulary import Vocabulary

__all__ = ["Vocabulary"]

"""What a caller may give as labels."""

from __future__ import annotations

import enum
import typing
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from guided.errors import GuidedError, brief


def texts_of(labels: Any) -> dict[Any, str]:
    if typing.get_origin(labels) is typing.Literal:
        labels = typing.get_args(labels)
    if isinstance(labels, (str, bytes)) or not isinstance(labels, Iterable):
        raise GuidedError(f"labels must be a list, an Enum or a Literal, not {brief(labels)}")
    texts: dict[Any, str] = {}
    seen = set()
    for label in labels:
        text = label
        if isinstance(label, enum.Enum):
            text = label.value if isinstance(label.value, str) else label.name
        if not isinstance(text, (str, Integral)) or text == "":
            raise GuidedError(
                f"a label is a string with text, or a whole number, not {brief(label)}"
            )
        if str(text) in seen or label in texts:
            raise GuidedError(f"the label {str(text)!r} comes twice")
        texts[label] = str(text)
        seen.add(str(text))
    if not texts:
        raise GuidedError("there are no labels")
    return texts


def meanings_of(labels: object, texts: dict[Any, str]) -> dict[str, str]:
    """A mapping may also give each label its id, as a model's `label2id` does."""
    given = labels if isinstance(labels, Mapping) else {}
    for label, meaning in given.items():
        if not isinstance(meaning, str | int | None):
            raise GuidedError(f"the description of {label!r} is not a string: {brief(meaning)}")
    meanings = {text: given.get(label) for label, text in texts.items()}
    return {text: each if isinstance(each, str) else "" for text, each in meanings.items()}

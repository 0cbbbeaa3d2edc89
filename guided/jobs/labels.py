"""What a caller may give as labels, and the words that a model is given for them."""

from __future__ import annotations

import enum
import re
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from guided.errors import GuidedError, brief

NONE = "none of these"
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[A-Za-z]{3}|[^\W\d_A-Za-z]")
_ANSWER = re.compile(r"(yes|no|true|false|maybe|[a-z])\.?", re.IGNORECASE)


def texts_of(labels: Any) -> dict[Any, str]:
    texts: dict[Any, str] = {}
    seen = set()
    for label in _members(labels):
        text = NONE if label is None else label
        if isinstance(label, enum.Enum):
            text = label.value if isinstance(label.value, str) else label.name
        if not isinstance(text, (str, Integral)) or text == "":
            raise GuidedError(
                f"a label is a string with text, a whole number or None, not {brief(label)}"
            )
        if str(text) in seen or label in texts:
            raise GuidedError(f"the label {str(text)!r} comes twice")
        texts[label] = str(text)
        seen.add(str(text))
    if not texts:
        raise GuidedError("there are no labels")
    return texts


def _members(labels: Any) -> Iterable[Any]:
    origin, parts = typing.get_origin(labels), typing.get_args(labels)
    if origin is typing.Literal:
        return parts
    if origin in (typing.Union, types.UnionType):
        return [each for part in parts for each in _members(part)]
    if labels is types.NoneType:
        return [None]
    if isinstance(labels, (str, bytes)) or not isinstance(labels, Iterable):
        raise GuidedError(f"labels must be a list, an Enum or a Literal, not {brief(labels)}")
    return labels


def meanings_of(labels: object, texts: dict[Any, str]) -> dict[str, str]:
    """A mapping may also give each label its id, as a model's `label2id` does."""
    given = labels if isinstance(labels, Mapping) else {}
    for label, meaning in given.items():
        if not isinstance(meaning, str | int | None):
            raise GuidedError(f"the description of {label!r} is not a string: {brief(meaning)}")
    meanings = {text: given.get(label) for label, text in texts.items()}
    return {text: each if isinstance(each, str) else "" for text, each in meanings.items()}


def in_words(texts: Sequence[str]) -> list[str]:
    """`late_fee`, `LATE_FEE` and `LateFee` as words, unless two labels would then be alike."""
    # A few among others are names, such as JavaScript.
    has_humps = 2 * sum(bool(_HUMP.search(each)) for each in texts) > len(texts)
    is_upper = any(each.isupper() and "_" in each for each in texts)
    spelled = []
    for text in texts:
        words = " ".join(text.replace("_", " ").split())
        words = _HUMP.sub(" ", words).lower() if has_humps else words
        spelled.append(words.lower() if is_upper and words.isupper() else words)
    return spelled if all(spelled) and len(set(spelled)) == len(texts) else list(texts)


def is_telling(words: str) -> bool:
    """Whether a label says by itself what it stands for, as `B`, `yes` and `class 7` do not."""
    return bool(_WORD.search(words)) and not (any(map(str.isdigit, words)) or is_answer(words))


def is_answer(words: str) -> bool:
    """Whether it answers a question, so that the texts that have it may have nothing in common."""
    return bool(_ANSWER.fullmatch(words))

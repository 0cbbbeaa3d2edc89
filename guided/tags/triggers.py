"""Free output that a trigger interrupts, in text or in whole tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from guided.composition import FreeText, Repeat, Token
from guided.composition.text import (
    FreeTextBefore,
    check_watched,
    name_spans,
    shared_marker,
    up_to_special_token,
)
from guided.composition.tokens import TokenIfAny
from guided.constraint import Constraint, Either, Sequence
from guided.tags.fields import Field


class Tag(NamedTuple):
    """`begin`, and the content and end that follow it."""

    begin: str | Token
    rest: Constraint
    field: Field

    def whole(self) -> Constraint:
        return Sequence(literal(self.begin), self.rest)


class Interrupted(NamedTuple):
    """Free output that leads into one tag, and free output that leads into none.

    Any number of `stretch`es, each of which ends in a whole token, may come before either.
    """

    stretch: Constraint
    into_tag: Constraint
    to_the_end: Constraint | str

    def once(self) -> Constraint:
        return Sequence(Repeat(self.stretch), Either(self.to_the_end, self.into_tag))

    def repeated(self) -> Constraint:
        return Sequence(Repeat(Either(self.stretch, self.into_tag)), self.to_the_end)


def literal(text: str | Token) -> Constraint | str:
    """A tag spells special tokens as text, so each of its strings is a marker."""
    return shared_marker(text) if isinstance(text, str) and text else text


def watched(texts: list[str], field: Field) -> list[str]:
    with field.blamed():
        return check_watched(texts)


def by_text(tags: Mapping[str, list[Tag]], excludes: list[str], field: Field) -> Interrupted:
    """`tags` are listed by their trigger, with which each `begin` starts."""
    avoided = watched([*tags, *excludes], field)
    with field.blamed():
        options = [
            Sequence(FreeTextBefore(avoided, trigger), _triggered(trigger, group))
            for trigger, group in tags.items()
        ]
        return Interrupted(up_to_special_token(avoided), Either(*options), FreeText(avoided))


def _triggered(trigger: str, tags: list[Tag]) -> Constraint:
    """The trigger is read once for all its tags, so free text costs the same with many tools."""
    cut = len(trigger)
    rests, across = [], []
    for tag in tags:
        begin = str(tag.begin)
        rests.append(Sequence(literal(begin[cut:]), tag.rest))
        for start, stop in name_spans(begin):
            # A trigger may stop within a special token's name. `<function=f>` only looks like one.
            if start < cut < stop and _may_be_a_name(name := begin[start:stop]):
                before, after = literal(begin[:start]), literal(begin[stop:])
                across.append(Sequence(before, TokenIfAny(name), after, tag.rest))
    return Either(Sequence(shared_marker(trigger), Either(*rests)), *across)


def _may_be_a_name(text: str) -> bool:
    return "=" not in text and not any(map(str.isspace, text))


def by_token(
    tags: Mapping[int | str, list[Tag]], excludes: list[int | str], field: Field
) -> Interrupted:
    """`tags` are listed by their trigger, which is their `begin`."""
    with field.blamed():
        options = [
            Sequence(Token(trigger), Either(*(tag.rest for tag in group)))
            for trigger, group in tags.items()
            if group
        ]
        return Interrupted(Token(*tags, *excludes, negate=True), Either(*options), "")

"""Free output that a trigger interrupts, in text or in whole tokens."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from guided.composition import FreeText, Marker, Repeat, Token
from guided.composition.text import FreeTextBefore, name_spans
from guided.composition.tokens import TokenIfAny
from guided.constraint import Constraint, Either, Sequence
from guided.tags.fields import Field

# Text that overlaps itself makes the automaton that watches for it slow to build.
MAX_WATCHED_LENGTH = 256
MAX_WATCHED_CHARACTERS = 4096


class Tag(NamedTuple):
    """`begin`, and the content and end that follow it."""

    begin: str | Token
    rest: Constraint
    field: Field

    def whole(self) -> Constraint:
        return Sequence(literal(self.begin), self.rest)


class Interrupted(NamedTuple):
    """Free output that leads into one tag, and free output that leads into none."""

    into_tag: Constraint
    to_the_end: Constraint

    def once(self) -> Constraint:
        return Either(self.to_the_end, self.into_tag)

    def repeated(self) -> Constraint:
        return Sequence(Repeat(self.into_tag), self.to_the_end)


def literal(text: str | Token) -> Constraint | str:
    """A tag spells special tokens as text, so each of its strings is a marker."""
    return Marker(text) if isinstance(text, str) and text else text


def watched(texts: list[str], field: Field) -> list[str]:
    """The distinct `texts`, if free text can be kept clear of them all."""
    distinct = list(dict.fromkeys(texts))
    lengths = [0, *map(len, distinct)]
    if max(lengths) > MAX_WATCHED_LENGTH or sum(lengths) > MAX_WATCHED_CHARACTERS:
        raise field.too_large(
            "the triggers, excludes and ends that free text must avoid may have at most "
            f"{MAX_WATCHED_LENGTH} characters each, and {MAX_WATCHED_CHARACTERS:,} in all"
        )
    return distinct


def by_text(tags: Mapping[str, list[Tag]], excludes: list[str], field: Field) -> Interrupted:
    """`tags` are listed by their trigger, with which each `begin` starts."""
    avoided = watched([*tags, *excludes], field)
    for trigger in tags:
        for other in [*(each for each in tags if each != trigger), *excludes]:
            if other in trigger:
                raise field.unsupported(
                    f"the trigger {trigger!r} holds {other!r}, which free text stops at first"
                )
    with field.blamed():
        options = [
            Sequence(FreeTextBefore(avoided, trigger), _triggered(trigger, group))
            for trigger, group in tags.items()
        ]
        return Interrupted(Either(*options), FreeText(avoided))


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
    return Either(Sequence(Marker(trigger), Either(*rests)), *across)


def _may_be_a_name(text: str) -> bool:
    return "=" not in text and not any(map(str.isspace, text))


def by_token(
    tags: Mapping[int | str, list[Tag]], excludes: list[int | str], field: Field
) -> Interrupted:
    """`tags` are listed by their trigger, which is their `begin`."""
    for token in excludes:
        if token in tags:
            raise field.unsupported(f"the token {token!r} is a trigger, and is also excluded")
    with field.blamed():
        free = Repeat(Token(*tags, *excludes, negate=True))
        options = [
            Sequence(Token(trigger), Either(*(tag.rest for tag in group)))
            for trigger, group in tags.items()
        ]
        return Interrupted(Sequence(free, Either(*options)), free)

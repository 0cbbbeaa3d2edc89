"""Constrains, finds and writes tool calls, in one format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from guided import constraint
from guided.chat.arguments import read_arguments, skip_blanks, write_arguments
from guided.chat.definitions import Tool
from guided.chat.followers import Following, follower
from guided.chat.formats import Format, constraint_of, pattern_of, spelling_of
from guided.chat.readers import without_start_of
from guided.composition import FreeText, Marker, Repeat
from guided.composition.repeat import Deferred
from guided.constraint import Constraint, Either
from guided.errors import ConstraintError
from guided.fsm.language.threads import feed
from guided.regex.constraint import Regex
from guided.schema.arguments.constraint import Arguments


class Calls:
    """The calls of some tools."""

    def __init__(self, tools: Sequence[Tool], format_: Format, options: Mapping[str, Any]) -> None:
        self.format = format_
        if format_.sorts_keys and options.get("property_order") != "schema":
            options = {**options, "property_order": "any"}
        self._tools = {tool.name: tool for tool in tools}
        self._schemas = {tool.name: _schema(tool, format_, options) for tool in tools}
        self._names = "|".join(map(re.escape, sorted(self._tools, key=len, reverse=True)))
        self._any_opening = f"(?:{'|'.join(map(re.escape, format_.openings))})"

    def constraint(self, names: Sequence[str], is_parallel: bool) -> Constraint:
        closing = [] if self.format.closing is None else [constraint_of(self.format.closing)]
        return constraint.Sequence(self._listed(names, is_parallel), *closing, constraint_of("\v"))

    def _listed(self, names: Sequence[str], is_parallel: bool) -> Constraint:
        """From the opening to the end of any call."""
        form = self.format
        tail = constraint_of(*form.tails)
        shared_head = None if form.is_addressed else constraint_of(*form.heads)
        named = []
        for name in names:
            head = shared_head or constraint_of(*[_with_name(each, name) for each in form.heads])
            rest = constraint.Sequence(head, self._schemas[name], tail)
            named.append(constraint.Sequence(name, Deferred(rest)))
        call = constraint.Sequence(constraint_of(form.before), Either(*named))
        opening = Either("") if form.is_addressed else Either(*map(Marker, form.openings))
        most = None if is_parallel and form.is_parallel else 1
        if form.closing is None:
            return Repeat(opening + call, 1, most, constraint_of(form.separator))
        listed = Repeat(call, 1, most, constraint_of(form.separator))
        return opening + constraint_of(form.first) + listed

    def free_text(self, excluding: Sequence[str]) -> Constraint:
        """Text in which no call begins."""
        if not self.format.is_bare:
            return FreeText([*self.format.openings, *excluding])
        barred = "|".join([self._any_opening + self._bare_sign, *map(re.escape, excluding)])
        return Regex(rf"(?s)(?!.*(?:{barred})).*")

    @property
    def _bare_sign(self) -> str:
        """What makes a call of a bare opening: a tool's name, or any name and then a head."""
        head = pattern_of(*[each.rstrip(":\t") for each in self.format.heads])
        return rf'{pattern_of(self.format.before)}(?:(?:{self._names})"|[A-Za-z0-9_.-]+{head})'

    def without_start(self, text: str) -> str:
        """Text with no call in it, less any end that may turn out to begin one."""
        if self.format.is_bare:
            text = re.sub(rf'{self._any_opening}[:\s]*(?:"[^"]*)?\Z', "", text)
        return without_start_of(self.format.openings, text)

    def start_in(self, text: str) -> int | None:
        opening = self._opening.search(text)
        return opening.start() if opening else None

    def find(self, text: str) -> tuple[int, list[tuple[Tool, str]]]:
        """Where the calls begin, and each that is whole, with its arguments in JSON."""
        if not (opening := self._opening.search(text)):
            return len(text), []
        return opening.start(), [(tool, data) for tool, data, _ in self._each(text, opening.end())]

    @follower
    def follow(self) -> Following:
        """Takes a text from where its calls begin, and gives those that each piece makes whole.

        The constraint tells where one ends, so that unfinished arguments are never parsed.
        """
        threads, pieces, is_first = self._any_calls.start().expand(), [], True
        found: list[tuple[Tool, str, int]] = []
        while True:
            pieces.append((yield [(tool, data) for tool, data, _ in found]))
            has_ended, found = False, []
            for byte in pieces[-1].encode():
                threads, can_end = feed(threads, bytes([byte]))
                has_ended |= can_end
            if has_ended:
                text = "".join(pieces)
                opening = self._opening.match(text) if is_first else None
                if found := [*self._each(text, opening.end() if opening else 0, is_first)]:
                    pieces, is_first = [text[found[-1][2] :]], False

    @cached_property
    def _any_calls(self) -> Constraint:
        return self._listed(list(self._tools), is_parallel=True)

    @cached_property
    def _opening(self) -> re.Pattern[str]:
        form = self.format
        if form.is_addressed and form.block:
            return re.compile(rf"(?:\A|(?<={re.escape(form.block.closing)}))(?={self._head})")
        return re.compile(self._any_opening + f"(?={self._bare_sign})" * form.is_bare)

    @property
    def _head(self) -> str:
        heads = pattern_of(*self.format.heads).replace(re.escape("{name}"), r"\1")
        return f"{pattern_of(self.format.before)}({self._names}){heads}"

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        """Up to the first call's arguments, from one call's to the next's, and after any."""
        form = self.format
        again = self._any_opening * (form.closing is None and not form.is_addressed)
        first, tails = pattern_of(form.first), pattern_of(*form.tails)
        later = tails + pattern_of(form.separator) + again
        return list(map(re.compile, (first + self._head, later + self._head, tails)))

    def _each(self, text: str, at: int, is_first: bool = True) -> Iterator[tuple[Tool, str, int]]:
        """With the end of its arguments, from where the next can be read."""
        first, later, tails = self._patterns
        head = (first if is_first else later).match(text, at)
        while head:
            try:
                data, at = read_arguments(
                    text, head.end(), self.format.style, self._schemas[head[1]]
                )
            except ValueError:
                return
            # A style has white space of its own, beside the format's.
            if not tails.match(text, at := skip_blanks(text, at)):
                return
            yield self._tools[head[1]], data, at
            head = later.match(text, at)


def write_calls(calls: Sequence[tuple[str, Mapping[str, Any]]], form: Format) -> str:
    before, head, tail = map(spelling_of, (form.before, form.heads[0], form.tails[0]))
    texts = [
        before + name + _with_name(head, name) + write_arguments(each, form.style) + tail
        for name, each in calls
    ]
    opening = "" if form.is_addressed else form.openings[0]
    separator = spelling_of(form.separator)
    if form.closing is None:
        return separator.join(opening + each for each in texts)
    return opening + spelling_of(form.first) + separator.join(texts) + spelling_of(form.closing)


def _with_name(head: str, name: str) -> str:
    return head.replace("{name}", name)


def _schema(tool: Tool, form: Format, options: Mapping[str, Any]) -> Arguments:
    try:
        return Arguments(tool.schema, form.style or "json", (), **options)
    except ConstraintError as error:
        raise ConstraintError(f"the tool {tool.name}: {error}").wrapping(error) from error

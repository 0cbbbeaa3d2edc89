"""Reads the formats of a structural tag into combinators."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from guided import limits
from guided.composition import FreeText, Repeat, Token
from guided.composition.caps import with_cap
from guided.composition.repeat import Deferred
from guided.composition.text import ShortFreeText, up_to_special_token
from guided.constraint import Choice, Composite, Constraint, Either, Sequence
from guided.schema.read.keywords import KeyOptions
from guided.tags import leaves
from guided.tags.fields import Field, Members
from guided.tags.triggers import Interrupted, Tag, by_text, by_token, literal, watched
from guided.util.work import tick

MAX_NESTING = 32
MAX_FORMATS = 20_000


class Scope(NamedTuple):
    """Where a format stands. Free output must stop at the end of the tag around it."""

    depth: int = 0
    end_texts: tuple[str, ...] = ()
    end_tokens: tuple[int | str, ...] = ()


def read_structural_tag(document: object, options: KeyOptions) -> Constraint:
    root = Field(document, None)
    members = Members(root)
    if members.take("type", "structural_tag").text() != "structural_tag":
        constraint = _Reader(options).read(root, Scope())
    else:
        if "structures" in members:
            constraint = _Reader(options).structures(members)
        else:
            constraint = _Reader(options).read(members.take("format"), Scope())
        members.finish()
    if isinstance(constraint, Composite) and constraint.depth >= limits.current.nesting:
        raise root.too_large(
            "too many formats nest, or may be empty one after another (Limits.nesting)"
        )
    return constraint


class _Reader:
    def __init__(self, options: KeyOptions) -> None:
        self._leaves = leaves.Leaves(options)
        self._formats = 0  # counted, since a dict may use one part many times over

    def read(self, field: Field, scope: Scope) -> Constraint:
        members, scope = self._enter(field, scope)
        kind = members.take("type")
        if kind.text() in _LEAVES:
            constraint = _LEAVES[kind.text()](members)
        elif kind.text() in _WITH_SOURCES:
            constraint = _WITH_SOURCES[kind.text()](self._leaves, members)
        elif kind.text() in _FORMATS:
            constraint = _FORMATS[kind.text()](self, members, scope)
        else:
            raise kind.unsupported(f"the format {kind.shown()} is not supported")
        members.finish()
        return constraint

    def _enter(self, field: Field, scope: Scope) -> tuple[Members, Scope]:
        self._formats += 1
        if self._formats > MAX_FORMATS:
            raise field.too_large(f"there are more than {MAX_FORMATS:,} formats")
        if scope.depth >= min(MAX_NESTING, limits.current.nesting):
            raise field.too_large(f"formats nest more than {scope.depth} deep (Limits.nesting)")
        tick()
        return Members(field), scope._replace(depth=scope.depth + 1)

    def _elements(self, members: Members, scope: Scope) -> list[Constraint]:
        fields = members.take("elements").items(may_be_empty=False)
        return [self.read(field, scope) for field in fields]

    def sequence(self, members: Members, scope: Scope) -> Constraint:
        parts = self._elements(members, scope)
        with members.field.blamed():
            return Sequence(*parts)

    def either(self, members: Members, scope: Scope) -> Constraint:
        options = self._elements(members, scope)
        with members.field.blamed():
            return Either(*options)

    def _repeat(self, members: Members, scope: Scope, least: int, most: int | None) -> Constraint:
        content = self.read(members.take("content"), scope)
        with members.field.blamed():
            return Either("", content) if (least, most) == (0, 1) else Repeat(content, least, most)

    def optional(self, members: Members, scope: Scope) -> Constraint:
        return self._repeat(members, scope, 0, 1)

    def plus(self, members: Members, scope: Scope) -> Constraint:
        return self._repeat(members, scope, 1, None)

    def star(self, members: Members, scope: Scope) -> Constraint:
        return self._repeat(members, scope, 0, None)

    def repeat(self, members: Members, scope: Scope) -> Constraint:
        least, field = members.take("min").count(), members.take("max")
        most = field.count(least=-1)
        if 0 <= most < least:
            raise field.expected(f"-1, or at least 'min', which is {least}")
        return self._repeat(members, scope, least, None if most == -1 else most)

    def any_text(self, members: Members, scope: Scope) -> Constraint:
        max_tokens = members.take("max_tokens", None).limit()
        avoided = watched([*members.take("excludes", ()).texts(), *scope.end_texts], members.field)
        most = members.take("max_chars", None).limit()
        if most is None:
            free = Sequence(Repeat(up_to_special_token(avoided)), FreeText(avoided))
            return with_cap(free, max_tokens)
        return with_cap(ShortFreeText(avoided, most), max_tokens) if most else Choice([""])

    def exclude_token(self, members: Members, scope: Scope) -> Constraint:
        return Token(*members.take("exclude_tokens", ()).tokens(), *scope.end_tokens, negate=True)

    def any_tokens(self, members: Members, scope: Scope) -> Constraint:
        most = members.take("max_tokens", None).limit()
        return Repeat(self.exclude_token(members, scope), 0, most)

    def tag(self, members: Members, scope: Scope) -> Constraint:
        tag = self._tag(members, scope)
        with members.field.blamed():
            return tag.whole()

    def _tag(self, members: Members, scope: Scope) -> Tag:
        begin, end = _text_or_token(members.take("begin")), members.take("end")
        ends: list[str | Token]
        if isinstance(end.value, (list, tuple)):
            ends = [each.text() for each in end.items(may_be_empty=False)]
        else:
            ends = [_text_or_token(end)]
        if isinstance(ends[0], Token):
            scope = Scope(scope.depth, (), ends[0].tokens)
        else:
            scope = Scope(scope.depth, tuple(str(each) for each in ends if each), ())
        content = self.read(members.take("content"), scope)
        with members.field.blamed():
            rest = Deferred(Sequence(content, Either(*map(literal, ends))))
        return Tag(begin, rest, members.field)

    def _tags(self, members: Members, scope: Scope) -> list[Tag]:
        tags = []
        for field in members.take("tags").items(may_be_empty=False):
            inner, within = self._enter(field, scope)
            inner.take_type("tag")
            tags.append(self._tag(inner, within))
            inner.finish()
        return tags

    def tags_with_separator(self, members: Members, scope: Scope) -> Constraint:
        tags, separator = self._tags(members, scope), members.take("separator").text()
        least = int(members.take("at_least_one", False).flag())
        most = 1 if members.take("stop_after_first", False).flag() else None
        with members.field.blamed():
            return Repeat(Either(*map(Tag.whole, tags)), least, most, literal(separator))

    def triggered_tags(self, members: Members, scope: Scope) -> Constraint:
        tags = self._tags(members, scope)
        groups = _group_by_text(members.take("triggers"), tags)
        excludes = [*members.take("excludes", ()).texts(), *scope.end_texts]
        return _counted(members, tags, lambda: by_text(groups, excludes, members.field))

    def token_triggered_tags(self, members: Members, scope: Scope) -> Constraint:
        tags = self._tags(members, scope)
        groups = _group_by_token(members.take("trigger_tokens"), tags)
        excludes = [*members.take("exclude_tokens", ()).tokens(), *scope.end_tokens]
        return _counted(members, tags, lambda: by_token(groups, excludes, members.field))

    def dispatch(self, members: Members, scope: Scope) -> Constraint:
        groups: dict[str, list[Tag]] = {}
        for pattern, content in self._rules(members, scope):
            text = pattern.text(may_be_empty=False)
            groups.setdefault(text, []).append(Tag(text, content, pattern))
        excludes = members.take("excludes", ()).texts()
        return _looped(members, by_text(groups, excludes, members.field))

    def token_dispatch(self, members: Members, scope: Scope) -> Constraint:
        groups: dict[int | str, list[Tag]] = {}
        for pattern, content in self._rules(members, scope):
            token = pattern.token()
            groups.setdefault(token, []).append(Tag(Token(token), content, pattern))
        excludes = members.take("exclude_tokens", ()).tokens()
        return _looped(members, by_token(groups, excludes, members.field))

    def _rules(self, members: Members, scope: Scope) -> list[tuple[Field, Constraint]]:
        rules = []
        for rule in members.take("rules").items(may_be_empty=False):
            if len(pair := rule.items()) != 2:
                raise rule.expected("a pattern and a format")
            rules.append((pair[0], self.read(pair[1], scope)))
        return rules

    def structures(self, members: Members) -> Constraint:
        """The older form: triggered tags that each hold a schema."""
        tags = []
        for field in members.take("structures").items(may_be_empty=False):
            inner, _ = self._enter(field, Scope())
            begin, end = inner.take("begin").text(), inner.take("end").text()
            content = self._leaves.arguments(inner.take("schema"))
            tags.append(Tag(begin, Deferred(Sequence(content, literal(end))), field))
            inner.finish()
        groups = _group_by_text(members.take("triggers"), tags)
        return _counted(members, tags, lambda: by_text(groups, [], members.field))


def _const_string(members: Members) -> Constraint:
    return Sequence(literal(members.take("value").text()))


def _token(members: Members) -> Token:
    return Token(members.take("token").token())


def _text_or_token(field: Field) -> str | Token:
    if isinstance(field.value, str):
        return field.text()
    if not isinstance(field.value, dict) and not hasattr(field.value, "token"):
        raise field.expected("a string or a token format")
    members = Members(field)
    members.take_type("token")
    token = _token(members)
    members.finish()
    return token


def _group_by_text(triggers: Field, tags: list[Tag]) -> dict[str, list[Tag]]:
    groups: dict[str, list[Tag]] = {each: [] for each in watched(triggers.texts(), triggers)}
    for tag in tags:
        if isinstance(tag.begin, Token):
            raise tag.field.fault("'begin' must be a string here; see token_triggered_tags")
        matching = [trigger for trigger in groups if tag.begin.startswith(trigger)]
        if len(matching) != 1:
            raise tag.field.fault(f"'begin' must start with one trigger, not {len(matching)}")
        groups[matching[0]].append(tag)
    for trigger in triggers.items():
        if not groups[trigger.text()]:
            raise trigger.fault(f"no tag begins with {trigger.shown()}")
    return groups


def _group_by_token(triggers: Field, tags: list[Tag]) -> dict[int | str, list[Tag]]:
    groups: dict[int | str, list[Tag]] = {each: [] for each in triggers.tokens()}
    for tag in tags:
        if not isinstance(tag.begin, Token):
            raise tag.field.fault("'begin' must be a token format here; see triggered_tags")
        (token,) = tag.begin.tokens
        # Only a vocabulary could tell whether an id and a name are the same token.
        if token not in groups and all(
            type(each.value) is type(token) for each in triggers.items()
        ):
            raise tag.field.fault(f"'begin' is {token!r}, which is not a trigger")
        groups.setdefault(token, []).append(tag)
    return groups


def _counted(members: Members, tags: list[Tag], build: Callable[[], Interrupted]) -> Constraint:
    """With `at_least_one` the first tag comes at once, or a model could put it off for ever."""
    at_least_one = members.take("at_least_one", False).flag()
    stop_after_first = members.take("stop_after_first", False).flag()
    free = None if at_least_one and stop_after_first else build()
    with members.field.blamed():
        first = [Either(*map(Tag.whole, tags))] if at_least_one else []
        later = [] if free is None else [free.once() if stop_after_first else free.repeated()]
        return Sequence(*first, *later)


def _looped(members: Members, free: Interrupted) -> Constraint:
    loops = members.take("loop", True).flag()
    with members.field.blamed():
        return free.repeated() if loops else free.once()


_LEAVES: dict[str, Callable[[Members], Constraint]] = {
    "const_string": _const_string,
    "token": _token,
}
_WITH_SOURCES: dict[str, Callable[[leaves.Leaves, Members], Constraint]] = {
    "grammar": leaves.Leaves.grammar,
    "regex": leaves.Leaves.regex,
    "json_schema": leaves.Leaves.json_schema,
    "qwen_xml_parameter": leaves.Leaves.qwen_xml_parameter,
}
_FORMATS: dict[str, Callable[[_Reader, Members, Scope], Constraint]] = {
    "any_text": _Reader.any_text,
    "any_tokens": _Reader.any_tokens,
    "dispatch": _Reader.dispatch,
    "exclude_token": _Reader.exclude_token,
    "optional": _Reader.optional,
    "or": _Reader.either,
    "plus": _Reader.plus,
    "repeat": _Reader.repeat,
    "sequence": _Reader.sequence,
    "star": _Reader.star,
    "tag": _Reader.tag,
    "tags_with_separator": _Reader.tags_with_separator,
    "token_dispatch": _Reader.token_dispatch,
    "token_triggered_tags": _Reader.token_triggered_tags,
    "triggered_tags": _Reader.triggered_tags,
}

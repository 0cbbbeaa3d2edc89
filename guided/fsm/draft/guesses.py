"""The guesses at one point of an output, each with the chance that its kind has earned."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from guided.errors import LimitError
from guided.fsm.dfa import Dfa
from guided.fsm.draft.copying import DIGIT, SPACE, STOP, UPPER, Source, class_of
from guided.fsm.draft.layout import MARKS, Outlook
from guided.fsm.draft.memory import Contexts, DraftMemory, Followers, Kind
from guided.fsm.language.threads import feed
from guided.fsm.mask.forced import forced_text, merged_tokens
from guided.fsm.state import TOKEN_SHIFT, DfaState
from guided.util.work import STEP, metered

_MAX_SPELT_BYTES = 32
_MAX_SPELLINGS = 1024
_MAX_VALUE_BYTES = 48
_MAX_RUN_BYTES = 128
_WHOLE_GAP = re.compile(rb'[{\[,](\s*)"$')
_BEGUN_GAP = re.compile(rb",(\s*)$")
# A value of this many tokens is prose, in which guesses have rates of their own.
_LONG_VALUE = 10


class Guess(NamedTuple):
    chance: float
    token: int
    kind: Kind
    place: int = -1  # where in the source it is copied from


@dataclass(slots=True)
class Point:
    """A state, with as much of the text before it as guesses depend on."""

    state: DfaState
    length: int  # of the source, with the output so far
    recent: tuple[bytes, ...] = ()  # the last three tokens
    marks: bytes = b""  # the last token, if it was punctuation
    indent: bytes = b""  # the last punctuation with a line feed
    run: bytes = b""  # all the punctuation since the last value or key
    gap: bytes | None = None  # the white space before the last key or item
    key: bytes = b""  # the last declared key, as far as it has come
    is_in_key: bool = False
    value: bytes = b""  # the start of the value that is being written
    value_tokens: int = 0
    place: int = -1  # in the source, of what would be copied next
    copied: int = 0  # how many tokens in a row have matched it
    cursor: int = 0  # in the prompt, where the last copied value ended
    outlook: Outlook | None = None
    guesses: list[Guess] | None = None


class Guesser:
    def __init__(self, dfa: Dfa, prompt: Sequence[int], memory: DraftMemory) -> None:
        self._dfa = dfa
        self._scanner = dfa.table.scanner
        self._texts = texts = self._scanner.tokens
        self._memory = memory
        self._values = Contexts() if memory.values is None else memory.values
        self._source = Source([texts[each] if 0 <= each < len(texts) else None for each in prompt])
        self._spellings: dict[bytes, list[int]] = {}

    def start(self, state: DfaState) -> Point:
        return Point(state, len(self._source.text), cursor=self._source.last_message)

    def return_to(self, point: Point) -> None:
        self._source.truncate(point.length)

    def after(self, point: Point, token: int, state: DfaState, guess: Guess | None = None) -> Point:
        text, outlook = self._texts[token] or b"", _outlook(point)
        recent = (*point.recent[-2:], text)
        after = Point(state, point.length + len(text), recent, indent=point.indent, key=point.key)
        after.gap = point.gap
        after.cursor = point.place if point.value and point.place > 0 else point.cursor
        if outlook.is_marks(text):
            after.marks, after.run = text, (point.run + text)[-_MAX_RUN_BYTES:]
            if gap := _WHOLE_GAP.search(after.run):
                after.gap = gap[1]
            after.indent = text[text.rfind(b"\n") :] if b"\n" in text else point.indent
        elif outlook.is_key(text):
            after.key, after.is_in_key = point.key + text if point.is_in_key else text, True
        else:
            after.cursor = point.cursor
            after.value = (point.value + text).lstrip(MARKS)[:_MAX_VALUE_BYTES]
            after.value_tokens = point.value_tokens + 1
            starts = [each.place for each in point.guesses or () if each.token == token]
            place = max([point.place, *starts])
            if place >= 0 and self._source.continues(place, text):
                after.place, after.copied = place + len(text), point.copied + 1
            elif 0 < len(after.value) < _MAX_VALUE_BYTES:
                after.place = self._source.find_value(after.value, point.cursor)
        return after

    def learn(self, point: Point, token: int) -> None:
        """`token` has come at `point`, which was the end of the output."""
        text, outlook, memory = self._texts[token] or b"", _outlook(point), self._memory
        try:
            for guess in self.guesses(point):
                memory.score(guess.kind, guess.token == token)
        except LimitError:
            pass  # A guess was costly, but the token itself was not.
        if outlook.is_marks(text):
            for context in _layout_contexts(point, outlook):
                memory.layout.add(context, text)
        elif outlook.is_key(text):
            for context in _key_contexts(point, outlook):
                memory.layout.add(context, text)
        elif text:
            for context in _value_contexts(point, outlook):
                self._values.add(context, text)
        self._source.append(text)

    def guesses(self, point: Point) -> list[Guess]:
        """Those that the constraint allows, the likeliest first."""
        if point.guesses is None:
            point.guesses = self._find_guesses(point)
        return point.guesses

    @metered(STEP)
    def _find_guesses(self, point: Point) -> list[Guess]:
        outlook = _outlook(point)
        if not outlook.first_bytes:
            return []
        copies = list(self._from_source(point, outlook))
        found = [
            *self._from_constraint(point, outlook),
            *copies,
            *self._from_gap(point),
            *self._from_layout(point, outlook, copies[0][1][1:4] if copies else ()),
            *self._from_values(point, outlook),
        ]
        chance = self._memory.chance
        guesses = [Guess(chance(kind), token, kind, place) for token, kind, place in found]
        return sorted(guesses, key=lambda guess: -guess.chance)

    def _from_constraint(self, point: Point, outlook: Outlook) -> Iterator[tuple[int, Kind, int]]:
        """Forced text, or else the first literal on offer, such as the next key."""
        state = point.state
        text, _ = forced_text(state.threads, state.can_end, _MAX_SPELT_BYTES)
        if text:
            tokens = self._spell(text)
            if tokens and self._allows(state, tokens[0]):
                # The last token may well run on past the forced text.
                kind = ("forced", "text", len(tokens) > 1, bool(outlook.keys))
                yield tokens[0], kind, -1
        elif words := [each for each in outlook.literals if each[0] not in MARKS]:
            mentioned = [each for each in words[:16] if self._source.find_key(each) >= 0]
            word = (mentioned or words)[0]
            token = self._first_token(state, b" " * outlook.allows(32) + word)
            if token is not None:
                source = "layout" if outlook.keys else "prompt"
                yield token, (source, "literal", min(len(words), 3), min(len(mentioned), 2)), -1

    def _from_gap(self, point: Point) -> Iterator[tuple[int, Kind, int]]:
        """After a comma, the white space that came before the last key, even the first time."""
        begun = _BEGUN_GAP.search(point.run)
        gap = point.gap or b" "
        if begun and gap.startswith(begun[1]):
            rest = gap[len(begun[1]) :]
            # Tokenizers leave the last blank of a run to what follows it.
            token = self._first_token(point.state, rest[:-1] or rest + b'"')
            if token is not None:
                yield token, ("layout", "gap", bool(point.gap)), -1

    def _from_layout(
        self, point: Point, outlook: Outlook, rival: Kind
    ) -> Iterator[tuple[int, Kind, int]]:
        """`rival` is the kind of the guess that would go on with the value instead."""
        layout = self._memory.layout
        if outlook.keys and (known := self._recall(point, layout, _key_contexts(point, outlook))):
            yield known[0], ("memory", "key", *known[1:]), -1
        if known := self._recall(point, layout, _layout_contexts(point, outlook)):
            token, *features = known
            if outlook.allows_only_marks:
                yield token, ("layout", "marks", *features), -1
            elif not point.value:
                yield (
                    token,
                    ("layout", "opening", outlook.shape[2], bool(outlook.keys), *features),
                    -1,
                )
            else:
                is_long = point.value_tokens >= _LONG_VALUE
                size = min(point.value_tokens, 3)
                role = "long closing" if is_long else "closing"
                yield token, ("layout", role, rival, outlook.shape[2], size, features[1]), -1

    def _from_values(self, point: Point, outlook: Outlook) -> Iterator[tuple[int, Kind, int]]:
        if known := self._recall(point, self._values, _value_contexts(point, outlook)):
            token, order, *features = known
            role = "long value" if point.value_tokens >= _LONG_VALUE else "value"
            yield token, ("memory", role, order, outlook.shape[2], bool(point.value), *features), -1

    def _from_source(self, point: Point, outlook: Outlook) -> Iterator[tuple[int, Kind, int]]:
        source, state, place = self._source, point.state, point.place
        if outlook.allows_only_marks or outlook.keys:
            return
        if not point.value:
            yield from self._value_starts(point, outlook)
            return
        role = "copy"
        if point.value_tokens >= _LONG_VALUE:
            role = "long copy"
        if place < 0 and point.value_tokens >= 2:
            role += " resumed"
            place = source.find_ending(b"".join(point.recent[-2:]))
        if place >= 0 and (token := self._first_token(state, source.piece_at(place))) is not None:
            following = source.class_at(place)
            after_next = source.class_at(place + 1)
            next_kind = (following, after_next if following >= SPACE else 0)
            start, piece = class_of(point.value[0]), source.piece_at(place)
            # A short value seldom goes on past the end of a clause.
            if role == "copy" and following == STOP and after_next != DIGIT:
                role = "copy of a stop"
            # A model that has given the first word a capital often gives the next one too.
            is_recased = start == UPPER and not source.text.startswith(
                point.value, place - len(point.value)
            )
            yield (
                token,
                ("prompt", role, (*next_kind, is_recased), start, min(point.copied, 3)),
                place,
            )
            if (
                is_recased
                and following == SPACE
                and (titled := self._first_token(state, piece.title()))
            ):
                yield titled, ("prompt", "capital", role, after_next), place

    def _value_starts(self, point: Point, outlook: Outlook) -> Iterator[tuple[int, Kind, int]]:
        """The next word of the prompt that could be this value: a name, or one that fits."""
        source, threads = self._source, point.state.threads
        mention = source.find_key(point.key)
        cursor = mention if mention >= 0 else point.cursor
        for place, word in source.words_from(cursor):
            if not outlook.allows(word[0]):
                continue
            if not (
                source.is_name(place, word) if outlook.free_texts else any(feed(threads, word))
            ):
                continue
            if (token := self._first_token(point.state, source.piece_at(place))) is not None:
                origin = (mention >= 0, point.cursor == source.last_message, place >= cursor)
                kind = ("prompt", "start", outlook.shape[2], class_of(word[0]) == DIGIT, origin)
                yield token, kind, place
                return

    def _recall(
        self, point: Point, table: Contexts, contexts: Sequence[Hashable]
    ) -> tuple[int, int, int, bool] | None:
        """The commonest allowed token of the first context that has one, and how sure that is."""
        trie = self._scanner.trie
        for order, context in enumerate(contexts):
            followers: Followers = table.get(context)
            for text, weight in followers:
                node = trie.find(text)
                if node >= 0 and self._allows(point.state, trie.token[node]):
                    share = weight / sum(each for _, each in followers)
                    return trie.token[node], order, int(share * 2.5), weight > 1.5
        return None

    def _first_token(self, state: DfaState, text: bytes) -> int | None:
        tokens = self._spell(text[:_MAX_SPELT_BYTES])
        return tokens[0] if tokens and self._allows(state, tokens[0]) else None

    def _spell(self, text: bytes) -> list[int]:
        tokens = self._spellings.get(text)
        if tokens is None:
            if len(self._spellings) >= _MAX_SPELLINGS:
                self._spellings.clear()
            tokens = self._spellings[text] = merged_tokens(self._scanner, text)
        return tokens

    def _allows(self, state: DfaState, token: int) -> bool:
        dfa = self._dfa
        known = token >= 0 and dfa.successors.get(token << TOKEN_SHIFT | state.number)
        return bool(known or dfa.find_successor(state, token))


def _outlook(point: Point) -> Outlook:
    if point.outlook is None:
        point.outlook = _find_outlook(point.state.threads)
    return point.outlook


_find_outlook = metered(STEP)(Outlook)


def _layout_contexts(point: Point, outlook: Outlook) -> list[Hashable]:
    """These are shared between callers, so they may hold no part of a value."""
    shape, marks = outlook.shape, point.marks
    return [(shape, marks, point.indent), (shape, marks), (shape[0], marks)]


def _key_contexts(point: Point, outlook: Outlook) -> list[Hashable]:
    """Shared too. Only a schema with the very same keys on offer comes to one."""
    identity = outlook.identity
    return [(identity, point.key, point.marks), identity]


def _value_contexts(point: Point, outlook: Outlook) -> list[Hashable]:
    return [
        (point.key, point.value, point.value_tokens),
        point.recent,
    ]

"""One random way through a constraint.

Picking evenly from a mask gives noise: nearly every byte stays inside a string. So the walk picks
evenly among the constraint's own branches, the *threads*, and follows one at a time. A matcher with
a budget has the last word on each byte, which is what makes the text valid and finite.
"""

from __future__ import annotations

import json
import random
from typing import NamedTuple, cast

from guided.cli.samples import taste
from guided.cli.samples.alphabet import Alphabet
from guided.fsm.language import Edge, Edges
from guided.fsm.language.captures import Capture
from guided.fsm.language.lookups import without_lookups
from guided.fsm.language.threads import feed
from guided.fsm.language.tokens import WholeToken
from guided.fsm.state import DfaState

# How often an object that has run out of declared keys is closed instead of given a made-up one.
_CLOSING_CHANCE = 0.85


class _Checkpoint(NamedTuple):
    """What the walk needs to go back and take another thread."""

    length: int
    state: DfaState
    threads: Edges
    can_end: bool


class _Option(NamedTuple):
    thread: Edge
    groups: list[list[int]]  # of next bytes; those of a group have the same target
    weights: list[float]


class Walk:
    def __init__(self, alphabet: Alphabet, budget: int, rng: random.Random) -> None:
        self._alphabet = alphabet
        self._rng = rng
        self._matcher = alphabet.index.matcher(budget)
        self._tokens: list[int] = []
        self._state = alphabet.index.dfa.start_state()
        # The threads that the walk has not yet decided against.
        self._threads, self._can_end = self._state.threads, self._state.can_end
        self._other_way: _Checkpoint | None = None

    def finish(self) -> str:
        while not self._matcher.is_finished:
            allowed = self._alphabet.allowed(self._matcher)
            if not self._follow_a_thread(allowed):
                # The budget, or a rule such as unique keys, has closed the branch.
                self._threads, self._can_end = self._state.threads, self._state.can_end
                if not self._follow_a_thread(allowed):
                    self._take_any(allowed)
        return self._alphabet.vocabulary.decode(self._tokens)

    def _follow_a_thread(self, allowed: set[int]) -> bool:
        options = [self._list_ways(thread, allowed) for thread in without_lookups(self._threads)]
        options = [option for option in options if option.weights]
        weights = [max(option.weights) for option in options]
        if self._can_end and self._alphabet.end in allowed:
            ending = taste.weigh_closing(len(options)) if self._tokens else 0.1
            if self._rng.random() * (ending + sum(weights)) <= ending:
                return self._matcher.advance(self._alphabet.end)
        if not options:
            return False
        (option,) = self._rng.choices(options, weights)
        if len(options) > 1:
            others = tuple(each.thread for each in options if each is not option)
            self._other_way = _Checkpoint(len(self._tokens), self._state, others, self._can_end)
        return self._follow(option, allowed)

    def _list_ways(self, thread: Edge, allowed: set[int]) -> _Option:
        lexer, byte_ids = thread[0], self._alphabet.byte_ids
        if isinstance(lexer, WholeToken):
            return _Option(thread, [], [1.0] if self._whole_tokens(lexer, allowed) else [])
        if isinstance(lexer, bytes):
            weights = [taste.weigh_literal(lexer, self._last_byte(), len(self._threads))]
            return _Option(thread, [], weights if byte_ids[lexer[0]] in allowed else [])
        by_target: dict[int, list[int]] = {}
        for byte, target in enumerate((lexer.transitions or lexer.expand()).table):
            if target and byte_ids[byte] in allowed:
                by_target.setdefault(target, []).append(byte)
        groups = list(by_target.values())
        return _Option(thread, groups, taste.weigh_groups(groups, self._last_byte()))

    def _follow(self, option: _Option, allowed: set[int]) -> bool:
        thread = lexer, parser = option.thread
        if isinstance(lexer, WholeToken):
            self._take_any(self._whole_tokens(lexer, allowed))
            return True
        if isinstance(lexer, bytes):
            return self._write(thread, lexer) or self._write(thread, lexer[:1])
        is_new = not self._last_byte().isalnum()
        if is_new and isinstance(parser, Capture) and self._write_a_name(thread, parser):
            return True
        (group,) = self._rng.choices(option.groups, option.weights)
        if taste.spells_words(group):
            word = taste.pick_word(self._rng)
            spellings = [b" " + word, word] if self._last_byte().isalpha() else [word]
            if any(self._write(thread, each) for each in spellings):
                return True
        return self._write(thread, bytes([taste.pick_byte(group, self._rng)]))

    def _write_a_name(self, thread: Edge, capture: Capture) -> bool:
        """Where any key would do, a declared one shows more of the schema."""
        special_cases = capture.special_cases()
        # A set's order changes from run to run, which would defeat the seed.
        names = (
            sorted(special_cases)
            if isinstance(special_cases, (set, frozenset))
            else list(special_cases)
        )
        # Roughly in the schema's order, since a late key rules out those before it.
        ranks = {name: place + self._rng.expovariate(0.7) for place, name in enumerate(names)}
        for name in sorted(names, key=ranks.__getitem__):
            spelling = json.dumps(name, ensure_ascii=False)[1:-1].encode(errors="backslashreplace")
            if self._write(thread, spelling + bytes([capture.delimiter])):
                return True
        place, self._other_way = self._other_way, None
        if not names or place is None or self._rng.random() > _CLOSING_CHANCE:
            return False
        self._matcher.rollback(len(self._tokens) - place.length)
        del self._tokens[place.length :]
        _, self._state, self._threads, self._can_end = place
        return True

    def _write(self, thread: Edge, text: bytes) -> bool:
        """Take all of `text` along one thread, or none of it."""
        threads, can_end = feed((thread,), text)
        tokens = [self._alphabet.byte_ids[byte] for byte in text]
        if not (threads or can_end) or self._matcher.count_allowed(tokens) < len(tokens):
            return False
        for token in tokens:
            self._take(token)
        self._threads, self._can_end = threads, can_end
        return True

    def _whole_tokens(self, lexer: WholeToken, allowed: set[int]) -> set[int]:
        names = self._alphabet.vocabulary.special_tokens
        listed = {names.get(each, -1) if isinstance(each, str) else each for each in lexer.tokens}
        return (allowed - listed if lexer.negated else allowed & listed) - {self._alphabet.end}

    def _take_any(self, allowed: set[int]) -> None:
        texts, tokens = self._alphabet.vocabulary.tokens, sorted(allowed)
        plain = [token for token in tokens if (texts[token] or b"").isalnum()]
        self._take(self._rng.choice(plain or tokens))
        self._threads, self._can_end = self._state.threads, self._state.can_end

    def _take(self, token: int) -> None:
        self._matcher.advance(token)
        self._state = cast(DfaState, self._alphabet.index.dfa.step(self._state, token))
        self._tokens.append(token)

    def _last_byte(self) -> bytes:
        return (self._alphabet.vocabulary.tokens[self._tokens[-1]] or b"") if self._tokens else b""

"""Gets from the ids that an engine shows to a hook, to the matcher that has read them.

Beams change places, drafts are taken back, and samples take turns. So an output is known by its
tokens, never by its place or its turn: it is an earlier output, perhaps cut short, and one more
token. A matcher is forked for each, and never moved afterwards.
"""

from __future__ import annotations

from array import array
from collections import OrderedDict
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from guided.errors import GenerationError
from guided.fsm.matcher import Matcher

TokenIds: TypeAlias = NDArray[np.int64]

_LONGEST_KEY = 512  # in bytes


class Row(NamedTuple):
    """An output of `length` tokens. Its matcher has read them up to the end, or to `refused`."""

    matcher: Matcher | None  # None if the output is free
    length: int = 0
    refused: int | None = None  # a forbidden token, such as a spare beam or a wrong draft holds

    @property
    def is_running(self) -> bool:
        return self.matcher is not None and self.refused is None and not self.matcher.is_finished

    def branch(self, kept: int, tokens: Sequence[int]) -> Row:
        """The output that has the first `kept` tokens of this one, and then `tokens`."""
        matcher, length = self.matcher, kept + len(tokens)
        if matcher is None or kept > (read := matcher.token_count):
            return Row(matcher, length, self.refused)
        matcher = matcher.fork()
        if kept < read:
            matcher.rollback(read - kept)
        for token in tokens:
            if not matcher.is_finished and not matcher.advance(token):
                return Row(matcher, length, token)
        return Row(matcher, length)

    def checked_matcher(self, cause: str) -> Matcher:
        """A matcher for the caller's own use, where no output may hold a forbidden token."""
        assert self.matcher is not None
        if self.refused is not None:
            raise GenerationError(
                f"token {self.matcher.token_count} of the output (id {self.refused}) is one that "
                f"the constraint forbids{' within max_tokens' * self.matcher.is_pressed}: {cause}"
            )
        return self.matcher.fork()


class Follower:
    """Remembers the latest `size` outputs, each by all its ids or by those that tell it apart."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rows: OrderedDict[bytes, Row] = OrderedDict()

    def remember(self, ids: TokenIds | array[int], row: Row) -> None:
        self._rows[key := _key(ids)] = row
        self._rows.move_to_end(key)
        if len(self._rows) > self._size:
            self._rows.popitem(last=False)

    def recall(self, ids: TokenIds | array[int]) -> Row | None:
        return self._rows.get(_key(ids))

    def step(self, ids: TokenIds | array[int], kept: int | None = None) -> Row | None:
        """The output that adds the last id to a remembered one, or to its first `kept` tokens."""
        if not len(ids) or (parent := self.recall(ids[:-1])) is None:
            return None
        return parent.branch(parent.length if kept is None else kept, [int(ids[-1])])

    def follow(self, output: TokenIds, start: Row) -> Row:
        """Any output, whole. One that is no step from a remembered one is replayed."""
        row = self.step(output) or start.branch(0, output.tolist())
        self.remember(output, row)
        return row


def _key(ids: TokenIds | array[int]) -> bytes:
    data = ids.tobytes()
    return data if len(data) <= _LONGEST_KEY else sha256(data).digest()

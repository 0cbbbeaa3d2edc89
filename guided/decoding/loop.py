"""The decoding loop. It has no thread of its own: whoever waits for a task takes the next step."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from guided.decoding.backend import Backend, Feed
from guided.decoding.drafts import trim
from guided.decoding.prefixes import DEFAULT_CACHE_TOKENS, WORTH_SHARING, Prefixes, common_length
from guided.decoding.tasks import Task
from guided.errors import GenerationError

# Of prompts, in one call. So a long prompt holds up the running sequences only so long.
_PREFILL_TOKENS = 512


@dataclass
class _Row:
    task: Task
    sequence: int
    checkpoint: int  # Another prompt had this many tokens, and the backend could not share them.
    stop: int = 0  # of the tokens that this step feeds
    draft: list[int] = field(default_factory=list)


class Loop:
    """Runs the tasks of any number of threads together, on one backend."""

    def __init__(self, backend: Backend, cache_tokens: int = DEFAULT_CACHE_TOKENS) -> None:
        self.backend = backend
        self.prefixes = Prefixes(backend, cache_tokens)
        self.steps = 0
        self._waiting: deque[Task] = deque()
        self._rows: list[_Row] = []
        self._is_full = False  # A call has failed, so no task joins until another leaves.
        self._turn = threading.Condition()
        self._is_stepping = False

    def add(self, tasks: Iterable[Task]) -> None:
        self._waiting.extend([task for task in tasks if not task.is_done])

    def advance(self, seen: int) -> int:
        """Return `steps` once it is past `seen`, taking the step if no other thread is at it."""
        is_mine = False
        try:
            with self._turn:
                self._turn.wait_for(lambda: self.steps > seen or not self._is_stepping)
                if self.steps > seen:
                    return self.steps
                is_mine = self._is_stepping = True
            self._step()
        finally:
            if is_mine:
                with self._turn:
                    self.steps, self._is_stepping = seen + 1, False
                    self._turn.notify_all()
        return seen + 1

    def _step(self) -> None:
        self._retire()
        self._admit()
        rows, held = self._schedule(), self.prefixes.held
        feeds = [self._feed(row) for row in rows]
        try:
            logits = iter(self.backend.score(feeds) if feeds else ())
            for feed in feeds:
                held[feed.sequence] += feed.tokens
        except BaseException as error:
            return self._recover(rows, error)
        for row, feed in zip(rows, feeds, strict=True):
            start = len(held[row.sequence]) - len(feed.tokens)
            if own := {start + place: next(logits) for place in feed.scored}:
                row.task.take(row.draft, own)
            if len(held[row.sequence]) == row.checkpoint:
                self.prefixes.keep_copy(row.sequence)
        self._retire()

    def _admit(self) -> None:
        while self._waiting and self.prefixes.has_room and not self._is_full:
            task = self._waiting[0]
            if not task.is_done:
                tokens, most = task.tokens, task.first_scored
                known = self.prefixes.longest(tokens, most)
                coming = (common_length(row.task.tokens, tokens, most) for row in self._rows)
                if max(coming, default=0) >= known + WORTH_SHARING:
                    return  # A running task is about to compute more of this prompt.
                sequence = self.prefixes.open(tokens, most)
                is_missed = known >= len(self.prefixes.held[sequence]) + WORTH_SHARING
                self._rows.append(_Row(task, sequence, known if is_missed else -1))
            self._waiting.popleft()

    def _schedule(self) -> list[_Row]:
        """The rows that this step feeds, each with how far, and with its draft."""
        rows, fed, room = [], 0, _PREFILL_TOKENS
        for row in self._rows:
            self._drop_wrong_tokens(row)
            start, first = len(self.prefixes.held[row.sequence]), row.task.first_scored
            stop = min(start + room, row.checkpoint if start < row.checkpoint else first, first)
            room -= stop - start
            is_whole = stop == first and not start < stop == row.checkpoint
            row.stop = len(row.task.tokens) if is_whole else stop
            if row.stop > start:
                rows.append(row)
                fed += row.stop - start
        ready = [row for row in rows if row.stop == len(row.task.tokens)]
        drafts = [row.task.propose(self.backend.max_draft) for row in ready]
        for row, draft in zip(ready, trim(drafts, fed, self.backend.cost), strict=True):
            row.draft = draft
        return rows

    def _feed(self, row: _Row) -> Feed:
        task, start = row.task, len(self.prefixes.held[row.sequence])
        positions = task.positions(row.draft) if row.stop == len(task.tokens) else []
        tokens = task.tokens[start : row.stop] + row.draft
        return Feed(row.sequence, tokens, [position - start for position in positions])

    def _drop_wrong_tokens(self, row: _Row) -> None:
        length, draft, row.draft = row.task.first_scored, row.draft, []
        if draft:
            length = min(
                length, row.stop + common_length(draft, row.task.tokens[row.stop :], length)
            )
        if len(self.prefixes.held[row.sequence]) > length:
            self.prefixes.cut(row.sequence, length)

    def _retire(self) -> None:
        for row in [row for row in self._rows if row.task.is_done]:
            self._rows.remove(row)
            self.prefixes.keep(row.sequence, row.task.kept)
            self._is_full = False

    def _recover(self, rows: list[_Row], error: BaseException) -> None:
        """Make the next call smaller. A task that fails alone has the error as its own."""
        for row in rows:
            self.prefixes.cut(row.sequence, len(self.prefixes.held[row.sequence]))
        if not isinstance(error, Exception):
            raise error
        if isinstance(error, MemoryError) and self.prefixes.evict():
            return
        if len(self._rows) > 1:
            newest, self._is_full = self._rows.pop(), True
            self.prefixes.keep(newest.sequence, 0)
            self._waiting.appendleft(newest.task)
        elif isinstance(error, MemoryError):
            rows[0].task.end(GenerationError(f"the model ran out of memory: {error}"))
        else:
            rows[0].task.end(error)

"""The decoding loop: admit tasks, feed their tokens and drafts, hand out the logits, retire."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from guided.decoding.backend import Backend, Feed
from guided.decoding.drafts import trim
from guided.decoding.prefixes import DEFAULT_CACHE_TOKENS, WORTH_SHARING, Prefixes, common_length
from guided.decoding.tasks import Task
from guided.decoding.turns import Turns
from guided.errors import GenerationError

# For a whole batch. Few more would be kept, and to guess them takes longer than a GPU's step.
_DRAFT_TOKENS = 256

_NAP = 0.002  # seconds, while every task sits out


@dataclass
class _Row:
    task: Task
    sequence: int
    checkpoint: int  # Another prompt had this many tokens, and the backend could not share them.
    stop: int = 0  # of the tokens that this step feeds
    draft: list[int] = field(default_factory=list)


class Loop(Turns):
    """Runs the tasks of any number of threads together, on one backend."""

    def __init__(self, backend: Backend, cache_tokens: int = DEFAULT_CACHE_TOKENS) -> None:
        super().__init__()
        self.backend = backend
        self.prefixes = Prefixes(backend, cache_tokens)
        self._waiting: deque[Task] = deque()
        self._rows: list[_Row] = []
        self._is_full = False  # A call has failed, so no task joins until another leaves.
        self._is_within_step = False

    def add(self, tasks: Iterable[Task]) -> None:
        self._waiting.extend([task for task in tasks if not task.is_done])

    def _step(self) -> None:
        if self._is_within_step:
            self._begin_again()
        self._is_within_step = True
        self._run_batch()
        self._is_within_step = False

    def _run_batch(self) -> None:
        self._retire()
        self._admit()
        rows, held = self._schedule(), self.prefixes.held
        if self._rows and not rows:
            time.sleep(_NAP)
        feeds = [self._feed(row) for row in rows]
        try:
            logits = iter(self.backend.score(feeds) if feeds else ())
        except Exception as error:
            return self._recover(rows, error)
        for row, feed in zip(rows, feeds, strict=True):
            start = len(held[row.sequence])
            held[row.sequence] += feed.tokens
            if own := {start + place: next(logits) for place in feed.scored}:
                row.task.take(row.draft, own)
            if len(held[row.sequence]) == row.checkpoint:
                self._keep_copy(row)
        self._retire()

    def _admit(self) -> None:
        """A task that waits for its prefix keeps its turn and its room, and holds up no other."""
        later: list[Task] = []
        while len(later) < min(len(self._waiting), self.prefixes.room) and not self._is_full:
            task = self._waiting[len(later)]
            if task.is_done or (not (later and _are_twins(later[-1], task)) and self._start(task)):
                del self._waiting[len(later)]
            else:
                later.append(task)

    def _start(self, task: Task) -> bool:
        """False if a running task is about to compute more of its prompt."""
        tokens, most = task.tokens, task.first_scored
        matches = self.prefixes.matches(tokens, most)
        known = max(matches.values(), default=0)
        worth = known + WORTH_SHARING
        more = tokens[: min(worth, task.shared) if known < task.shared else worth]
        if len(more) <= most and any(row.task.tokens[: len(more)] == more for row in self._rows):
            return False
        sequence = self.prefixes.open(matches)
        is_missed = known >= len(self.prefixes.held[sequence]) + WORTH_SHARING
        checkpoint = known if is_missed else self._shared_checkpoint(task, sequence)
        self._rows.append(_Row(task, sequence, checkpoint))
        return True

    def _keep_copy(self, row: _Row) -> None:
        task, is_needed = row.task, None
        if row.checkpoint == task.shared:  # Later tasks need the copy, and not what follows it.
            is_needed, task.is_prefix_needed = task.is_prefix_needed, None
        self.prefixes.keep_copy(row.sequence, is_needed)
        row.checkpoint = self._shared_checkpoint(task, row.sequence)

    def _shared_checkpoint(self, task: Task, sequence: int) -> int:
        """A state that cannot go back can be shared only as it passes the end of a prefix."""
        is_ahead = len(self.prefixes.held[sequence]) < task.shared
        return task.shared if is_ahead and not self.backend.max_draft else -1

    def _schedule(self) -> list[_Row]:
        """The rows that this step feeds, each with how far, and with its draft."""
        rows, fed, room = [], 0, self.backend.max_prefill
        for row in [row for row in self._rows if not row.task.sits_out]:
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
        most = min(self.backend.max_draft, _DRAFT_TOKENS // max(len(ready), 1))
        drafts = [row.task.propose(most) for row in ready]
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
            self.prefixes.keep(row.sequence, row.task.kept, row.task.is_prefix_needed)
            self._is_full = False
        self.prefixes.trim()

    def _recover(self, rows: list[_Row], error: Exception) -> None:
        """Make the next call smaller. A task that fails alone has the error as its own."""
        for row in rows:
            self.prefixes.cut(row.sequence, len(self.prefixes.held[row.sequence]))
        if isinstance(error, MemoryError) and self.prefixes.evict():
            return
        if len(self._rows) > 1:
            self._waiting.appendleft(self._rows[-1].task)
            self.prefixes.drop(self._rows.pop().sequence)
            self._is_full = True
        elif isinstance(error, MemoryError):
            rows[0].task.end(GenerationError(f"the model ran out of memory: {error}"))
        else:
            rows[0].task.end(error)

    def _begin_again(self) -> None:
        """Ctrl-C can end a step anywhere, so nothing is trusted after it but the tasks."""
        for row in reversed(self._rows):
            if row.task not in list(self._waiting):
                self._waiting.appendleft(row.task)
        self._rows, self._is_full = [], False
        for sequence in list(self.prefixes.held):
            self.prefixes.drop(sequence)


def _are_twins(one: Task, other: Task) -> bool:
    """What one waits for, the other does."""
    size = one.shared
    return 0 < size == other.shared and one.tokens[:size] == other.tokens[:size]

"""Follows and masks the rows of a batch whose ids stay on a device.

Each row of a step is a row of the last step, perhaps cut short, and one more token. The columns at
which those rows first differ, the *forks*, say which one. There are fewer forks than rows however
long the rows get, so the follower is shown only those columns and the last.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

import torch

import guided
from guided.decoding.follower import Follower, Row
from guided.hf.transfers import Constants


class Batch:
    """The rows of one call at its latest step. Each of `starts` has an equal share of them.

    Unless it `is_trusted`, any ids may be a new prompt, and so all of them are compared.
    """

    def __init__(
        self, starts: Sequence[guided.Matcher | None], input_ids: torch.Tensor, is_trusted: bool
    ) -> None:
        self.starts = starts
        self.prompt_length = self.length = input_ids.shape[1]
        self._copies = len(input_ids) // len(starts)
        self.rows = [Row(start) for start in starts for _ in range(self._copies)]
        self.was_pressed = False
        self._forks: list[int] = []
        self._tokens_at_forks: list[list[int]] = [[] for _ in self.rows]
        self._last_ids = None if is_trusted else input_ids.clone()
        self._constants = Constants()

    def could_reach(self, input_ids: torch.Tensor) -> bool:
        """Whether the next step could have ids of this shape."""
        rows, length = input_ids.shape
        return rows == len(self.rows) and self.prompt_length < length <= self.length + 1

    def select(self, input_ids: torch.Tensor) -> list[torch.Tensor]:
        """The columns of the table that `follow` needs."""
        *forks, last = self._columns(input_ids.shape[1])
        columns = [input_ids[:, column : column + 1] for column in (*forks, last)]
        if self._last_ids is not None:
            last_ids = self._last_ids.to(input_ids.device)
            places = self._constants.numbers("forks", forks, input_ids.device)
            columns.append(_continues(input_ids, last_ids, self.prompt_length, places, last))
        return columns

    def follow(self, input_ids: torch.Tensor, table: list[list[int]]) -> bool:
        """Move on to the next step. False if the ids are no such step."""
        length = input_ids.shape[1]
        if self._last_ids is not None and not all(row.pop() for row in table):
            return False
        columns, follower, rows = self._columns(length), Follower(len(table)), []
        # Equal tokens under different constraints are different rows.
        for number, known in enumerate(self._tokens_at_forks):
            name = array("q", [number // self._copies, *known[: len(columns) - 1]])
            follower.remember(name, self.rows[number])
        for number, tokens in enumerate(table):
            name = array("q", [number // self._copies, *tokens])
            if (row := follower.step(name, length - 1 - self.prompt_length)) is None:
                return False
            rows.append(row)
        if self._last_ids is not None:
            # A loop goes back only to take a token that the mask allowed. Otherwise this is a new
            # prompt that happens to start like the last one.
            if length <= self.length and all(row.refused is not None for row in rows):
                return False
            self._last_ids = input_ids.clone()

        places = _first_differences(table)
        self._forks = [columns[place] for place in places]
        self._tokens_at_forks = [[row[place] for place in places] for row in table]
        self.length, self.rows = length, rows
        return True

    def mask(
        self, scores: torch.Tensor, vocabulary: guided.Vocabulary, bans_all: bool
    ) -> torch.Tensor:
        # A draft model shares the processor, and its scores may have another width.
        bitmask = guided.allocate_bitmask(len(self.rows), max(scores.shape[1], vocabulary.size))
        stopped = []
        for number, row in enumerate(self.rows):
            if row.matcher is None:
                continue
            if bans_all:
                bitmask[number] = 0
            elif row.is_running:
                row.matcher.fill_bitmask(bitmask, number)
                self.was_pressed = self.was_pressed or row.matcher.is_pressed
            else:
                bitmask[number] = 0
                stopped.append(number)

        masked = scores.clone()  # Prompt lookup hands the same tensor in again.
        guided.apply_bitmask(masked, bitmask)
        if stopped:
            # Stopped rows are still sampled from, so each needs one finite score.
            rows = self._constants.numbers("stopped", stopped, masked.device)
            masked[:, min(vocabulary.eos_token_ids)].index_fill_(0, rows, 0.0)
        return masked

    def _columns(self, length: int) -> list[int]:
        return [*self._forks[: bisect_left(self._forks, length - 1)], length - 1]


def _first_differences(tokens: list[list[int]]) -> list[int]:
    """Give each place at which some two rows first differ. Sorted, such rows are neighbours."""
    places = set()
    for row, neighbour in pairwise(sorted(tokens)):
        if row != neighbour:
            places.add(next(n for n, token in enumerate(row) if token != neighbour[n]))
    return sorted(places)


def _continues(
    input_ids: torch.Tensor,
    last_ids: torch.Tensor,
    prompt_length: int,
    forks: torch.Tensor,
    last: int,
) -> torch.Tensor:
    """Say of each row whether it has its last prompt, and then the output of a last row."""
    agree = (input_ids[:, None, forks] == last_ids[None, :, forks]).all(dim=2)
    outputs = last_ids[agree.int().argmax(dim=1), prompt_length:last]
    expected = torch.cat([last_ids[:, :prompt_length], outputs], dim=1)
    return (input_ids[:, :last] == expected).all(dim=1, keepdim=True)

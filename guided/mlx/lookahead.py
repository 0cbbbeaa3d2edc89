"""Starts the next pass before the loop asks for it, while the loop always takes the best token.

A GPU would otherwise stand idle while Python builds each pass. The guess is written past the end
of each row, so a wrong one needs no undoing.
"""

from __future__ import annotations

from typing import Any

import mlx.core as mx

from guided.decoding.backend import Feed
from guided.mlx.batches import Batch, Guess
from guided.mlx.runner import Runner

# A right guess saves a part of a pass, and a wrong one costs a whole pass.
_RIGHT_IN_A_ROW = 8


def run_and_look_ahead(
    runner: Runner, batch: Batch, feeds: dict[int, Feed], context: float
) -> tuple[Any, Any]:
    """As `Runner.run`, for the only pass of a call."""
    if any(len(feed.tokens) != 1 or not feed.scored for feed in feeds.values()):
        return runner.run(batch, feeds)
    rows, guess, streak, logits = list(feeds), batch.guess, 0, None
    if guess and guess.rows == rows and guess.tokens.tolist() == [feeds[n].tokens[0] for n in rows]:
        streak, logits = guess.streak + 1, guess.logits
    if logits is None:
        logits, state = runner.run(batch, feeds)
    else:
        state = batch.state
        for row in rows:
            batch.lengths[row] += 1
    best, ahead, longest = logits.argmax(-1), None, max(batch.lengths)
    mx.async_eval(logits, best, state)
    if streak >= _RIGHT_IN_A_ROW and longest < context and batch.suits(longest, 1):
        tokens = mx.zeros((len(batch.lengths), 1), mx.int32)
        tokens[mx.array(rows)] = best[:, None]
        ahead = runner.score(batch, tokens, rows)
        mx.async_eval(ahead, batch.state)
    batch.guess = Guess(rows, best, ahead, streak)
    return logits, []

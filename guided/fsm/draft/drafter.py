"""Builds a draft for one sequence, a token at a time, from the likeliest guess at each point."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple, SupportsIndex

from guided.errors import GuidedError, LimitError
from guided.fsm.draft.guesses import Guess, Guesser, Point
from guided.fsm.draft.memory import DraftMemory
from guided.fsm.matcher import Matcher, as_integer, position_of

# A draft ends where the chance that all of it is right falls below this.
_LEAST_CHANCE = 0.03
MAX_ROLLBACK = 128


class Draft(NamedTuple):
    """Tokens that the constraint allows, one after another. None is an end token."""

    tokens: list[int]
    chances: list[float]  # that each is right, if those before it are


class Drafter:
    """Guesses what one sequence writes next. Use it from one thread at a time.

    It follows a fork of `matcher`, budget included. `prompt` has the ids that it may copy from.
    """

    def __init__(
        self,
        matcher: Matcher,
        prompt: Iterable[SupportsIndex] = (),
        memory: DraftMemory | None = None,
    ) -> None:
        if not isinstance(matcher, Matcher):
            raise GuidedError(f"a Drafter takes a guided.Matcher, not {type(matcher).__name__}")
        if not isinstance(memory, DraftMemory | None):
            raise GuidedError(f"memory must be a guided.DraftMemory, not {type(memory).__name__}")
        self._matcher = matcher.fork()
        self._memory = memory = memory or DraftMemory()
        dfa, state = position_of(matcher)
        self._guesser = Guesser(dfa, [as_integer(each, "a prompt's id") for each in prompt], memory)
        self._point = self._guesser.start(state)
        self._earlier: deque[Point] = deque(maxlen=MAX_ROLLBACK)
        self._drafted: deque[tuple[Guess, Point]] = deque()  # with the point after each

    @property
    def matcher(self) -> Matcher:
        """Where the drafter is. Fill masks from it, but move it only through the drafter."""
        return self._matcher

    def propose(self, max_tokens: int = 32) -> Draft:
        """A draft of up to `max_tokens`, and perhaps of none. The drafter stays where it is."""
        max_tokens = as_integer(max_tokens, "max_tokens")
        draft, point, chance = Draft([], []), self._point, 1.0
        matcher = self._matcher.fork()
        self._drafted.clear()
        try:
            while len(draft.tokens) < max_tokens:
                guesses = self._guesser.guesses(point)
                guess = next((each for each in guesses if matcher.advance(each.token)), None)
                if guess is None or (chance := chance * guess.chance) < _LEAST_CHANCE:
                    break
                point = self._guesser.after(point, guess.token, position_of(matcher)[1], guess)
                self._drafted.append((guess, point))
                draft.tokens.append(guess.token)
                draft.chances.append(guess.chance)
        except LimitError:
            pass  # The output may never go there.
        return draft

    def advance(self, token_id: SupportsIndex) -> bool:
        """Take a token, and learn from it. False, with nothing changed, if it is not allowed."""
        token, point = as_integer(token_id, "token_id"), self._point
        if not self._matcher.advance(token):
            return False
        following = None
        if self._drafted:
            guess, following = self._drafted.popleft()
            self._memory.count(guess.kind, guess.token == token)
            if guess.token != token:
                following = None
                self._drafted.clear()
        self._guesser.learn(point, token)
        self._earlier.append(point)
        self._point = following or self._guesser.after(point, token, position_of(self._matcher)[1])
        return True

    def rollback(self, n: int = 1) -> None:
        """Undo the last `n` tokens, up to 128. What was learnt from them is kept."""
        n = as_integer(n, "n")
        if not 0 <= n <= len(self._earlier):
            raise GuidedError(f"cannot roll back {n} tokens: only {len(self._earlier)} are kept")
        self._matcher.rollback(n)
        for _ in range(n):
            self._drafted.clear()
            self._point = self._earlier.pop()
        self._guesser.return_to(self._point)

"""Writes one output: masks the logits, picks a token, and goes on while the draft was right."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping

import numpy as np

from guided.decoding.backend import Logits
from guided.decoding.logprobs import logprobs_of
from guided.decoding.outputs import Output
from guided.decoding.sampling import Sampler
from guided.decoding.stop_strings import StopStrings
from guided.decoding.tasks import Task
from guided.errors import GenerationError, LimitError
from guided.fsm.draft.drafter import Draft, Drafter
from guided.fsm.draft.memory import DraftMemory
from guided.fsm.matcher import Matcher
from guided.kernels import allocate_bitmask, apply_bitmask
from guided.util.work import Interrupted


class Generation(Task):
    """It fills in `output`, which is free without a matcher. Drafts need a memory."""

    ends_when_whole = False  # as soon as the constraint may end, with no logprobs for that end

    def __init__(
        self,
        prompt: list[int],
        output: Output,
        matcher: Matcher | None,
        sampler: Sampler,
        width: int,
        memory: DraftMemory | None = None,
        stops: StopStrings | None = None,
    ) -> None:
        self.tokens, self.output = list(prompt), output
        self._sampler, self._stops = sampler, stops
        self._ends = output.vocabulary.eos_token_ids
        self._drafter = Drafter(matcher, prompt, memory) if matcher and memory else None
        self._matcher = self._drafter.matcher if self._drafter else matcher
        self._bitmask = allocate_bitmask(1, max(width, output.vocabulary.size))
        self._words = self._bitmask[0].view(np.uint32)
        self.take([], {})

    def propose(self, most: int) -> Draft:
        if self._drafter is None:
            return Draft([], [])
        return self._drafter.propose(min(most, self._room - 1))

    def positions(self, draft: list[int]) -> list[int]:
        """Where the constraint allows one token, the model is not asked."""
        last = len(self.tokens) - 1
        needless = set()
        if draft and self._matcher is not None and self.output.logprobs is None:
            matcher = self._matcher.fork()
            with contextlib.suppress(LimitError):  # The output may never go there.
                for position, token in enumerate(draft, last + 1):
                    if matcher.advance(token) and self._fill(matcher) is not None:
                        needless.add(position)
        return [each for each in range(last, last + len(draft) + 1) if each not in needless]

    def take(self, draft: list[int], logits: Mapping[int, Logits]) -> None:
        guesses = iter(draft)
        try:
            while not self.is_done:
                token = self._next_token(logits.get(len(self.tokens) - 1))
                if token is None:
                    return
                self._append(token)
                if token != next(guesses, None):
                    logits = {}  # The rest were for another text.
        except Exception as error:
            self.end(error)
        except Interrupted:  # between two tokens, so it can go on later
            raise
        except BaseException:
            self.end(GenerationError("another call was interrupted in a step that this one shared"))
            raise

    def end(self, error: Exception | None = None) -> None:
        super().end(error)
        self.output.error, self.output.is_done = self.error, True

    @property
    def _room(self) -> int:
        return self.output.limit.tokens - len(self.output.token_ids)

    def _next_token(self, logits: Logits | None) -> int | None:
        """None if it takes logits that have not come."""
        if self.ends_when_whole and self._matcher is not None and self._matcher.can_end:
            return self._ends[0]
        token = None if self._matcher is None else self._fill(self._matcher)
        records = self.output.logprobs
        if records is None and token is not None:
            return token
        if logits is None:
            return None
        if records is not None:
            masked = self._masked(logits.copy())
            if token is None or token in self._ends:
                token = self._sampler.pick(masked.copy(), self.tokens)
            records.append(logprobs_of(token, logits, masked, self.output.top_logprobs))
            return token
        if self._sampler.sampling.takes_the_best:  # Mostly the mask allows it, and is not needed.
            best = int(logits.argmax())
            if self._words[best >> 5] >> (best & 31) & 1 and math.isfinite(logits[best]):
                return best
        return self._sampler.pick(self._masked(logits), self.tokens)

    def _fill(self, matcher: Matcher) -> int | None:
        """Fill the mask. If it leaves no choice but among end tokens, give the token."""
        matcher.fill_bitmask(self._bitmask)
        if np.count_nonzero(self._words) > len(self._ends):
            return None
        words = [(int(place), int(self._words[place])) for place in np.flatnonzero(self._words)]
        allowed = [
            32 * place + bit for place, word in words for bit in range(32) if word >> bit & 1
        ]
        is_over = matcher.can_end and all(token in self._ends for token in allowed)
        is_banned = self._sampler.sampling.logit_bias.get(allowed[0]) == -math.inf
        return allowed[0] if (len(allowed) == 1 or is_over) and not is_banned else None

    def _masked(self, logits: Logits) -> Logits:
        if self._matcher is not None:
            apply_bitmask(logits[None], self._bitmask)
        return logits

    def _append(self, token: int) -> None:
        output, matcher = self.output, self._matcher
        if matcher is not None:
            if output.pressed_at is None and matcher.is_pressed:
                output.pressed_at = len(output.token_ids)
            if not (self._drafter or matcher).advance(token):
                raise GenerationError(f"the sampler picked token {token}, which the mask forbids")
        self.tokens.append(token)
        output.token_ids.append(token)
        if self._stops is not None and token < output.vocabulary.size:
            output.is_stopped = self._stops.read(token)
        has_ended = token in self._ends if matcher is None else matcher.is_finished
        output.is_at_limit = not self._room
        if has_ended or output.is_stopped or output.is_at_limit:
            self.end()

"""Finds what the model thought of each token of an answer, before the mask."""

from __future__ import annotations

import math
from collections.abc import Callable

from guided.chat.prompts import Encoded
from guided.decoding.logprobs import Logprobs
from guided.fsm.language.threads import feed
from guided.remote.exchange import Exchange
from guided.remote.prompts import END, SeenTokens
from guided.remote.replies import Step, reading

_LOGPROBS = {"logprobs": True, "top_logprobs": 20}  # the most that vLLM gives by default
# These take their logprobs after the mask, where a value that was forced looks certain.
_AFTER_THE_MASK = ("vllm", "sglang")


class Weighed(Exchange):
    """An answer to one of the questions of `extract`. It has logprobs if the server gives them."""

    async def run(self, notify: Callable[[], None]) -> None:
        with reading(self._server):
            said = await self.ask(self.prompt, self.form.fields | _LOGPROBS)
            self.finish(said, self.form.text_in(said.content, True))
            steps = self._until_whole(said.steps)
            if steps and self._server.kind in _AFTER_THE_MASK:
                steps = await self._unmasked(self.prompt, steps)
            if steps:
                self._record(steps)

    def _until_whole(self, steps: list[Step]) -> list[Step]:
        """None of them, unless they spell the text."""
        assert self.form.checked is not None
        threads = self.form.checked.start().expand()
        for number, step in enumerate(steps):
            threads, can_end = feed(threads, step.text) if step.text else (threads, False)
            if can_end:
                steps = steps[: number + 1]
                break
        else:
            return steps if b"".join(each.text for each in steps) == self._shown else []
        return steps if self._shown.startswith(b"".join(each.text for each in steps)) else []

    async def _unmasked(self, prompt: Encoded, masked: list[Step]) -> list[Step]:
        """The model writes it again with no mask, and is put back on it wherever it leaves it.

        The logprobs of a prompt would do, but for those the servers make no use of their cache.
        """
        steps: list[Step] = []
        while rest := masked[len(steps) :]:
            begun = b"".join(each.text for each in steps).decode(errors="ignore")
            said = await self.ask(prompt.begun(begun), _LOGPROBS | {"max_tokens": len(rest)})
            if not said.steps:
                return []
            for own, free in zip(rest, said.steps, strict=False):
                logprob = free.likeliest.get(own.text, -math.inf)
                steps.append(
                    free if free.text == own.text else Step(own.text, logprob, free.likeliest)
                )
                if free.text != own.text:
                    break
        return steps

    def _record(self, steps: list[Step]) -> None:
        output, vocabulary = self.output, self.output.vocabulary
        assert isinstance(vocabulary, SeenTokens)
        output.logprobs, token_ids = [], [vocabulary.id_of(each.text) for each in steps]
        for token, step in zip(token_ids, steps, strict=True):
            likely = {vocabulary.id_of(text): each for text, each in step.likeliest.items()}
            best = max(likely, key=likely.__getitem__, default=token)
            is_overruled = likely.get(best, step.logprob) > step.logprob
            best = best if is_overruled else token
            record = step.logprob, math.nan, best, likely.get(best, step.logprob), is_overruled
            output.logprobs.append(Logprobs(*record, likely))
        output.token_ids[:] = token_ids + [END] * (END in output.token_ids)

"""The backend: picks the quickest way that suits a model, and lets nothing stale be used."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from guided.decoding.backend import Backend, Feed, Logits
from guided.errors import first_line
from guided.hf.backends import cuda
from guided.hf.backends.caches import Unsuited
from guided.hf.backends.cells import is_out_of_memory
from guided.hf.backends.costs import costs_of
from guided.hf.backends.packed import Grouped, Masked
from guided.hf.backends.prompted import Prompted
from guided.hf.backends.runner import Runner
from guided.hf.backends.separate import Separate
from guided.hf.backends.traits import Traits, check_embedded
from guided.hf.backends.weights import autocast_of, stamp_of

_UNSUITED: WeakKeyDictionary[Any, set[type[Runner]]] = WeakKeyDictionary()
_GPU_PREFILL = 2048  # With fewer tokens, a GPU waits for the host.


class ModelBackend(Backend):
    """It knows each sequence's tokens, so that it can begin again with a new runner."""

    def __init__(self, model: Any) -> None:
        self._model, self.traits = model, Traits(model)
        self.width, self.context = self.traits.width, self.traits.context
        self.max_draft = 0 if self.traits.step == 1 else Backend.max_draft
        self._tokens: dict[int, list[int]] = defaultdict(list)
        self._lost: set[int] = set()  # The runner does not have these sequences.
        self._running: set[int] = set()  # Those of the last call, whose weights were checked.
        self._stamp: list[Any] | None = None
        self._is_checked = False  # since the last call
        self._begin()

    def can_generate(self, length: int, count: int) -> bool:
        """Whether guided's loop should write `count` outputs, which may reach `length` tokens."""
        # A padded batch is quicker than a call for each sequence.
        return self.can_score(length) and (count == 1 or self._way() is not Separate)

    def can_score(self, length: int) -> bool:
        """Whether it gives the model's own logits for a text of `length` tokens."""
        return self.traits.is_plain and length < self.traits.steady_length

    def cost(self, tokens: int) -> float:
        return self._cost(tokens)

    def score(self, feeds: Sequence[Feed]) -> Logits:
        sequences = {feed.sequence for feed in feeds}
        if (greatest := max(max(feed.tokens) for feed in feeds)) >= self.width:
            check_embedded(self._model, greatest)
        with self._working():
            if not sequences <= self._running or autocast_of(self._runner.device) != self._autocast:
                self._check()
            self._running, self._is_checked = sequences, False
            try:
                logits = self._to_numpy(self._run(feeds))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                message = first_line(error)
            else:
                for feed in feeds:
                    self._tokens[feed.sequence] += feed.tokens
                self._lost -= sequences
                return logits
            # Outside the handler, whose traceback keeps the call's tensors alive.
            self._runner.free_memory()
        raise MemoryError(message)

    def truncate(self, sequence: int, length: int) -> int:
        if not length or len(self._tokens) >= self.max_sequences:  # It may go to another task.
            self._running.discard(sequence)
        with self._working():
            length = self._runner.truncate(sequence, 0 if sequence in self._lost else length)
        del self._tokens[sequence][length:]
        if not length:
            del self._tokens[sequence]
            self._lost.discard(sequence)
        return length

    def share(self, source: int, target: int, length: int) -> int:
        with self._working():
            self._check()
            length = 0 if source in self._lost else self._runner.share(source, target, length)
        self._tokens[target] = self._tokens[source][:length]
        return length

    def _check(self) -> None:
        """This takes a few milliseconds, so it is done only when a sequence joins."""
        if not self._is_checked:
            stamp, self._is_checked = stamp_of(self.traits.model), True
            if stamp != self._stamp or autocast_of(self._runner.device) != self._autocast:
                self.traits = Traits(self._model)
                self.weights_version += 1
                self._begin()
            self._stamp = stamp

    def _begin(self) -> None:
        self._runner = self._way()(self.traits)
        self._autocast = autocast_of(self._runner.device)
        self.max_prefill = (
            _GPU_PREFILL if self._runner.device.type == "cuda" else Backend.max_prefill
        )
        self._cost = costs_of(self.traits.model, self._runner.device, self._autocast)
        self._lost = {sequence for sequence, tokens in self._tokens.items() if tokens}

    def _way(self) -> Callable[[Traits], Runner]:
        ways: list[type[Runner]] = [] if self.traits.reaches is None else [Grouped, Masked]
        unsuited = _UNSUITED.get(self._model, set())
        if self.traits.config._attn_implementation != "sdpa":
            unsuited = unsuited | {Grouped}
        return next((way for way in ways if way not in unsuited), Separate)

    def _run(self, feeds: Sequence[Feed]) -> list[torch.Tensor]:
        while True:
            try:
                return self._runner.score([self._whole(feed) for feed in feeds])
            except Unsuited:
                _UNSUITED.setdefault(self._model, set()).add(type(self._runner))
                self._begin()

    def _whole(self, feed: Feed) -> Feed:
        if feed.sequence not in self._lost:
            return feed
        past = self._tokens[feed.sequence]
        return Feed(feed.sequence, past + feed.tokens, [len(past) + each for each in feed.scored])

    def _to_numpy(self, pieces: list[torch.Tensor]) -> Logits:
        if not pieces:
            return np.empty((0, self.width), np.float32)
        logits = (torch.cat(pieces) if len(pieces) > 1 else pieces[0])[:, : self.width]
        if (
            missing := self.width - logits.shape[1]
        ):  # The config may count tokens that it only reads.
            logits = torch.nn.functional.pad(logits, (0, missing), value=-math.inf)
        # A GPU then copies into pinned memory, which is many times quicker.
        rows = logits.float().contiguous().to("cpu", non_blocking=logits.is_cuda)
        if logits.is_cuda:
            torch.cuda.current_stream(logits.device).synchronize()
        return rows.numpy()

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        device = self._runner.device
        around = cuda.working_on(device) if device.type == "cuda" else contextlib.nullcontext()
        # Not inference mode, even if the caller is in it: what is made there, such as the pool or a
        # buffer that the model grows, cannot later be changed outside it or trained with.
        with around, torch.inference_mode(False), torch.no_grad():
            yield


class PromptBackend(ModelBackend):
    """For one prompt that `ModelBackend` cannot score. Each sequence begins with `tokens`."""

    def __init__(self, model: Any, inputs: dict[str, Any]) -> None:
        """`inputs` are as for `generate()`."""
        more = dict(inputs)
        if model.config.is_encoder_decoder:
            settings = model.generation_config
            start = settings.decoder_start_token_id
            start = settings.bos_token_id if start is None else start
            ids = torch.tensor([[start]], device=Traits(model).device)
        else:
            ids = more.pop("input_ids")
        self._make_runner = partial(Prompted, ids=ids, more=more)
        super().__init__(model)
        self.tokens: list[int] = [int(ids[0, -1])]
        self.context = self.context and self.context - ids.shape[1] + 1

    def _way(self) -> Callable[[Traits], Runner]:
        return self._make_runner

    def _check(self) -> None:
        """It does not outlive its job."""

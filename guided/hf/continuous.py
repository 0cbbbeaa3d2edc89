"""A constraint for each request of transformers' continuous batching."""

from __future__ import annotations

import copy
import functools
import inspect
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

import guided
from guided.chat.prompts import Prompt
from guided.chat.readers import reader_of
from guided.chat.requests import Request
from guided.decoding.budgets import check_budget
from guided.decoding.guarded import GuardedMatcher, fill_only
from guided.decoding.indexes import fit_vocabulary
from guided.decoding.outputs import Output
from guided.errors import GenerationError, GuidedError
from guided.hf.arguments import CallersEngine
from guided.hf.prompts import split_processor
from guided.hf.settings import find_eos_token_ids
from guided.jobs.engine import Call, Steps, Writer
from guided.jobs.generation import Generate, required

_KEY = "guided"
_NO_TOKEN = "guided: the scores are NaN, or other settings ban all that the constraint allows"
# Continuous batching drops the processors for these, or gives them the wrong ids.
_UNSUPPORTED = (
    *("stop_strings", "bad_words_ids", "no_repeat_ngram_size", "forced_eos_token_id"),
    *("min_new_tokens", "sequence_bias"),
)


class _Progress:
    """It travels in a request's arguments, which are copied for a fork or after a preemption."""

    def __init__(self, index: guided.Index, budget: int | None, start: int, end: int) -> None:
        self.guard = GuardedMatcher(index, budget, lambda error: f"guided: {error}")
        self.start, self.end = start, end
        self._again = functools.partial(_Progress, index, budget, start, end)

    def __deepcopy__(self, memo: object) -> _Progress:
        return self._again()  # It catches up at its next step.

    def fill(self, state: Any, bitmask: Any, row: int) -> None:
        # A request that was preempted has its earlier output among its initial tokens.
        done, initial = self.start + self.guard.token_count, state.initial_tokens
        new = initial[done:] + state.generated_tokens[max(done - len(initial), 0) :]
        if self.guard.extend(new) < len(new):
            self.guard.fail(GenerationError("the scores were NaN, or something overruled the mask"))
        if not self.guard.fill(bitmask, row):
            state.error = self.guard.failure
            fill_only(bitmask, row, self.end)


def _make_processor(width: int) -> Any:
    from transformers.generation.continuous_batching import cb_logits_processors

    class Processor(cb_logits_processors.ContinuousBatchingLogitsProcessor):
        supported_kwargs = {_KEY: _Progress}  # noqa: RUF012
        ignored_kwargs = ()
        _bitmask: Any = None
        _states: Sequence[Any] = ()

        def fill_defaults(self, int32_tensor: torch.Tensor) -> None:
            int32_tensor.zero_()

        def prepare_tensor_args(self, requests_with_new_token: list[Any]) -> torch.Tensor:
            states, self._bitmask = [each.state for each in requests_with_new_token], None
            self._states = states
            for row, state in enumerate(states):
                if (progress := state.logit_processor_kwargs.get(_KEY)) is not None:
                    if self._bitmask is None:
                        self._bitmask = guided.allocate_bitmask(len(states), width)
                    progress.fill(state, self._bitmask, row)
            return torch.zeros(len(states), dtype=torch.int32)

        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def __call__(self, scores: torch.Tensor, tensor_arg: torch.Tensor) -> torch.Tensor:
            if self._bitmask is not None:  # The scores may have more rows, as padding.
                guided.apply_bitmask(scores[: len(self._bitmask)], self._bitmask)
            return scores

        @torch.compiler.disable  # type: ignore[untyped-decorator]
        def rescue(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            """After all other processors. A row with nothing to sample would fail the batch."""
            best = [] if self._bitmask is None else scores.amax(dim=1).tolist()
            for row, (state, score) in enumerate(zip(self._states, best, strict=False)):
                progress = state.logit_processor_kwargs.get(_KEY)
                if progress is not None and not score > -math.inf:
                    state.error = state.error or _NO_TOKEN
                    scores[row] = -math.inf
                    scores[row, progress.end] = 0.0
            return scores

    return Processor()


def constrain(manager: Any, tokenizer: Any) -> Any:
    """Let `manager.add_request` take `constraint=`, and `budget=True`. Gives the manager back.

    Call it between `init_continuous_batching` and `start`. A mask needs the last token, so this
    switches off asynchronous batching and CUDA graphs.
    """
    if "add_request" in vars(manager):
        return manager
    if manager.batch_processor is not None or manager.is_running():
        raise GuidedError("the manager has started: call constrain right after making it")
    model, tokenizer = manager.model, split_processor(tokenizer)[1]
    if getattr(model, "_device_mesh", None) is not None:
        raise GuidedError("continuous batching cannot be constrained under tensor parallelism")
    width = model.config.get_text_config(decoder=True).vocab_size
    config, processors = manager.continuous_batching_config, manager.logit_processor
    config.use_async_batching, config.use_cuda_graph = False, (False, False)
    processors.logits_processor.insert(0, processor := _make_processor(width))  # before top-k
    processors.logits_processor.append(processor.rescue)
    processors.supported_keys.update(processor.supported_kwargs)
    processors.tensors_required += 1
    processors.do_processing = True
    add_plainly = manager.add_request

    @functools.wraps(add_plainly)
    def add_request(
        *given: Any, constraint: object = None, budget: bool = False, **options: Any
    ) -> Any:
        options.update(zip(inspect.signature(add_plainly).parameters, given, strict=False))
        if (wanted := reader_of(constraint).constraint) is not None:
            settings = {"generation_config": manager.generation_config, **options}
            ends = options["eos_token_id"] = find_eos_token_ids(model, tokenizer, settings)
            vocabulary = fit_vocabulary(tokenizer, width, ends)
            index = guided.compile(wanted, vocabulary)
            limit = options.get("max_new_tokens") or manager.generation_config.max_new_tokens
            room = check_budget(limit, "max_new_tokens", [index]) if budget else None
            start = len(options["input_ids"])
            options[_KEY] = _Progress(index, room, start, vocabulary.eos_token_ids[0])
        return add_plainly(**options)

    manager.add_request = add_request
    return manager


def generate_batch(
    model: Any,
    tokenizer: Any,
    prompts: Prompt | Iterable[Prompt],
    constraint: object,
    *,
    describe: bool | None = None,
    raw: bool = False,
    retries: int = 0,
    check: Callable[[Any], object] | None = None,
    return_exceptions: bool = False,
    continuous_batching_config: Any = None,
    **generate_kwargs: Any,
) -> Any:
    """As `generate`, but each prompt takes the place of one that has finished, with no drafts.

    `generate_kwargs` are fields of a `GenerationConfig`.
    """
    own: dict[str, Any] = {"describe": describe, "raw": raw, "retries": retries, "check": check}
    own |= {"return_exceptions": return_exceptions, "progress": False}
    engine = _ContinuousEngine(model, tokenizer, generate_kwargs, own)
    engine.batching = continuous_batching_config
    return Generate(engine, prompts, required(constraint), engine.settings).run()


class _ContinuousEngine(CallersEngine):
    batching: Any

    def writer(self, requests: Sequence[Request], call: Call) -> Writer:
        settings = dict(self.generate_kwargs)
        config = settings.pop("generation_config", None) or self.model.generation_config
        config = copy.deepcopy(config)
        unused = [
            *config.update(**settings),
            *(n for n in _UNSUPPORTED if getattr(config, n, None)),
        ]
        if unused:
            raise GuidedError(f"continuous batching takes no {unused[0]}")
        if self.copies > 1 or (config.num_beams or 1) > 1:
            raise GuidedError("generate_batch gives one output a prompt, with no beams")
        if media := [each.prompt.place for each in requests if each.prompt.token_ids is None]:
            raise GuidedError(f"{media[0]} has media, which continuous batching does not take")
        config.eos_token_id = list(self.target.vocabulary.eos_token_ids)
        return functools.partial(self._manage, config)

    def _manage(self, config: Any, pending: deque[Request]) -> Steps:
        if not pending:
            return
        try:
            manager = self.model.init_continuous_batching(config, self.batching)
        except ValueError as error:
            raise GuidedError(f"continuous batching refused the settings: {error}") from error
        constrain(manager, self.target.tokenizer).start()
        try:
            yield from self._serve(manager, pending)
        except BaseException:
            manager.stop(block=True, hard_stop=True)
            raise
        else:
            manager.stop(block=True)
        finally:
            manager.destroy()

    def _serve(self, manager: Any, pending: deque[Request]) -> Steps:
        running: dict[str, tuple[Request, Output]] = {}
        vocabulary = self.target.vocabulary
        while pending or running:
            if pending:
                request = pending.popleft()
                token_ids, constraint = request.prompt.token_ids, request.reader.constraint
                try:
                    limit = self.limit(request.prompt.length, request.extra_tokens, self.settings)
                    index = None if constraint is None else guided.compile(constraint, vocabulary)
                    name = manager.add_request(token_ids, None, limit.tokens, constraint=constraint)
                    running[name] = request, Output(vocabulary, index, limit)
                except GuidedError as error:
                    yield [(request, Output.failed(vocabulary, error))]
            elif (result := manager.get_result(timeout=1)) is not None:
                request, output = running.pop(result.request_id)
                output.token_ids, output.is_done = result.generated_tokens, True
                output.is_at_limit = len(output.token_ids) == output.limit.tokens
                if result.error is not None:
                    output.error = GenerationError(result.error.removeprefix("guided: "))
                yield [(request, output)]
            elif not manager.is_running():
                cause = manager.background_thread_status.fatal_error
                raise GenerationError(f"continuous batching has stopped: {cause}")
